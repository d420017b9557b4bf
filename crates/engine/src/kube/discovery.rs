//! Which kinds a cluster serves, and where.
//!
//! This reads kube's aggregated discovery types, but not through `kube::Discovery`, which
//! forgets that an API version is stale. The objects of an aggregated server that is down
//! would then look deleted.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use indexmap::IndexSet;
use kube::core::discovery::v2::{
    ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList, APIVersionDiscovery,
};
use lodestate_model::{
    Key,
    json::{drop_nulls, items, text},
};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    api::{Api, with_deadline},
    error::{ApiError, Result, malformed, parse},
    resource::Resource,
};

/// How long one API is asked again. An aggregated server that is down must not hold up every run.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(1);

/// What a cluster served when it was last asked.
#[derive(Default)]
pub(crate) struct Discovery {
    /// By kind; each group's preferred version first.
    kinds: HashMap<String, Vec<Resource>>,
    /// The API versions whose aggregated servers do not answer.
    pub(crate) unavailable: Vec<String>,
}

impl Discovery {
    pub(super) async fn fetch(api: &Api) -> Result<Self> {
        let fetch = |path| api.fetch(path, ACCEPT_AGGREGATED_DISCOVERY_V2);
        let (core, named) = tokio::try_join!(fetch("/api"), fetch("/apis"))?;
        let mut discovery = Self::default();
        for (root, answer) in [("/api", core), ("/apis", named)] {
            let list: Value = parse(&answer)?;
            match text(&list["kind"]) {
                "APIVersions" | "APIGroupList" => {
                    discovery.add_one_by_one(api, root, &list).await?
                }
                "APIGroupDiscoveryList" => discovery.add_groups(list)?,
                _ => {
                    return Err(ApiError::local(format!(
                        "the answer at {root} is not what Kubernetes sends"
                    )));
                }
            }
        }
        Ok(discovery)
    }

    /// For a server, or a proxy before it, without aggregated discovery.
    async fn add_one_by_one(&mut self, api: &Api, root: &str, list: &Value) -> Result<()> {
        let of_groups = items(&list["groups"]).iter().flat_map(|group| {
            let versions = [&group["preferredVersion"]]
                .into_iter()
                .chain(items(&group["versions"]));
            versions.map(|version| &version["groupVersion"])
        });
        let all = items(&list["versions"]).iter().chain(of_groups);
        let api_versions = IndexSet::<_>::from_iter(all.filter_map(Value::as_str));
        let mut reads = Vec::new();
        for api_version in &api_versions {
            reads.push(async move { api.get_path(&format!("{root}/{api_version}")).await });
        }
        let answers = with_deadline(Instant::now() + DISCOVERY_TIMEOUT, join_all(reads)).await;
        for (api_version, answer) in api_versions.into_iter().zip(answers) {
            let served = match answer {
                Err(error) if error.code == 0 => return Err(error),
                Err(_) => {
                    self.unavailable.push(api_version.to_owned());
                    continue;
                }
                Ok(served) => served.unwrap_or_default(),
            };
            for resource in items(&served["resources"])
                .iter()
                .filter(|it| !text(&it["name"]).contains('/'))
            {
                let allows = |verb: &str| items(&resource["verbs"]).contains(&verb.into());
                self.add(Resource {
                    api_version: api_version.to_owned(),
                    kind: text(&resource["kind"]).to_owned(),
                    stored: allows("list") && allows("delete"),
                    namespaced: resource["namespaced"] == true,
                    plural: text(&resource["name"]).to_owned(),
                });
            }
        }
        Ok(())
    }

    /// A cluster that serves just these resources. Of the versions of one kind, the first
    /// is preferred.
    pub(crate) fn serving(resources: Vec<Resource>) -> Self {
        let mut discovery = Self::default();
        for resource in resources {
            discovery.add(resource);
        }
        discovery
    }

    fn add_groups(&mut self, mut list: Value) -> Result<()> {
        // Go writes an empty list as `null`. kube's types take a missing list, but not that.
        drop_nulls(&mut list);
        let list: APIGroupDiscoveryList = serde_json::from_value(list).map_err(malformed)?;
        for group in list.items {
            let name = group
                .metadata
                .and_then(|metadata| metadata.name)
                .unwrap_or_default();
            for version in group.versions {
                self.add_version(&name, version);
            }
        }
        Ok(())
    }

