//! What the server and operators do to a volume once it exists. None of it is drift.

use lodestate_model::json::text;
use serde_json::Value;

use super::preparation::bytes;

pub(super) const REQUESTED_SIZE: &str = "/spec/resources/requests/storage";
pub(super) const CAPACITY: &str = "/spec/capacity/storage";

/// A PersistentVolumeClaim is bound, and gets a default class. These fields can be
/// neither changed nor removed.
pub(super) fn keep_binding(live: &Value, body: &mut Value) {
    let Some(spec) = body.get_mut("spec").and_then(Value::as_object_mut) else {
        return;
    };
    for field in ["volumeName", "storageClassName", "volumeMode"] {
        // An empty class means none at all, so only an empty name leaves the choice open.
        let is_open = spec
            .get(field)
            .is_none_or(|it| field == "volumeName" && text(it).is_empty());
        if let Some(given) = live["spec"].get(field).filter(|_| is_open) {
            spec.insert(field.to_owned(), given.clone());
        }
    }
}

/// Binding a PersistentVolume adds its claim's uid to the `claimRef`, which is applied whole.
pub(super) fn keep_claim_ref(live: &Value, body: &mut Value) {
    let bound = &live["spec"]["claimRef"];
    if let Some(reserved) = body.pointer_mut("/spec/claimRef")
        && ["name", "namespace"]
            .iter()
            .all(|field| reserved[field] == bound[field])
    {
        *reserved = bound.clone();
    }
}

/// Gives `body` the size at `pointer` that `live` has been grown to, unless the project
/// asks for less than it `asked_before`. That is a wish to shrink it.
pub(crate) fn keep_growth(
    pointer: &str,
    asked_before: Option<&Value>,
    live: &Value,
    body: &mut Value,
) {
    if let (Some(grown), Some(asked)) = (live.pointer(pointer), body.pointer_mut(pointer))
        && bytes(grown) > bytes(asked)
        && asked_before.and_then(bytes) <= bytes(asked)
    {
        *asked = grown.clone();
    }
}
