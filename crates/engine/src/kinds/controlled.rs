//! Fields that a controller fills in, and that an apply must therefore give their live values.

use lodestate_model::json::{items, text};
use serde_json::Value;

/// Makes `body` say about the field at `pointer` what `live` says, if `body` sets it at all.
pub(crate) fn keep_live(live: &Value, body: &mut Value, pointer: &str) {
    match (live.pointer(pointer), body.pointer_mut(pointer)) {
        (Some(theirs), Some(ours)) => *ours = theirs.clone(),
        (None, Some(_)) => remove(body, pointer),
        (_, None) => {}
    }
}

/// CA bundles that are injected, or left empty for a controller to fill.
pub(super) fn ca_bundles(live: &Value, body: &mut Value) {
    let webhooks = 0..items(&body["webhooks"]).len();
    let of_webhooks = webhooks.map(|index| format!("/webhooks/{index}/clientConfig/caBundle"));
    let others = [
        "/spec/caBundle",
        "/spec/conversion/webhook/clientConfig/caBundle",
    ];
    let annotations = body["metadata"]["annotations"].as_object();
    let injected = annotations.is_some_and(|all| all.keys().any(|name| name.contains("inject-ca")));
    for pointer in of_webhooks.chain(others.map(str::to_owned)) {
        // `Cg==` is a line break, the customary placeholder from when the field was required.
        let is_placeholder = |bundle| injected || matches!(text(bundle), "" | "Cg==");
        if body.pointer(&pointer).is_some_and(is_placeholder) {
            keep_live(live, body, &pointer);
        }
    }
}

pub(super) fn aggregated_rules(live: &Value, body: &mut Value) {
    if body["aggregationRule"].is_object() {
        keep_live(live, body, "/rules");
    }
}

pub(super) fn webhooks(live: &Value, body: &mut Value) {
    ca_bundles(live, body);
    keep_enforced_selectors(live, body);
}

/// AKS adds terms to every webhook's namespace selector, which can be applied only as a whole.
fn keep_enforced_selectors(live: &Value, body: &mut Value) {
    const MANAGED_BY: &str = "kubernetes.azure.com/managedby";
    for webhook in body
        .get_mut("webhooks")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        let same = items(&live["webhooks"])
            .iter()
            .find(|other| other["name"] == webhook["name"]);
        let present = same.map_or(&[][..], |same| {
            items(&same["namespaceSelector"]["matchExpressions"])
        });
        let Some(selector) = webhook
            .get_mut("namespaceSelector")
            .filter(|selector| selector.is_object())
        else {
            continue;
        };
        let wanted = items(&selector["matchExpressions"]);
        let is_added = |term: &Value| {
            matches!(text(&term["key"]), MANAGED_BY | "control-plane") && !wanted.contains(term)
        };
        if present.iter().any(|term| term["key"] == MANAGED_BY)
            && present.iter().filter(|term| !is_added(term)).eq(wanted)
        {
            selector["matchExpressions"] = present.into();
        }
    }
}

fn remove(body: &mut Value, pointer: &str) {
    if let Some((parent, name)) = pointer.rsplit_once('/')
        && let Some(Value::Object(fields)) = body.pointer_mut(parent)
    {
        fields.shift_remove(&lodestate_model::json::step_name(name));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn selecting(keys: &[&str]) -> Value {
        let terms: Vec<_> = keys
            .iter()
            .map(|key| json!({"key": key, "operator": "NotIn", "values": ["x"]}))
            .collect();
        json!({"webhooks": [{"name": "check", "namespaceSelector": {"matchExpressions": terms}}]})
    }

    #[test]
    fn the_terms_that_aks_adds_to_a_webhook_are_no_change_and_hide_none() {
        let on_aks = ["ours", "control-plane", "kubernetes.azure.com/managedby"];
        for (live, wanted, applied) in [
            (&on_aks[..], &["ours"][..], &on_aks[..]),
            (&on_aks[..], &["other"][..], &["other"][..]),
            (&on_aks[..2], &["ours"][..], &["ours"][..]),
        ] {
            let mut body = selecting(wanted);
            keep_enforced_selectors(&selecting(live), &mut body);
            assert_eq!(body, selecting(applied));
        }
    }
}
