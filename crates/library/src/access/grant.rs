//! References across namespaces.

use lodestate_model::{Context, Result, names};
use serde_json::json;

use super::crds;
use crate::{Cluster, Slot};

/// Lets objects of the kind `from.0` in the namespace `from.1` refer to the object `to`,
/// given by kind, namespace and name.
pub(super) fn grant(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    from: (&str, &str),
    to: (&str, &str, &str),
) -> Result<()> {
    let ((from_kind, from_namespace), (kind, namespace, name)) = (from, to);
    if from_namespace == namespace {
        return Ok(());
    }
    let grant = crds::served(cx, cluster, "ReferenceGrant")?;
    let digest = names::digest(&json!([cx.project(), from_kind, from_namespace, kind]));
    let spec = json!({
        "from": [{"group": crds::GROUP, "kind": from_kind, "namespace": from_namespace}],
        "to": [{"group": "", "kind": kind, "name": name}],
    });
    let name = grant.fit(&format!("{name}-{}", &digest[..6]));
    Slot::new(cluster, grant, Some(namespace), &name)
        .declare(cx, json!({"spec": spec}))
        .map(drop)
}
