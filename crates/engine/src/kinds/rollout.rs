//! How a workload's pods give way to new ones.

use lodestate_model::{
    Key,
    json::{items, text},
};
use serde_json::Value;

use super::{
    pods,
    readiness::{conditions::Readiness, workloads},
};
use crate::object::is_terminating;

/// Whether a pod of `workload` has to stop before the one that replaces it starts.
pub(crate) fn stops_first(key: &Key, workload: &Value) -> bool {
    let spec = &workload["spec"];
    let is_none = |surge: &Value| *surge == 0 || *surge == "0%";
    let strategy = &spec["updateStrategy"];
    let surge = &strategy["rollingUpdate"]["maxSurge"];
    match key.kind.as_str() {
        _ if key.group != "apps" || strategy["type"] == "OnDelete" => false,
        "Deployment" => {
            spec["strategy"]["type"] == "Recreate"
                || is_none(&spec["strategy"]["rollingUpdate"]["maxSurge"])
        }
        "DaemonSet" => surge.is_null() || is_none(surge),
        kind => kind == "StatefulSet",
    }
}

/// Whether `pod` would hold up the rollout of the StatefulSet `set` for good, if it is
/// not of the wanted revision. The controller replaces a pod only once that is ready.
pub(crate) fn blocks(set: &Value, pod: &Value) -> bool {
    let strategy = &set["spec"]["updateStrategy"];
    let first = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    let partition = strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0);
    let ordinal = text(&pod["metadata"]["name"]).rsplit('-').next();
    // One that no scheduler has looked at yet is merely new.
    let was_tried =
        pod["spec"]["nodeName"].is_string() || !items(&pod["status"]["conditions"]).is_empty();
    strategy["type"] != "OnDelete"
        && ordinal.and_then(|it| it.parse().ok()) >= Some(first + partition)
        && pods::is_owned_by(pod, &set["metadata"]["uid"])
        && was_tried
        && !is_terminating(pod)
        && workloads::pod(pod) != Readiness::Ready
}

/// Whether `pod` is of the revision that the StatefulSet `set` is rolling out.
pub(crate) fn is_updated(set: &Value, pod: &Value) -> bool {
    pod["metadata"]["labels"]["controller-revision-hash"] == set["status"]["updateRevision"]
}
