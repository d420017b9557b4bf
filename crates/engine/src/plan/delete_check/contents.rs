//! Looking into a Namespace or a CustomResourceDefinition, to see what would go with it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::future::join_all;
use lodestate_model::names::api_group;
use lodestate_model::{
    Key,
    json::{items, text},
    question::Defined,
};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{owners::Owners, reason::Reason};
use crate::{
    kinds::{self, Holds},
    kube::{ApiError, Discovery, Resource, Selection},
    memo::Memo,
    object::{self, is_terminating},
    owner::{self, Owner},
    plan::observed::ObservedCluster,
    state,
};

/// With more namespaces than this to look into, each kind is listed once for the whole cluster.
const FEW_NAMESPACES: usize = 3;
const LOOKS_AT_ONCE: usize = 32;

/// What becomes of the project's other objects.
#[derive(Default)]
pub(crate) struct Neighbours {
    /// What this run deletes, each with its uid.
    pub(crate) going: HashMap<Key, Option<String>>,
    /// What the project wants or keeps.
    pub(crate) staying: Vec<Key>,
}

/// Objects by their namespace, as JSON text, which is a tenth the size of a parsed tree.
type Listed = Result<Arc<BTreeMap<String, Vec<Box<str>>>>, ApiError>;

/// What takes objects along when it is deleted, in one cluster.
#[derive(PartialEq, Eq, Hash)]
enum Container {
    Namespace {
        target: String,
        name: String,
    },
    Kind {
        target: String,
        group: String,
        kind: String,
    },
}

pub(super) struct Contents {
    going: HashMap<Key, Option<String>>,
    /// The first that stays of each namespace and kind.
    staying: HashMap<Container, Key>,
    /// The APIServices among those that go.
    going_apis: Vec<Key>,
    /// By cluster, kind and namespace.
    lists: Memo<(String, Resource, String), Listed>,
    cluster_wide: bool,
    owners: Owners,
    /// Each look waits for a list of every kind, and thousands that wait at once take a
    /// lot of room.
    looks: Semaphore,
}

impl Contents {
    pub(super) fn new(neighbours: Neighbours) -> Self {
        let cluster_wide = neighbours
            .going
            .keys()
            .filter(|key| kinds::is_namespace(key))
            .count()
            > FEW_NAMESPACES;
        let mut staying = HashMap::new();
        for key in neighbours.staying {
            let Key {
                target,
                group,
                kind,
                namespace: name,
                ..
            } = key.clone();
            let namespace = Container::Namespace {
                target: target.clone(),
                name,
            };
            for container in [
                namespace,
                Container::Kind {
                    target,
                    group,
                    kind,
                },
            ] {
                staying.entry(container).or_insert_with(|| key.clone());
            }
        }
        let going_apis = neighbours
            .going
            .keys()
            .filter(|it| kinds::is_api_service(it));
        Self {
            going_apis: going_apis.cloned().collect(),
            going: neighbours.going,
            staying,
            lists: Memo::default(),
            cluster_wide,
            owners: Owners::default(),
            looks: Semaphore::new(LOOKS_AT_ONCE),
        }
    }

