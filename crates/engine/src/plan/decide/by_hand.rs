//! Fields that someone has added to one of the project's objects by hand. An apply leaves
//! what the project never set, so they stay until they are reset.

use std::collections::BTreeSet;

use serde_json::Value;

use super::adoption;
use crate::{
    evaluate::Wanted,
    kube::fields::{self, Path},
    object::LAST_APPLIED,
};

/// How the field managers of people's tools start. Any other may be a controller, whose
/// fields are its own business.
const TOOLS: &[&str] = &[
    "Mozilla",
    "OpenAPI-Generator",
    "curl",
    "dashboard",
    "freelens",
    "headlamp",
    "k9s",
    "kubectl",
    "lens",
    "node-fetch",
];

/// To drop the mark of `kubectl rollout restart` would restart the pods.
const RESTARTED_AT: &str = "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt";

/// Whether a manager of `live` is a person's tool or a deploying one, and so no controller.
pub(super) fn is_tool(live: &Value, manager: &str) -> bool {
    is_hand(manager) || adoption::inherited(live)(manager)
}

fn is_hand(manager: &str) -> bool {
    manager == "oc" || TOOLS.iter().any(|it| manager.starts_with(it))
}

/// `live` with null for what is others' to set: a count of replicas where the project sets
/// none, and its `ignoreFields`.
pub(super) fn heeded(wanted: &Wanted, live: &Value) -> Value {
    let mut heeded = live.clone();
    let last_applied = lodestate_model::json::pointer(["metadata", "annotations", LAST_APPLIED]);
    let ignored = wanted
        .ignored
        .iter()
        .map(|it| it.replacen("/stringData", "/data", 1));
    for pointer in ignored.chain([
        last_applied,
        "/spec/replicas".to_owned(),
        RESTARTED_AT.to_owned(),
    ]) {
        heeded.pointer_mut(&pointer).map(Value::take);
    }
    heeded
}

/// The outermost of the fields that were added to `live` by hand.
pub(super) fn added(wanted: &Wanted, live: &Value) -> BTreeSet<Path> {
    let by_hand = fields::owned(live, is_hand);
    if by_hand.is_empty() {
        return by_hand;
    }
    let heeded = heeded(wanted, live);
    let stays = |path: &&Path| {
        fields::get(&heeded, path).is_none_or(Value::is_null)
            || fields::get(wanted.body(), path).is_some()
    };
    let mut staying = fields::owned(live, |manager| !is_hand(manager));
    staying.extend(by_hand.iter().filter(stays).cloned());
    adoption::outermost(&by_hand, &staying)
}

/// Such as `spec.externalIPs (kubectl-edit)`. A whole list is told by its named items.
pub(super) fn describe(live: &Value, path: &Path) -> String {
    let mut authors = BTreeSet::new();
    let mut items = BTreeSet::new();
    for manager in fields::entries(live)
        .map(fields::manager)
        .filter(|it| is_hand(it))
    {
        let owned = fields::owned(live, |it| it == manager);
        for inner in owned.iter().filter(|it| it.starts_with(path)) {
            authors.insert(manager);
            if inner
                .get(path.len())
                .is_some_and(|step| step.starts_with("k:"))
            {
                items.insert(fields::display(&inner[..=path.len()]));
            }
        }
    }
    if items.is_empty() {
        items.insert(fields::display(path));
    }
    format!(
        "{} ({})",
        Vec::from_iter(items).join(", "),
        Vec::from_iter(authors).join(", ")
    )
}
