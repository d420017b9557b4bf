//! Fields of an owned object that are left to others, so that there is no fight over them.

use lodestate_model::Key;
use serde_json::Value;

use super::{adoption, step::Subject};
use crate::{
    Result,
    evaluate::Wanted,
    kinds::{self, items, text},
    kube::{Selection, fields},
    owner,
    run::Run,
    state::Slot,
};

/// The pointers that the instance's `ignoreFields` lists for this object.
pub(super) fn ignored<'a>(run: &'a Run, wanted: &'a Wanted) -> impl Iterator<Item = &'a String> {
    let (rules, key) = (&run.project.instances[wanted.instance].settings.ignore_fields, wanted.key());
    let fits =
        |pattern: &Option<String>, value: &str| pattern.as_ref().is_none_or(|pattern| pattern == value);
    rules
        .iter()
        .filter(move |rule| fits(&rule.kind, &key.kind) && fits(&rule.name, &key.name))
        .flat_map(|rule| &rule.paths)
}

/// Gives such fields their live values in `body`. Returns whether there were any.
pub(super) async fn give_way(subject: &Subject<'_>, live: &Value, body: &mut Value) -> Result<bool> {
    let before = body.clone();
    // By now a Secret's text is in `data`.
    let as_written = |pointer: &String| match pointer.strip_prefix("/stringData") {
        Some(rest) if kinds::is_secret(subject.wanted.key()) => format!("/data{rest}"),
        _ => pointer.clone(),
    };
    let mut pointers: Vec<_> = ignored(subject.outlook.run, subject.wanted).map(as_written).collect();
    pointers.extend(filled_by_controllers(body));
    for pointer in pointers.iter().filter(|pointer| !matches!(pointer.as_str(), "" | "/metadata")) {
        match (live.pointer(pointer), body.pointer_mut(pointer)) {
            (Some(theirs), Some(ours)) => *ours = theirs.clone(),
            (None, Some(_)) => remove(body, pointer),
            (_, None) => {}
        }
    }
    keep_enforced_selectors(live, body);
    for path in fields::leaves(&fields::owned(live, owner::is_patcher)) {
        if let (Some(patched), Some(_)) = (fields::get(live, path), fields::get(body, path)) {
            fields::set(body, path, patched.clone());
        }
    }
    let replicas = ["f:spec".to_owned(), "f:replicas".to_owned()];
    if let Some(current) =
        fields::get(live, &replicas).filter(|current| fields::get(body, &replicas) != Some(current))
    {
        // Merely to stop setting a count that we alone own would send it back to one.
        let shared =
            fields::owned(live, |manager| !adoption::inherited(live)(manager)).contains(&replicas[..]);
        let let_go = shared && fields::get(body, &replicas).is_none();
        if !let_go && is_autoscaled(subject, live).await? {
            fields::set(body, &replicas, current.clone());
        }
    }
    subject.outlook.run.owner.stamp(body);
    Ok(*body != before)
}

/// Placeholders in the manifest that a controller is meant to fill.
fn filled_by_controllers(body: &Value) -> Vec<String> {
    let webhooks =
        (0..items(&body["webhooks"]).len()).map(|index| format!("/webhooks/{index}/clientConfig/caBundle"));
    let bundles = webhooks
        .chain(["/spec/caBundle", "/spec/conversion/webhook/clientConfig/caBundle"].map(str::to_owned));
    let injected = body["metadata"]["annotations"]
        .as_object()
        .is_some_and(|all| all.keys().any(|name| name.contains("inject-ca")));
    // `Cg==` is a line break, the customary placeholder from when the field was required.
    let is_placeholder = |pointer: &String| {
        body.pointer(pointer).is_some_and(|bundle| injected || matches!(text(bundle), "" | "Cg=="))
    };
    let aggregated = body["aggregationRule"].is_object().then(|| "/rules".to_owned());
    bundles.filter(is_placeholder).chain(aggregated).collect()
}

/// AKS adds terms to every webhook's namespace selector, which can be applied only as a whole.
fn keep_enforced_selectors(live: &Value, body: &mut Value) {
    const MANAGED_BY: &str = "kubernetes.azure.com/managedby";
    for webhook in body.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        let same = items(&live["webhooks"]).iter().find(|other| other["name"] == webhook["name"]);
        let present = same.map_or(&[][..], |same| items(&same["namespaceSelector"]["matchExpressions"]));
        let Some(selector) = webhook.get_mut("namespaceSelector").filter(|selector| selector.is_object())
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

async fn is_autoscaled(subject: &Subject<'_>, live: &Value) -> Result<bool> {
    let key = subject.wanted.key();
    let is_autoscaler = |manager: &str| {
        manager == "kube-controller-manager" || manager.contains("keda") || manager.contains("autoscal")
    };
    // A plain autoscaler rests at zero replicas: it neither stops a workload nor starts one. KEDA does both.
    let is_parked = [live, subject.wanted.body()].iter().any(|side| side["spec"]["replicas"] == 0);
    let scales = |autoscaler: &Value| {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        let reaches_zero = autoscaler["kind"] == "ScaledObject"
            || autoscaler["metadata"]["ownerReferences"][0]["kind"] == "ScaledObject"
            || autoscaler["spec"]["minReplicas"] == 0;
        target["name"] == key.name.as_str()
            && target["kind"].as_str().unwrap_or("Deployment") == key.kind
            && (reaches_zero || !is_parked)
    };
    let planned = subject.outlook.claims.slots.iter().filter(|(slot, _)| {
        matches!(slot.key.kind.as_str(), "HorizontalPodAutoscaler" | "ScaledObject")
            && kinds::namespace_of(&slot.key) == kinds::namespace_of(key)
    });
    if planned.into_iter().any(|(_, claim)| scales(claim.wanted.body())) {
        return Ok(true);
    }
    let discovery = subject.cluster.discovery();
    let listed = match discovery.versions("autoscaling", "HorizontalPodAutoscaler").next() {
        Some(resource) => subject.cluster.api.list(resource, &Selection::within(&key.namespace)).await,
        None => Ok(Vec::new()),
    };
    // The controller manager's mark outlives its autoscaler, so it counts only when they cannot be listed.
    let scaled_by = |blind: bool| {
        let mut scalers =
            fields::entries(live).filter(|entry| entry["subresource"] == "scale").map(fields::manager);
        scalers.any(|manager| is_autoscaler(manager) && (blind || manager != "kube-controller-manager"))
    };
    // Of the project's own autoscalers only the planned ones count: the others are about to be pruned.
    let is_foreign = |autoscaler: &&Value| {
        subject.outlook.run.entry(&Slot::owned(&Key::of(&key.target, autoscaler))).is_none()
    };
    match listed {
        Ok(autoscalers) => Ok(autoscalers.iter().filter(is_foreign).any(scales) || scaled_by(false)),
        Err(error) if error.is_forbidden() => Ok(scaled_by(!is_parked)),
        Err(error) => Err(error.into()),
    }
}

fn remove(body: &mut Value, pointer: &str) {
    if let Some((parent, name)) = pointer.rsplit_once('/')
        && let Some(Value::Object(fields)) = body.pointer_mut(parent)
    {
        fields.shift_remove(&name.replace("~1", "/").replace("~0", "~"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn selecting(keys: &[&str]) -> Value {
        let terms: Vec<_> =
            keys.iter().map(|key| json!({"key": key, "operator": "NotIn", "values": ["x"]})).collect();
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
