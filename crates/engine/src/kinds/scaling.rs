//! Which workload an autoscaler sets the replicas of.

use lodestate_model::Key;
use serde_json::Value;

/// Whether `autoscaler` decides the replicas of `workload`, which may be `stopped` at none.
///
/// A HorizontalPodAutoscaler rests at zero replicas: it neither stops a workload nor
/// starts one. KEDA does both.
pub(crate) fn scales(autoscaler: &Value, workload: &Key, stopped: bool) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    let reaches_zero = autoscaler["kind"] == "ScaledObject"
        || autoscaler["metadata"]["ownerReferences"][0]["kind"] == "ScaledObject"
        || autoscaler["spec"]["minReplicas"] == 0;
    target["name"] == workload.name.as_str()
        && target["kind"].as_str().unwrap_or("Deployment") == workload.kind
        && (reaches_zero || !stopped)
}

/// Whether a field manager of the `scale` subresource shows that an autoscaler is at work.
///
/// The controller manager's entry outlives its HorizontalPodAutoscaler, so it counts only
/// if those are `unlisted`.
pub(crate) fn is_autoscaler(manager: &str, unlisted: bool) -> bool {
    match manager {
        "kube-controller-manager" => unlisted,
        _ => manager.contains("keda") || manager.contains("autoscal"),
    }
}
