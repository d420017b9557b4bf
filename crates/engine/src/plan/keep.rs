//! Why an object that is no longer wanted must stay all the same.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::future::join_all;
use lodestate_model::{Key, question::Defined};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::Removal;
use crate::{
    Action, Result,
    kinds::{self, items, text},
    kube::{ApiError, Cluster, Resource, Selection},
    memo::Memo,
    owner::{self, Owner},
    run::Run,
    state,
};

/// With more namespaces than this to look into, each kind is listed once for the whole cluster.
const FEW_NAMESPACES: usize = 3;
const LOOKS_AT_ONCE: usize = 32;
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
pub(super) struct Reason {
    pub(super) text: String,
    /// Whether it holds against `--delete-data`.
    pub(super) firm: bool,
}

impl Reason {
    pub(super) fn firm(text: impl Into<String>) -> Self {
        Self { text: text.into(), firm: true }
    }

    pub(super) fn data(text: impl Into<String>) -> Self {
        Self { text: text.into(), firm: false }
    }

    /// Why `object` must not go along with another.
    pub(super) fn to_spare(key: &Key, object: &Value) -> Self {
        if has_keep_policy(object) {
            Self::firm(format!("{key} has the resource policy `keep`, and would go with it"))
        } else {
            Self::data(format!("{key} would go with it"))
        }
    }
}

/// One project's `--delete-data` does not speak for another, whose `protect` cannot be seen from here.
fn of_another_project(us: &Owner, key: &Key, object: &Value) -> Option<Reason> {
    if let Some(project) = object["metadata"]["labels"][state::LABEL].as_str() {
        return Some(Reason::firm(format!("it holds the state of the project `{project}`")));
    }
    let (_, project) = owner::project_of(object).filter(|name| *name != us.name())?.split_once('/')?;
    Some(Reason::firm(format!("it holds {key}, which belongs to the project `{project}`")))
}

fn namespace_of(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

/// In the order of their namespaces.
type Listed = Result<Arc<Vec<Value>>, ApiError>;

/// Looks into namespaces and definitions, to see what would go with them.
pub(crate) struct Survey {
    /// What this run deletes, each with its uid.
    going: HashMap<Key, Option<String>>,
    /// What the project wants or keeps.
    staying: Vec<Key>,
    lists: Memo<(String, Resource, String), Listed>,
    wide: bool,
    /// Each look waits for a list of every kind, and thousands that wait at once take a lot of room.
    looks: Semaphore,
}

impl Survey {
    /// A survey in which `removals` go as decided, and the rest of the inventory joins what is `staying`.
    pub(crate) fn new(run: &Run, removals: &[&Removal], mut staying: Vec<Key>) -> Result<Self> {
        let leaving =
            || removals.iter().filter(|it| it.slot.patcher.is_none() && it.action != Some(Action::Keep));
        let deleted = leaving().filter(|it| it.action == Some(Action::Delete));
        let uid = |removal: &Removal| removal.live.as_ref().and_then(|(_, live)| kinds::uid(live));
        let going: HashMap<_, _> = deleted.map(|it| (it.slot.key.clone(), uid(it))).collect();
        let leaving: HashSet<_> = leaving().map(|it| &it.slot).collect();
        let inventory = run.state()?.inventory.lock();
        let slots = inventory.entries.keys().chain(removals.iter().map(|it| &it.slot));
        staying.extend(
            slots
                .filter(|slot| slot.patcher.is_none() && !leaving.contains(slot))
                .map(|slot| slot.key.clone()),
        );
        let wide = going.keys().filter(|key| kinds::is_namespace(key)).count() > FEW_NAMESPACES;
        Ok(Self { going, staying, lists: Memo::default(), wide, looks: Semaphore::new(LOOKS_AT_ONCE) })
    }

    /// Keeps a namespace or definition that would take something with it.
    pub(crate) async fn look_inside(&self, run: &Run, removal: &mut Removal) -> Result<()> {
        if let (Some(Action::Delete), Some((_, live))) = (removal.action, &removal.live)
            && kinds::is_container(&removal.slot.key)
        {
            let reason =
                self.reason(&run.owner, &*run.cluster(&removal.target)?, &removal.slot.key, live).await;
            removal.keep(run, reason);
        }
        Ok(())
    }

    /// Why the namespace or definition `live` must stay, if it must.
    pub(super) async fn reason(
        &self,
        us: &Owner,
        cluster: &Cluster,
        key: &Key,
        live: &Value,
    ) -> Option<Reason> {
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
        let _turn = self.looks.acquire().await;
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
            let first = objects.partition_point(|object| namespace_of(object) < namespace);
            for object in
                objects[first..].iter().take_while(|it| !is_namespace || namespace_of(it) == namespace)
            {
                let found =
                    resource.key(&key.target, namespace_of(object), text(&object["metadata"]["name"]));
                // Somebody may have made another of the same name, as a hook of ours may have.
                let is_same = |uid: &Option<String>| *uid == kinds::uid(object) || us.has_marked(object);
                if self.going.get(&found).is_some_and(is_same) || kinds::is_terminating(object) {
                    continue;
                }
                if has_keep_policy(object) {
                    return Some(Reason::to_spare(&found, object));
                }
                if !kinds::is_storage(&found) && self.is_derived(cluster, &found, object, is_namespace) {
                    continue;
                }
                if let Some(reason) = of_another_project(us, &found, object) {
                    return Some(reason);
                }
                strays.push(found);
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
            let group = text(&parent["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
            discovery.versions(group, text(&parent["kind"])).next().is_some_and(|resource| {
                (whole_namespace && resource.namespaced)
                    || self.going.contains_key(&resource.key(
                        &key.target,
                        &key.namespace,
                        text(&parent["name"]),
                    ))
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
            || certificate.is_some_and(|certificate| self.going.contains_key(&certificate))
            || of_a_service
            || FURNITURE.contains(&(key.kind.as_str(), key.name.as_str()))
    }

    async fn list(&self, cluster: &Cluster, resource: &Resource, namespace: &str) -> Listed {
        if self.wide {
            match self.list_once(cluster, resource, "").await {
                Err(error) if error.is_forbidden() => {}
                listed => return listed,
            }
        }
        self.list_once(cluster, resource, namespace).await
    }

    async fn list_once(&self, cluster: &Cluster, resource: &Resource, namespace: &str) -> Listed {
        let selection = Selection { metadata_only: true, ..Selection::within(namespace) };
        let list = async {
            let mut objects = cluster.api.list_stripped(resource, &selection).await?;
            objects.sort_by(|one, other| namespace_of(one).cmp(namespace_of(other)));
            Ok(Arc::new(objects))
        };
        self.lists.get((cluster.id.clone(), resource.clone(), namespace.to_owned()), list).await
    }
}
