//! The claims that controllers make for the project's objects. They hold its data, and no manifest has them.

use std::sync::Arc;

use lodestate_model::{Key, json::entries};
use serde_json::Value;

use super::keep::Reason;
use crate::{
    Error, Result,
    kinds::{self, items, text},
    kube::{Cluster, Resource, Selection},
    memo::Memo,
};

/// Lists each namespace's claims at most once.
#[derive(Default)]
pub(super) struct Volumes(Memo<Key, Result<Arc<Vec<Value>>>>);

pub(super) fn resource() -> Resource {
    Resource::builtin("v1", "PersistentVolumeClaim")
}

pub(super) fn is_set(key: &Key) -> bool {
    key.is("apps", "StatefulSet")
}

/// Whether the StatefulSet `set` would give one of its pods the claim named `claim`.
pub(super) fn is_named_for(set: &Value, claim: &str) -> bool {
    items(&set["spec"]["volumeClaimTemplates"]).iter().any(|template| {
        let prefix = format!("{}-{}-", text(&template["metadata"]["name"]), text(&set["metadata"]["name"]));
        claim.strip_prefix(&prefix).is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    })
}

impl Volumes {
    /// The claims that were made for `live`, if it is a StatefulSet.
    pub(super) async fn made_for(&self, cluster: &Cluster, key: &Key, live: &Value) -> Result<Vec<Value>> {
        if !is_set(key) || items(&live["spec"]["volumeClaimTemplates"]).is_empty() {
            return Ok(Vec::new());
        }
        // The controller puts the set's selector on its claims. One that somebody made for it is theirs.
        let selector = || entries(&live["spec"]["selector"]["matchLabels"]);
        let is_its = |claim: &&Value| {
            is_named_for(live, text(&claim["metadata"]["name"]))
                && selector().all(|(name, value)| claim["metadata"]["labels"][name] == *value)
        };
        Ok(self.beside(cluster, key).await?.iter().filter(is_its).cloned().collect())
    }

    /// Names a claim that the garbage collector would delete along with `live`, as it does for a database
    /// operator's object, or a StatefulSet whose retention policy is `Delete`.
    pub(super) async fn at_stake(
        &self,
        cluster: &Cluster,
        key: &Key,
        live: &Value,
    ) -> Result<Option<Reason>> {
        let is_custom = key.group.contains('.') && !key.group.ends_with(".k8s.io");
        if !is_set(key) && !is_custom {
            return Ok(None);
        }
        let is_its = |claim: &&Value| {
            items(&claim["metadata"]["ownerReferences"])
                .iter()
                .any(|parent| parent["uid"] == live["metadata"]["uid"])
        };
        let claims = self.beside(cluster, key).await?;
        let reason = |claim: &Value| Reason::to_spare(&Key::of(&key.target, claim), claim);
        Ok(claims.iter().filter(is_its).map(reason).min_by_key(|reason| !reason.firm))
    }

    async fn beside(&self, cluster: &Cluster, key: &Key) -> Result<Arc<Vec<Value>>> {
        let list = async {
            let selection = Selection { metadata_only: true, ..Selection::within(&key.namespace) };
            match cluster.api.list(&resource(), &selection).await {
                // Many who deploy have no rights to claims at all, and they must be able to prune.
                Err(error) if error.is_forbidden() => Ok(Arc::default()),
                Err(error) => Err(Error::from(error).about("cannot list the claims beside it")),
                Ok(claims) => {
                    Ok(Arc::new(claims.into_iter().filter(|it| !kinds::is_terminating(it)).collect()))
                }
            }
        };
        self.0.get(kinds::namespace_of(key), list).await
    }
}
