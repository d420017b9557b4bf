//! Reading the live objects that a plan does not touch.

use std::sync::Arc;

use lodestate_model::{Key, Target};
use serde_json::Value;

use crate::{
    error::Result,
    object::is_terminating,
    plan::{context::Context, observed::Read},
};

/// None if it is being deleted, too.
pub(super) async fn read(
    context: &Context,
    key: &Key,
    api_version: &str,
) -> Result<Option<Arc<Value>>> {
    let live = read_even_terminating(context, key, api_version).await?;
    Ok(live.filter(|live| !is_terminating(live)))
}

pub(super) async fn read_even_terminating(
    context: &Context,
    key: &Key,
    api_version: &str,
) -> Result<Option<Arc<Value>>> {
    let target: Option<&Target> = context.desired.targets.get(&key.target);
    let Some(target) = target else {
        return Ok(None);
    };
    let cluster = context.observed.cluster(target).await?;
    let Some(resource) = cluster.discovery().nearest(key, api_version)? else {
        return Ok(None);
    };
    match cluster.get(&resource, key, Read::Cached).await {
        // A claim that may not be read counts as there if the inventory knows of its workload.
        Err(error) if error.is_forbidden() => Ok(was_applied(context, key).then(Arc::default)),
        live => Ok(live?),
    }
}

/// Whether the inventory has `key`, or a StatefulSet whose template it may be from.
fn was_applied(context: &Context, key: &Key) -> bool {
    context.state.inventory.entries.keys().any(|entry_id| {
        let other = &entry_id.key;
        other.namespace == key.namespace
            && (other == key || key.name.ends_with(&format!("-{}-0", other.name)))
    })
}
