//! What a chart is told about its cluster: the version, and the kinds that it serves or soon will.

use std::collections::{BTreeMap, BTreeSet};

use lodestate_model::names::api_group;
use lodestate_model::{names, question::Defined};
use serde_json::{Value, json};

use crate::kube::Cluster;

/// How a kind is addressed.
#[derive(Clone)]
pub(super) struct Served {
    pub plural: String,
    pub namespaced: bool,
}

/// A cluster's version and kinds.
#[derive(Clone, Default)]
pub(super) struct Capabilities {
    /// Its answer to `/version`; null when there is no cluster.
    pub version: Value,
    /// By `apiVersion` and kind.
    pub kinds: BTreeMap<(String, String), Served>,
}

impl Capabilities {
    pub(super) fn of(cluster: &Cluster) -> Self {
        let version = cluster.version.clone();
        let discovery = cluster.discovery();
        let kinds = discovery.all().map(|resource| {
            let served = Served {
                plural: resource.plural.clone(),
                namespaced: resource.namespaced,
            };
            (
                (resource.api_version.clone(), resource.kind.clone()),
                served,
            )
        });
        Self {
            version,
            kinds: kinds.collect(),
        }
    }

    /// Adds a kind that the cluster does not serve yet. False if it is known already.
    pub(super) fn promise(&mut self, api_version: &str, kind: &str, namespaced: bool) -> bool {
        let key = (api_version.to_owned(), kind.to_owned());
        // There are no such objects yet, so any plural leads to the right answer: not found.
        let served = Served {
            plural: format!("{}s", kind.to_lowercase()),
            namespaced,
        };
        !self.kinds.contains_key(&key) && self.kinds.insert(key, served).is_none()
    }

    /// Adds what these CRDs define. False if all of it is known already.
    pub(super) fn define<'a>(
        &mut self,
        definitions: impl IntoIterator<Item = &'a Defined>,
    ) -> bool {
        let mut added = false;
        for Defined {
            group,
            kind,
            versions,
            namespaced,
        } in definitions
        {
            for version in versions {
                added |= self.promise(&format!("{group}/{version}"), kind, *namespaced);
            }
        }
        added
    }

    /// A digest of the version and of the kinds whose group `matters`.
    ///
    /// A release's `own` CRDs never count: applying a render must not make it stale.
    pub(super) fn digest(&self, own: &[Defined], mut matters: impl FnMut(&str) -> bool) -> String {
        let mut verdicts = BTreeMap::new();
        let counts = |(api_version, kind): &&'_ (String, String)| {
            let group = api_group(api_version);
            !own.iter()
                .any(|own| own.group == group && own.kind == *kind)
                && *verdicts
                    .entry(group.to_owned())
                    .or_insert_with(|| matters(group))
        };
        let kinds: Vec<_> = self
            .kinds
            .keys()
            .filter(counts)
            .map(|(api, kind)| format!("{api}/{kind}"))
            .collect();
        names::digest(&json!([self.version["gitVersion"], kinds.join(" ")]))
    }

    /// Every entry of `.Capabilities.APIVersions`.
    pub(super) fn api_versions(&self) -> BTreeSet<String> {
        self.kinds
            .keys()
            .flat_map(|(api, kind)| [api.clone(), format!("{api}/{kind}")])
            .collect()
    }

    /// The path of an object whose kind is known.
    pub(super) fn path_of(&self, object: &Value, default_namespace: &str) -> Option<String> {
        let api_version = object["apiVersion"].as_str()?;
        let metadata = &object["metadata"];
        let served = self
            .kinds
            .get(&(api_version.to_owned(), object["kind"].as_str()?.to_owned()))?;
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let scope = match metadata["namespace"].as_str().unwrap_or(default_namespace) {
            namespace if served.namespaced => format!("namespaces/{namespace}/"),
            _ => String::new(),
        };
        Some(format!(
            "/{root}/{api_version}/{scope}{}/{}",
            served.plural,
            metadata["name"].as_str()?
        ))
    }

    /// What an API server with these capabilities answers at `path`, if that is a discovery path.
    pub(super) fn discovery(&self, path: &str) -> Option<Value> {
        match path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["version"] => Some(self.version.clone()),
            ["api"] => Some(json!({"kind": "APIVersions", "versions": ["v1"]})),
            ["apis"] => Some(self.groups()),
            ["api", version] => Some(self.resources(version)),
            ["apis", group, version] => Some(self.resources(&format!("{group}/{version}"))),
            _ => None,
        }
    }

    fn groups(&self) -> Value {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for (group, version) in self
            .kinds
            .keys()
            .filter_map(|(api_version, _)| api_version.split_once('/'))
        {
            groups.entry(group).or_default().insert(version);
        }
        let describe = |(name, versions): (&str, BTreeSet<&str>)| {
            let entry =
                |version| json!({"groupVersion": format!("{name}/{version}"), "version": version});
            let versions: Vec<_> = versions.into_iter().map(entry).collect();
            json!({"name": name, "preferredVersion": versions.first(), "versions": versions})
        };
        json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": Value::from_iter(groups.into_iter().map(describe))})
    }

    fn resources(&self, api_version: &str) -> Value {
        let kinds = self
            .kinds
            .iter()
            .filter(|((served, _), _)| served == api_version);
        let resources = kinds.map(|((_, kind), Served { plural, namespaced })| {
            json!({"name": plural, "kind": kind, "namespaced": namespaced, "verbs": ["get", "list"]})
        });
        json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": Value::from_iter(resources)})
    }
}
