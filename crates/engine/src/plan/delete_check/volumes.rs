//! The PersistentVolumeClaims that controllers make for the project's objects. They hold
//! its data, and no manifest has them.

use std::sync::Arc;

use lodestate_model::{
    Key,
    json::{entries, items, text},
};
use serde_json::Value;

use super::reason::Reason;
use crate::{
    error::{Error, Result},
    kinds::{self, Holds},
    kube::{ApiError, Resource, Selection},
    memo::Memo,
    object::is_terminating,
    plan::observed::ObservedCluster,
};

/// Lists each namespace's PersistentVolumeClaims at most once.
#[derive(Default)]
pub(crate) struct Volumes(Memo<Key, Result<Arc<Vec<Value>>, ApiError>>);

pub(crate) fn resource() -> Resource {
    Resource::builtin("v1", "PersistentVolumeClaim")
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
        Ok(beside.iter().filter(is_its).cloned().collect())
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
        let Some(beside) = self.beside(cluster, key).await? else {
            let can_have_some =
                kinds::of(key).holds == Holds::OwnedVolumes || !templates(live).is_empty();
            let text = "PersistentVolumeClaims may go with it, and you may not list them";
            return Ok(can_have_some.then(|| Reason::data(text, vec![key.clone()])));
        };
        let is_its = |pvc: &&Value| {
            items(&pvc["metadata"]["ownerReferences"])
                .iter()
                .any(|owner| owner["uid"] == live["metadata"]["uid"])
        };
        let mut owned = Vec::new();
        for pvc in beside.iter().filter(is_its) {
            let key = Key::of(&key.target, pvc);
            if let Some(reason) = Reason::keep_policy(&key, pvc) {
                return Ok(Some(reason));
            }
            owned.push(key);
        }
        let text = owned
            .first()
            .map(|first| format!("{first} would go with it"));
        Ok(text.map(|text| Reason::data(text, owned)))
    }

    /// Those in the namespace of `key`; `None` if the user may not list them.
    async fn beside(
        &self,
        cluster: &dyn ObservedCluster,
        key: &Key,
    ) -> Result<Option<Arc<Vec<Value>>>> {
        let list = async {
            let selection = Selection {
                metadata_only: true,
                ..Selection::within(&key.namespace)
            };
            let mut all = cluster.list(&resource(), &selection).await?;
            all.retain(|pvc| !is_terminating(pvc));
            Ok(Arc::new(all))
        };
        match self.0.get(kinds::namespace_of(key), list).await {
            Err(error) if error.is_forbidden() => Ok(None),
            Err(error) => {
                Err(Error::from(error).about("cannot list the PersistentVolumeClaims beside it"))
            }
            Ok(all) => Ok(Some(all)),
        }
    }
}
