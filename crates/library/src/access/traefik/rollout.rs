//! Replacing Traefik's pods with no request lost. Traefik closes its ports as soon as it is told
//! to stop, while nodes still send it traffic.

use lodestate_model::{Context, json::text, pods::SERVICE_LABEL};
use serde_json::{Value, json};

use super::flags::Flags;
use crate::{
    ChartRelease, Cluster, Kind, Slot, WorkloadKind,
    helm::selects,
    merge,
    native::items,
    workload::{Selection, add_drain},
};

/// What tells the pods of its DaemonSet from those of a Deployment that came before.
const ON_EACH_NODE: &str = "daemonset";

/// Gives Traefik's pods the `preStop` sleep of a workload's, and those of a DaemonSet their label.
pub(super) fn prepare_pods(release: &mut ChartRelease, cluster: &Cluster) {
    let bodies = release.manifests.iter_mut().map(|it| &mut it.body);
    for body in bodies.filter(|it| Flags::of(it).has_entry_points()) {
        let kind = match text(&body["kind"]) {
            "DaemonSet" => WorkloadKind::DaemonSet,
            _ => WorkloadKind::Deployment,
        };
        add_drain(kind, cluster, &mut body["spec"]);
        if kind == WorkloadKind::DaemonSet {
            let labels = &mut body["spec"]["template"]["metadata"]["labels"];
            labels[SERVICE_LABEL] = ON_EACH_NODE.into();
        }
    }
}

/// Has the declared Services of a DaemonSet select its pods alone.
///
/// Where it takes the place of a Deployment, they stay as they are until every node has a pod,
/// since their new traffic policy needs that. The old pods are then deleted with no traffic.
pub(super) fn narrow_services(cx: &mut Context<'_>, cluster: &Cluster, release: &ChartRelease) {
    let bodies = || release.manifests.iter().map(|it| &it.body);
    let is_traefik = |it: &&Value| it["kind"] == "DaemonSet" && Flags::of(it).has_entry_points();
    let Some(set) = bodies().find(is_traefik) else {
        return;
    };
    let slot = |kind, body: &Value| {
        let namespace = body["metadata"]["namespace"].as_str();
        let namespace = namespace.unwrap_or(&release.namespace);
        Slot::new(
            cluster,
            kind,
            Some(namespace),
            text(&body["metadata"]["name"]),
        )
    };
    let selection = Selection {
        workload: &slot(Kind::DAEMON_SET, set),
        kind: WorkloadKind::DaemonSet,
        value: ON_EACH_NODE.to_owned(),
    };
    for body in bodies().filter(|it| it["kind"] == "Service" && selects(it, set)) {
        let service = slot(Kind::SERVICE, body);
        let labels = match is_served_by_deployment(cx, &service, selection.workload) {
            true => json!({SERVICE_LABEL: cx.later_port().to_string()}),
            false => selection.labels(cx, (&service, items(&body["spec"]["ports"])), &set["spec"]),
        };
        if let Some(declared) = cx.objects().iter_mut().find(|it| it.body == *body) {
            merge(&mut declared.body["spec"]["selector"], labels);
        }
    }
}

/// Whether `service` leads to a Deployment's pods, and the DaemonSet `set` cannot take over yet.
fn is_served_by_deployment(cx: &mut Context<'_>, service: &Slot<'_>, set: &Slot<'_>) -> bool {
    let is_wide = |it: &Value| it["spec"]["selector"][SERVICE_LABEL].is_null();
    let serves = |it: &Value| it["status"]["readyReplicas"].as_u64() > Some(0);
    let is_on_each_node = |it: &Value| {
        let status = &it["status"];
        status["observedGeneration"] == it["metadata"]["generation"]
            && status["numberReady"] == status["desiredNumberScheduled"]
    };
    service.live(cx).as_deref().is_some_and(is_wide)
        && (set.sibling(Kind::DEPLOYMENT, "").live(cx).as_deref()).is_some_and(serves)
        && !set.live(cx).as_deref().is_some_and(is_on_each_node)
}