    /// What speaks against deleting the Namespace or CRD `live`.
    pub(super) async fn at_stake(
        &self,
        us: &Owner,
        cluster: &dyn ObservedCluster,
        key: &Key,
        live: &Value,
    ) -> Option<Reason> {
        let discovery = cluster.discovery();
        let defined = Defined::of(live);
        let is_namespace = kinds::is_namespace(key);
        let target = key.target.clone();
        let container = if is_namespace {
            Container::Namespace {
                target,
                name: key.name.clone(),
            }
        } else {
            Container::Kind {
                target,
                group: defined.group.clone(),
                kind: defined.kind.clone(),
            }
        };
        if let Some(staying) = self.staying.get(&container) {
            return Some(Reason::firm(format!(
                "{staying} stays, and would go with it"
            )));
        }
        // An API that goes first takes its objects out of the namespace's reach.
        let stays_served = |api_version: &str| {
            let (group, version) = api_version.split_once('/').unwrap_or_default();
            let mut going = self.going_apis.iter();
            !going.any(|it| {
                it.name.split_once('.') == Some((version, group)) && it.target == key.target
            })
        };
        if let Some(down) = discovery
            .unavailable
            .iter()
            .find(|it| is_namespace && stays_served(it))
        {
            return Some(Reason::firm(format!(
                "its content cannot be listed, because the API {down} does not answer"
            )));
        }
        let _turn = self.looks.acquire().await;
        let namespace = if is_namespace { key.name.as_str() } else { "" };
        let resources: Vec<_> = if is_namespace {
            discovery
                .preferred()
                .filter(|it| it.namespaced && it.stored && !kinds::is_transient(&it.kind))
                .filter(|it| stays_served(&it.api_version))
                .collect()
        } else {
            discovery
                .versions(&defined.group, &defined.kind)
                .take(1)
                .collect()
        };
        let conditions = items(&live["status"]["conditions"]);
        if resources.is_empty()
            && conditions
                .iter()
                .any(|it| it["type"] == "Established" && it["status"] == "True")
        {
            return Some(Reason::firm(
                "its objects cannot be listed, because it serves no version",
            ));
        }
        let mut lists = Vec::new();
        for resource in &resources {
            lists.push(self.list(cluster, &key.target, resource, namespace));
        }
        let mut strays = Vec::new();
        for (resource, list) in resources.iter().zip(join_all(lists).await) {
            let objects = match list {
                Ok(objects) => objects,
                Err(error) if error.is_not_found() => continue,
                Err(error) => {
                    return Some(Reason::firm(format!(
                        "its content cannot be listed: {error}"
                    )));
                }
            };
            let inside = match is_namespace {
                true => Vec::from_iter(objects.get(namespace)),
                false => Vec::from_iter(objects.values()),
            };
            for object in inside.into_iter().flatten() {
                let object = &match serde_json::from_str(object) {
                    Ok(object) => object,
                    Err(error) => {
                        return Some(Reason::firm(format!("its content cannot be read: {error}")));
                    }
                };
                let found = resource.key(
                    &key.target,
                    namespace_of(object),
                    text(&object["metadata"]["name"]),
                );
                // Somebody may have made another of the same name, as a hook of ours may have.
                let is_same =
                    |uid: &Option<String>| *uid == object::uid(object) || us.has_marked(object);
                if self.going.get(&found).is_some_and(is_same) || is_terminating(object) {
                    continue;
                }
                if let Some(reason) = Reason::keep_policy(&found, object) {
                    return Some(reason);
                }
                if kinds::of(&found).holds != Holds::Data
                    && self.is_derived(&discovery, &found, object, is_namespace)
                {
                    continue;
                }
                if kinds::is_pvc(&found) && self.owners.is_ephemeral(cluster, &found, object).await
                {
                    continue;
                }
                if let Some(reason) = of_another_project(us, &found, object) {
                    return Some(reason);
                }
                strays.push(found);
            }
        }
        strays.sort_by_key(|stray| (!kinds::is_pvc(stray), stray.clone()));
        let text = match &strays[..] {
            [] => return None,
            [only] => format!("it holds {only}"),
            [first, rest @ ..] => format!("it holds {first} and {} more", rest.len()),
        };
        Some(Reason::data(text, strays))
    }

    /// Whether an object is there only because of others that are judged in their own right.
    fn is_derived(
        &self,
        discovery: &Discovery,
        key: &Key,
        object: &Value,
        whole_namespace: bool,
    ) -> bool {
        let going = &self.going;
        let goes_too = |owner: &Value| {
            let group = api_group(text(&owner["apiVersion"]));
            let Some(resource) = discovery.versions(group, text(&owner["kind"])).next() else {
                return false;
            };
            let owner = resource.key(&key.target, &key.namespace, text(&owner["name"]));
            (whole_namespace && resource.namespaced) || going.contains_key(&owner)
        };
        let owners = items(&object["metadata"]["ownerReferences"]);
        (!owners.is_empty() && owners.iter().all(goes_too))
            || kinds::issued_for(key, object)
                .is_some_and(|certificate| going.contains_key(&certificate))
            || kinds::mirrors_service(key, object, owner::LABEL)
            || kinds::is_in_every_namespace(key)
    }

    async fn list(
        &self,
        cluster: &dyn ObservedCluster,
        id: &str,
        resource: &Resource,
        namespace: &str,
    ) -> Listed {
        if self.cluster_wide {
            match self.list_once(cluster, id, resource, "").await {
                Err(error) if error.is_forbidden() => {}
                listed => return listed,
            }
        }
        self.list_once(cluster, id, resource, namespace).await
    }

    async fn list_once(
        &self,
        cluster: &dyn ObservedCluster,
        id: &str,
        resource: &Resource,
        namespace: &str,
    ) -> Listed {
        let selection = Selection {
            metadata_only: true,
            ..Selection::within(namespace)
        };
        let list = async {
            let mut objects = BTreeMap::<_, Vec<_>>::new();
            for object in cluster.list(resource, &selection).await? {
                let inside = objects.entry(namespace_of(&object).to_owned());
                inside.or_default().push(object.to_string().into());
            }
            Ok(Arc::new(objects))
        };
        self.lists
            .get(
                (id.to_owned(), resource.clone(), namespace.to_owned()),
                list,
            )
            .await
    }
}

/// One project's permit to delete data does not speak for another, whose `protect` cannot
/// be seen from here.
fn of_another_project(us: &Owner, key: &Key, object: &Value) -> Option<Reason> {
    if let Some(project) = object["metadata"]["labels"][state::LABEL].as_str() {
        return Some(Reason::firm(format!(
            "it holds the state of the project `{project}`"
        )));
    }
    let (_, project) = owner::project_of(object)
        .filter(|name| *name != us.name())?
        .split_once('/')?;
    Some(Reason::firm(format!(
        "it holds {key}, which belongs to the project `{project}`"
    )))
}

fn namespace_of(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}
