//! Why an object that is no longer wanted must stay all the same.

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use lodestate_model::{Key, question::Defined};
use serde_json::Value;

use crate::{
    kinds::{self, items, text},
    kube::{ApiError, Cluster, Resource, Selection},
    memo::Memo,
    owner,
};

/// With more namespaces than this to look into, each kind is listed once for the whole cluster.
const FEW_NAMESPACES: usize = 3;
/// What Kubernetes, its distributions and service meshes put into every namespace.
const FURNITURE: &[(&str, &str)] = &[
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ConfigMap", "istio-ca-root-cert"),
    ("ConfigMap", "openshift-service-ca.crt"),
];

pub(crate) fn has_keep_policy(live: &Value) -> bool {
    text(&live["metadata"]["annotations"]["helm.sh/resource-policy"]).trim().eq_ignore_ascii_case("keep")
}

/// A reason to keep an object.
pub(crate) struct Reason {
    pub(crate) text: String,
    /// Whether it holds against `--delete-data`.
    pub(crate) firm: bool,
}

impl Reason {
    pub(super) fn firm(text: impl Into<String>) -> Self {
        Self { text: text.into(), firm: true }
    }

    pub(super) fn data(text: impl Into<String>) -> Self {
        Self { text: text.into(), firm: false }
    }
}

/// Looks into namespaces and definitions, to see what would go with them.
pub(crate) struct Survey {
    /// What this run deletes.
    going: HashSet<Key>,
    /// What the project wants or keeps.
    staying: Vec<Key>,
    lists: Memo<(String, Resource, String), Result<Arc<Vec<Value>>, ApiError>>,
    wide: bool,
}

impl Survey {
    pub(crate) fn new(going: HashSet<Key>, staying: Vec<Key>) -> Self {
        let wide = going.iter().filter(|key| kinds::is_namespace(key)).count() > FEW_NAMESPACES;
        Self { going, staying, lists: Memo::default(), wide }
    }

    /// Why the namespace or definition `live` must stay, if it must.
    pub(crate) async fn reason(&self, cluster: &Cluster, key: &Key, live: &Value) -> Option<Reason> {
        let (discovery, defined) = (cluster.discovery(), Defined::of(live));
        let is_namespace = kinds::is_namespace(key);
        let holds = |other: &&Key| {
            other.target == key.target
                && if is_namespace {
                    other.namespace == key.name
                } else {
                    other.is(&defined.group, &defined.kind)
                }
        };
        if let Some(staying) = self.staying.iter().find(holds) {
            return Some(Reason::firm(format!("{staying} stays, and would go with it")));
        }
        if let Some(down) = discovery.unavailable.first().filter(|_| is_namespace) {
            return Some(Reason::firm(format!(
                "its content cannot be listed, because the API {down} does not answer"
            )));
        }
        let (resources, namespace): (Vec<_>, _) = if is_namespace {
            let may_matter = |resource: &&Resource| {
                resource.namespaced && resource.stored && !matches!(resource.kind.as_str(), "Event" | "Lease")
            };
            (discovery.preferred().filter(may_matter).collect(), key.name.as_str())
        } else {
            (discovery.versions(&defined.group, &defined.kind).take(1).collect(), "")
        };
        let mut lists = Vec::new();
        for resource in &resources {
            lists.push(self.list(cluster, resource, namespace));
        }
        let mut strays = Vec::new();
        for (resource, list) in resources.iter().zip(join_all(lists).await) {
            let objects = match list {
                Ok(objects) => objects,
                Err(error) if error.is_not_found() => continue,
                Err(error) => return Some(Reason::firm(format!("its content cannot be listed: {error}"))),
            };
            for object in
                objects.iter().filter(|object| !is_namespace || object["metadata"]["namespace"] == namespace)
            {
                let found = resource.key(
                    &key.target,
                    text(&object["metadata"]["namespace"]),
                    text(&object["metadata"]["name"]),
                );
                if self.going.contains(&found) || kinds::is_terminating(object) {
                    continue;
                }
                if has_keep_policy(object) {
                    return Some(Reason::firm(format!(
                        "{found} has the resource policy `keep`, and would go with it"
                    )));
                }
                if kinds::is_claim(&found) || !self.is_derived(cluster, &found, object, is_namespace) {
                    strays.push(found);
                }
            }
        }
        strays.sort_by_key(|stray| (!kinds::is_claim(stray), stray.clone()));
        let more = if strays.len() > 1 { format!(" and {} more", strays.len() - 1) } else { String::new() };
        strays.first().map(|first| Reason::data(format!("it holds {first}{more}")))
    }

    /// Whether an object is there only because of others that are judged in their own right.
    fn is_derived(&self, cluster: &Cluster, key: &Key, object: &Value, whole_namespace: bool) -> bool {
        let (metadata, discovery) = (&object["metadata"], cluster.discovery());
        let follows = |parent: &Value| {
            let resource = discovery.exact(text(&parent["apiVersion"]), text(&parent["kind"]));
            resource.is_none_or(|resource| {
                (whole_namespace && resource.namespaced)
                    || self.going.contains(&resource.key(&key.target, &key.namespace, text(&parent["name"])))
            })
        };
        let parents = items(&metadata["ownerReferences"]);
        let certificate =
            metadata["annotations"]["cert-manager.io/certificate-name"].as_str().map(|name| Key {
                group: "cert-manager.io".into(),
                kind: "Certificate".into(),
                name: name.into(),
                ..key.clone()
            });
        let of_a_service = key.kind == "Endpoints"
            && [owner::LABEL, "endpoints.kubernetes.io/managed-by"]
                .iter()
                .any(|label| metadata["labels"][label].is_string());
        (!parents.is_empty() && parents.iter().all(follows))
            || certificate.is_some_and(|certificate| self.going.contains(&certificate))
            || of_a_service
            || FURNITURE.contains(&(key.kind.as_str(), key.name.as_str()))
    }

    async fn list(
        &self,
        cluster: &Cluster,
        resource: &Resource,
        namespace: &str,
    ) -> Result<Arc<Vec<Value>>, ApiError> {
        if self.wide {
            match self.list_once(cluster, resource, "").await {
                Err(error) if error.is_forbidden() => {}
                listed => return listed,
            }
        }
        self.list_once(cluster, resource, namespace).await
    }

    async fn list_once(
        &self,
        cluster: &Cluster,
        resource: &Resource,
        namespace: &str,
    ) -> Result<Arc<Vec<Value>>, ApiError> {
        let selection = Selection { metadata_only: true, ..Selection::within(namespace) };
        let list = async {
            let mut objects = cluster.api.list(resource, &selection).await?;
            objects.iter_mut().for_each(|object| object["metadata"]["managedFields"] = Value::Null);
            Ok(Arc::new(objects))
        };
        self.lists.get((cluster.id.clone(), resource.clone(), namespace.to_owned()), list).await
    }
}
