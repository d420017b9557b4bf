//! The PersistentVolumeClaims that controllers make for the project's objects. They hold
//! its data, and no manifest has them.

use std::{collections::HashSet, sync::Arc};

use lodestate_model::{
    Key,
    json::{entries, items, text},
};
use parking_lot::Mutex;
use serde_json::Value;

use super::{owners::Owners, reason::Reason};
use crate::{
    error::{Error, Result},
    kinds::{self, Holds},
    kube::{ApiError, Resource, Selection},
    memo::Memo,
    object::is_terminating,
    plan::observed::ObservedCluster,
};

/// With more namespaces than this to look into, the whole cluster is listed once.
const FEW_NAMESPACES: usize = 3;

/// Lists each namespace's PersistentVolumeClaims at most once.
#[derive(Default)]
pub(crate) struct Volumes {
    lists: Memo<Key, Result<Arc<Vec<Value>>, ApiError>>,
    namespaces: Mutex<HashSet<Key>>,
    owners: Owners,
}

fn templates(set: &Value) -> &[Value] {
    items(&set["spec"]["volumeClaimTemplates"])
}

/// Whether the StatefulSet `set` would give one of its pods the PersistentVolumeClaim named `pvc`.
pub(crate) fn is_named_for(set: &Value, pvc: &str) -> bool {
    templates(set).iter().any(|template| {
        let prefix = format!(
            "{}-{}-",
            text(&template["metadata"]["name"]),
            text(&set["metadata"]["name"])
        );
        pvc.strip_prefix(&prefix)
            .is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    })
}

impl Volumes {
    /// Those that were made from the templates of `live`, and that outlast it.
    pub(crate) async fn made_for(
        &self,
        cluster: &dyn ObservedCluster,
        key: &Key,
        live: &Value,
    ) -> Result<Vec<Value>> {
        if kinds::of(key).holds != Holds::TemplatedVolumes || templates(live).is_empty() {
            return Ok(Vec::new());
        }
        // The controller puts the set's selector on its own. One that somebody made for
        // it is theirs.
        let selector = || entries(&live["spec"]["selector"]["matchLabels"]);
        let is_its = |pvc: &&Value| {
            is_named_for(live, text(&pvc["metadata"]["name"]))
                && selector().all(|(name, value)| pvc["metadata"]["labels"][name] == *value)
        };
        let beside = self.beside(cluster, key).await?.unwrap_or_default();
        Ok(beside
            .iter()
            .filter(|pvc| is_beside(key, pvc))
            .filter(is_its)
            .cloned()
            .collect())
    }

    /// Those that the garbage collector would delete along with `live`, as it does for a
    /// database operator's object, or for a StatefulSet whose retention policy is
    /// `Delete`.
    pub(super) async fn at_stake(
        &self,
        cluster: &dyn ObservedCluster,
        key: &Key,
        live: &Value,
    ) -> Result<Option<Reason>> {
        // Any object can be an owner, but only these are by custom.
        let is_likely_owner =
            kinds::of(key).holds == Holds::OwnedVolumes || !templates(live).is_empty();
        let unknown = |why: &str| {
            let text = format!("PersistentVolumeClaims may go with it, and you may not {why}");
            is_likely_owner.then(|| Reason::data(text, vec![key.clone()]))
        };
        let Some(beside) = self.beside(cluster, key).await? else {
            return Ok(unknown("list them"));
        };
        let mut owned = Vec::new();
        let mut is_incomplete = false;
        for pvc in beside.iter().filter(|pvc| is_beside(key, pvc)) {
            let key = Key::of(&key.target, pvc);
            let ancestry = self.owners.of(cluster, &key, pvc).await?;
            is_incomplete |= ancestry.is_incomplete;
            if !ancestry.uids.contains(text(&live["metadata"]["uid"])) {
                continue;
            }
            if let Some(reason) = Reason::keep_policy(&key, pvc) {
                return Ok(Some(reason));
            }
            owned.push(key);
        }
        if owned.is_empty() && is_incomplete {
            return Ok(unknown("read their owners"));
        }
        let text = owned
            .first()
            .map(|first| format!("{first} would go with it"));
        Ok(text.map(|text| Reason::data(text, owned)))
    }

    /// At least those in the namespace of `key`; `None` if the user may not list them.
    async fn beside(
        &self,
        cluster: &dyn ObservedCluster,
        key: &Key,
    ) -> Result<Option<Arc<Vec<Value>>>> {
        let namespace = kinds::namespace_of(key);
        let count = {
            let mut namespaces = self.namespaces.lock();
            namespaces.insert(namespace.clone());
            namespaces.len()
        };
        if count > FEW_NAMESPACES {
            let everywhere = Key {
                name: String::new(),
                ..namespace.clone()
            };
            if let Some(all) = self.list(cluster, everywhere).await? {
                return Ok(Some(all));
            }
        }
        self.list(cluster, namespace).await
    }

    async fn list(
        &self,
        cluster: &dyn ObservedCluster,
        namespace: Key,
    ) -> Result<Option<Arc<Vec<Value>>>> {
        let selection = Selection {
            metadata_only: true,
            ..Selection::within(&namespace.name)
        };
        let list = async {
            let mut all = cluster.list(&Resource::pvcs(), &selection).await?;
            all.retain(|pvc| !is_terminating(pvc));
            Ok(Arc::new(all))
        };
        match self.lists.get(namespace, list).await {
            Err(error) if error.is_forbidden() => Ok(None),
            Err(error) => {
                Err(Error::from(error).about("cannot list the PersistentVolumeClaims beside it"))
            }
            Ok(all) => Ok(Some(all)),
        }
    }
}

/// An object with no namespace can own a PersistentVolumeClaim in any.
fn is_beside(key: &Key, pvc: &Value) -> bool {
    key.namespace.is_empty() || pvc["metadata"]["namespace"] == key.namespace.as_str()
}
