//! Which kinds a cluster serves, and where.

use std::collections::HashMap;

use lodestate_model::Key;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Api, ApiError, api::parse};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// One kind at one version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resource {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
    /// Whether its objects can be listed and deleted, unlike reviews and metrics.
    pub(crate) stored: bool,
}

impl Resource {
    /// A namespaced kind that every cluster serves, for use without discovery.
    pub(crate) fn builtin(api_version: &str, kind: &str) -> Self {
        let plural = format!("{}s", kind.to_lowercase());
        Self { api_version: api_version.into(), kind: kind.into(), plural, namespaced: true, stored: true }
    }

    pub(crate) fn namespaces() -> Self {
        Self { namespaced: false, ..Self::builtin("v1", "Namespace") }
    }

    pub(crate) fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// The key of an object of this kind in the cluster with the id `target`.
    pub(crate) fn key(&self, target: &str, namespace: &str, name: &str) -> Key {
        let namespace = if self.namespaced { namespace } else { "" };
        Key {
            target: target.into(),
            group: self.group().into(),
            kind: self.kind.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub(crate) fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        match namespace {
            "" => format!("/{root}/{}/{}", self.api_version, self.plural),
            namespace => {
                format!("/{root}/{}/namespaces/{}/{}", self.api_version, segment(namespace), self.plural)
            }
        }
    }

    pub(crate) fn path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection(&key.namespace), segment(&key.name))
    }

    /// An item of a list, which comes without its type.
    pub(super) fn parse(&self, item: &RawValue) -> Result<Value, ApiError> {
        let mut object: serde_json::Map<String, Value> = parse(item.get().as_bytes())?;
        object.insert("apiVersion".into(), self.api_version.as_str().into());
        object.insert("kind".into(), self.kind.as_str().into());
        Ok(object.into())
    }
}

fn segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

/// What a cluster served when it was last asked.
#[derive(Default)]
pub(crate) struct Discovery {
    /// By kind; each group's preferred version first.
    kinds: HashMap<String, Vec<Resource>>,
    /// The API versions whose aggregated servers do not answer.
    pub(crate) unavailable: Vec<String>,
}

impl Discovery {
    pub(super) async fn fetch(api: &Api) -> Result<Self, ApiError> {
        let (core, named) = tokio::try_join!(api.fetch("/api", AGGREGATED), api.fetch("/apis", AGGREGATED))?;
        let mut discovery = Self::default();
        for list in [core, named] {
            let groups = parse::<GroupList>(&list)?.items;
            let groups = groups.ok_or_else(|| {
                ApiError::local("the cluster is too old: Lodestate needs Kubernetes 1.27 or later")
            })?;
            for group in groups {
                for version in group.versions {
                    discovery.add(&group.metadata, version);
                }
            }
        }
        Ok(discovery)
    }

    fn add(&mut self, group: &Value, version: Version) {
        let api_version = match group["name"].as_str().unwrap_or_default() {
            "" => version.version,
            group => format!("{group}/{}", version.version),
        };
        if version.freshness == "Stale" {
            self.unavailable.push(api_version.clone());
        }
        for served in version.resources {
            let Some(ResponseKind { kind }) = served.response_kind else { continue };
            let can = |verb: &str| served.verbs.iter().flatten().any(|allowed| allowed == verb);
            let versions = self.kinds.entry(kind.clone()).or_default();
            let resource = Resource {
                api_version: api_version.clone(),
                kind,
                stored: can("list") && can("delete"),
                namespaced: served.scope == "Namespaced",
                plural: served.resource,
            };
            // An action may share its kind with the objects, as OpenShift's `processedtemplates` does.
            match versions.iter_mut().find(|known| known.api_version == api_version) {
                Some(known) if !known.stored => *known = resource,
                Some(_) => {}
                None => versions.push(resource),
            }
        }
    }

    /// Every version of a kind, the preferred one first.
    pub(crate) fn versions<'a>(
        &'a self,
        group: &'a str,
        kind: &str,
    ) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.kinds.get(kind).into_iter().flatten().filter(move |resource| resource.group() == group)
    }

    pub(crate) fn exact(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.kinds.get(kind)?.iter().find(|resource| resource.api_version == api_version)
    }

    /// Every kind at every version.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Resource> {
        self.kinds.values().flatten()
    }

    /// Every kind at its preferred version.
    pub(crate) fn preferred(&self) -> impl Iterator<Item = &Resource> {
        self.all().filter(|resource| self.versions(resource.group(), &resource.kind).next() == Some(resource))
    }

    /// The kind of `key`, at `api_version` if that is still served. `None` only if it is surely gone.
    pub(crate) fn nearest(&self, key: &Key, api_version: &str) -> Result<Option<Resource>, ApiError> {
        let found =
            self.exact(api_version, &key.kind).or_else(|| self.versions(&key.group, &key.kind).next());
        if found.is_none() && self.unavailable.iter().any(|down| down == api_version) {
            return Err(ApiError::local(format!("the API {api_version} does not answer")));
        }
        Ok(found.cloned())
    }
}

#[derive(Deserialize)]
struct GroupList {
    items: Option<Vec<Group>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Value,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Served>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    resource: String,
    response_kind: Option<ResponseKind>,
    scope: String,
    verbs: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_with_two_resources_means_the_one_that_stores_objects() {
        let served = |name, verbs: &[&str]| json!({"resource": name, "responseKind": {"kind": "Template"}, "verbs": verbs});
        let (action, objects) =
            (served("processedtemplates", &["create"]), served("templates", &["list", "delete"]));
        for resources in [[&action, &objects], [&objects, &action]] {
            let version = Version::deserialize(json!({"version": "v1", "resources": resources})).unwrap();
            let mut discovery = Discovery::default();
            discovery.add(&json!({"name": "template.openshift.io"}), version);
            assert_eq!(discovery.all().map(|resource| &resource.plural).collect::<Vec<_>>(), ["templates"]);
        }
    }
}
