//! Following a PersistentVolumeClaim's owner references upwards. The garbage collector
//! deletes it with whatever is at the top, however long the chain.

use std::{collections::HashSet, sync::Arc};

use lodestate_model::{
    Key,
    json::{items, text},
};
use serde_json::{Value, json};

use crate::{
    error::Result,
    kube::ApiError,
    memo::Memo,
    plan::observed::{ObservedCluster, Read},
};

/// Reads each owner at most once.
#[derive(Default)]
pub(super) struct Owners(Memo<Key, Result<Option<Arc<Value>>, ApiError>>);

#[derive(Default)]
pub(super) struct Ancestry {
    /// The uids of its owners, and of theirs.
    pub(super) uids: HashSet<String>,
    /// Whether an owner could not be read, and so may have more.
    pub(super) is_incomplete: bool,
}

impl Owners {
    /// The ancestry of `pvc`. That of a pod's ephemeral volume is empty: it is meant to go.
    pub(super) async fn of(
        &self,
        cluster: &dyn ObservedCluster,
        key: &Key,
        pvc: &Value,
    ) -> Result<Ancestry> {
        let discovery = cluster.discovery();
        let mut ancestry = Ancestry::default();
        let mut open = items(&pvc["metadata"]["ownerReferences"]).to_vec();
        while let Some(reference) = open.pop() {
            if !ancestry.uids.insert(text(&reference["uid"]).to_owned()) {
                continue;
            }
            let owner = Key::of(
                "",
                &json!({"apiVersion": reference["apiVersion"], "kind": reference["kind"]}),
            );
            let Ok(Some(resource)) = discovery.nearest(&owner, text(&reference["apiVersion"]))
            else {
                ancestry.is_incomplete = true;
                continue;
            };
            let owner = resource.key(&key.target, &key.namespace, text(&reference["name"]));
            let read = cluster.get(&resource, &owner, Read::Fresh);
            match self.0.get(owner.clone(), read).await {
                Ok(Some(live)) if is_ephemeral_volume(&owner, &live, &key.name) => {
                    return Ok(Ancestry::default());
                }
                Ok(Some(live)) if live["metadata"]["uid"] == reference["uid"] => {
                    open.extend_from_slice(items(&live["metadata"]["ownerReferences"]));
                }
                Ok(_) => {}
                Err(error) if error.is_forbidden() => ancestry.is_incomplete = true,
                Err(error) => return Err(crate::error::Error::from(error).about(&owner)),
            }
        }
        Ok(ancestry)
    }

    /// Whether `pvc` was made for a pod's generic ephemeral volume.
    pub(super) async fn is_ephemeral(
        &self,
        cluster: &dyn ObservedCluster,
        key: &Key,
        pvc: &Value,
    ) -> bool {
        let has_owner = !items(&pvc["metadata"]["ownerReferences"]).is_empty();
        has_owner
            && self
                .of(cluster, key, pvc)
                .await
                .is_ok_and(|it| it.uids.is_empty())
    }
}

fn is_ephemeral_volume(owner: &Key, live: &Value, pvc: &str) -> bool {
    owner.is("", "Pod")
        && items(&live["spec"]["volumes"]).iter().any(|volume| {
            volume["ephemeral"].is_object()
                && pvc == format!("{}-{}", owner.name, text(&volume["name"]))
        })
}