    fn add_version(&mut self, group: &str, served: APIVersionDiscovery) {
        let version = served.version.unwrap_or_default();
        let api_version = if group.is_empty() {
            version
        } else {
            format!("{group}/{version}")
        };
        if served.freshness.as_deref() == Some("Stale") {
            self.unavailable.push(api_version.clone());
        }
        for resource in served.resources {
            // An entry without a kind only holds subresources.
            let Some(kind) = resource.response_kind.and_then(|response| response.kind) else {
                continue;
            };
            let allows = |verb: &str| resource.verbs.iter().any(|allowed| allowed == verb);
            self.add(Resource {
                api_version: api_version.clone(),
                kind,
                stored: allows("list") && allows("delete"),
                namespaced: resource.scope.as_deref() == Some("Namespaced"),
                plural: resource.resource.unwrap_or_default(),
            });
        }
    }

    fn add(&mut self, resource: Resource) {
        let versions = self.kinds.entry(resource.kind.clone()).or_default();
        // An action may share its kind with the objects, as OpenShift's `processedtemplates` does.
        match versions
            .iter_mut()
            .find(|known| known.api_version == resource.api_version)
        {
            Some(known) if !known.stored => *known = resource,
            Some(_) => {}
            None => versions.push(resource),
        }
    }

    /// Every version of a kind, the preferred one first.
    pub(crate) fn versions<'a>(
        &'a self,
        group: &'a str,
        kind: &str,
    ) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.kinds
            .get(kind)
            .into_iter()
            .flatten()
            .filter(move |resource| resource.group() == group)
    }

    pub(crate) fn exact(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.kinds
            .get(kind)?
            .iter()
            .find(|resource| resource.api_version == api_version)
    }

    /// Every kind at every version.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Resource> {
        self.kinds.values().flatten()
    }

    /// Every kind at its preferred version.
    pub(crate) fn preferred(&self) -> impl Iterator<Item = &Resource> {
        self.all().filter(|resource| {
            self.versions(resource.group(), &resource.kind).next() == Some(resource)
        })
    }

    /// The kind of `key`, at `api_version` if that is still served. `None` only if it is
    /// surely gone.
    pub(crate) fn nearest(&self, key: &Key, api_version: &str) -> Result<Option<Resource>> {
        let found = self
            .exact(api_version, &key.kind)
            .or_else(|| self.versions(&key.group, &key.kind).next());
        if found.is_none() && self.unavailable.iter().any(|down| down == api_version) {
            return Err(ApiError::local(format!(
                "the API {api_version} does not answer"
            )));
        }
        Ok(found.cloned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn discover(group: &str, version: Value) -> Discovery {
        let mut discovery = Discovery::default();
        discovery
            .add_groups(json!({"items": [{"metadata": {"name": group}, "versions": [version]}]}))
            .unwrap();
        discovery
    }

    fn template(plural: &str, verbs: Value) -> Value {
        json!({"resource": plural, "responseKind": {"kind": "Template"}, "verbs": verbs})
    }

    #[test]
    fn a_kind_with_two_resources_means_the_one_that_stores_objects() {
        let action = template("processedtemplates", json!(["create"]));
        let objects = template("templates", json!(["list", "delete"]));
        for resources in [[&action, &objects], [&objects, &action]] {
            let discovery = discover(
                "template.openshift.io",
                json!({"version": "v1", "resources": resources}),
            );
            assert_eq!(
                discovery
                    .all()
                    .map(|resource| &resource.plural)
                    .collect::<Vec<_>>(),
                ["templates"]
            );
        }
    }

    #[test]
    fn a_resource_may_have_null_for_its_verbs() {
        let resources = [template("templates", Value::Null)];
        let discovery = discover(
            "example.test",
            json!({"version": "v1", "resources": resources}),
        );
        assert!(
            !discovery
                .exact("example.test/v1", "Template")
                .unwrap()
                .stored
        );
    }

    #[test]
    fn a_kind_of_a_stale_api_is_not_taken_for_gone() {
        let key = Resource::builtin("example.test/v1", "Thing").key("", "shop", "one");
        let stale = discover(
            "example.test",
            json!({"version": "v1", "freshness": "Stale"}),
        );
        assert!(stale.nearest(&key, "example.test/v1").is_err());
        let current = discover(
            "example.test",
            json!({"version": "v1", "freshness": "Current"}),
        );
        assert_eq!(current.nearest(&key, "example.test/v1").unwrap(), None);
    }

    #[test]
    fn a_version_that_is_no_longer_served_gives_way_to_the_preferred_one() {
        let thing = |api_version| Resource::builtin(api_version, "Thing");
        let discovery =
            Discovery::serving(vec![thing("example.test/v3"), thing("example.test/v2")]);
        let key = thing("example.test/v1").key("", "shop", "one");
        assert_eq!(
            discovery.nearest(&key, "example.test/v2").unwrap(),
            Some(thing("example.test/v2"))
        );
        assert_eq!(
            discovery.nearest(&key, "example.test/v1").unwrap(),
            Some(thing("example.test/v3"))
        );
    }
}
