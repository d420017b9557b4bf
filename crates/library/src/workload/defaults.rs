//! What a new workload's pods get so that a release drops no request, and a bad one fails.

use serde_json::{Value, json};

use super::{WorkloadKind, pod::containers_mut};
use crate::{
    Cluster,
    native::{items, protocol},
};

const DEFAULT_GRACE_SECONDS: u64 = 30;
/// Proxies and gateways take a moment to hear that a pod is going.
const DRAIN_SECONDS: u64 = 5;
/// The first minor version of Kubernetes that has the `sleep` action without a feature gate.
const SLEEP_SINCE: u32 = 30;
/// A program that cannot run with its settings says so within this time.
const UNPROBED_SECONDS: u64 = 3;
const PROBE_HANDLERS: [&str; 4] = ["exec", "grpc", "httpGet", "tcpSocket"];

/// With them, an instance `shop` gets `SHOP_PORT=tcp://…`, which programs take for their
/// own setting.
pub(super) fn switch_off_service_links(pod: &mut Value) {
    if pod["enableServiceLinks"].is_null() {
        pod["enableServiceLinks"] = false.into();
    }
}

/// Gives each container that one of a Service's `ports` targets over TCP a readiness
/// probe on the first such port, unless it has one or is `unprobed`.
pub(super) fn add_probes(pod: &mut Value, ports: &[Value], unprobed: &[String]) {
    for port in ports.iter().filter(|port| protocol(port) == "TCP") {
        let Some((name, number)) = listener(pod, target_of(port)) else {
            continue;
        };
        let is_probed = unprobed.iter().all(|other| name != *other);
        for container in containers_mut(pod).filter(|it| is_probed && it["name"] == name) {
            let probe = &mut container["readinessProbe"];
            if probe.is_null() {
                // So often that a release does not wait for it, and as forgiving as if it
                // were rarer.
                *probe = json!({"periodSeconds": 1, "failureThreshold": 10});
            }
            if PROBE_HANDLERS
                .iter()
                .all(|handler| probe[handler].is_null())
            {
                probe["tcpSocket"] = json!({"port": number});
            }
        }
    }
}

/// Without a probe, a pod is ready as soon as it starts, and an old one would be stopped
/// for one that is about to crash.
pub(super) fn add_min_ready(kind: WorkloadKind, spec: &mut Value) {
    let containers = items(&kind.template(spec)["spec"]["containers"]);
    let is_unprobed = containers
        .iter()
        .all(|it| it["readinessProbe"].is_null() && it["startupProbe"].is_null());
    if is_unprobed && !kind.is_batch() && spec["minReadySeconds"].is_null() {
        spec["minReadySeconds"] = UNPROBED_SECONDS.into();
    }
}

/// Has the scheduler prefer a node that has none of the workload's pods. A single replica gets
/// this too, or scaling up would restart it.
pub(super) fn spread(kind: WorkloadKind, spec: &mut Value) {
    let pod = &kind.template(spec)["spec"];
    if !pod["topologySpreadConstraints"].is_null() || !pod["affinity"]["podAntiAffinity"].is_null()
    {
        return;
    }
    let mut constraint = json!({
        "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": spec["selector"],
    });
    // Or the old pods of a rollout would count, and leave the new ones uneven.
    if kind == WorkloadKind::Deployment {
        constraint["matchLabelKeys"] = json!(["pod-template-hash"]);
    }
    kind.template_mut(spec)["spec"]["topologySpreadConstraints"] = json!([constraint]);
}

/// The number or the name that a Service's `port` leads to.
pub(super) fn target_of(port: &Value) -> &Value {
    port.get("targetPort").unwrap_or(&port["port"])
}

/// The name of the container that listens on `target`, and that port's number. One that
/// no container declares is taken for the first's.
fn listener(pod: &Value, target: &Value) -> Option<(Value, Value)> {
    let sidecars = items(&pod["initContainers"]).iter();
    let sidecars = sidecars.filter(|it| it["restartPolicy"] == "Always");
    let declared = items(&pod["containers"])
        .iter()
        .chain(sidecars)
        .find_map(|container| {
            let mut ports = items(&container["ports"])
                .iter()
                .filter(|it| protocol(it) == "TCP");
            let port = ports.find(|it| it["containerPort"] == *target || it["name"] == *target)?;
            Some((container["name"].clone(), port["containerPort"].clone()))
        });
    declared.or_else(|| {
        let first = pod["containers"][0]["name"].clone();
        target.is_number().then(|| (first, target.clone()))
    })
}

/// Keeps the containers of a workload that rolls serving while their endpoints drain. The
/// sleep leaves them half of their grace period to stop in.
pub(crate) fn add_drain(kind: WorkloadKind, cluster: &Cluster, spec: &mut Value) {
    if !kind.rolls(spec) || cluster.is_older_than(SLEEP_SINCE) {
        return;
    }
    let pod = &mut kind.template_mut(spec)["spec"];
    let grace = pod["terminationGracePeriodSeconds"].as_u64();
    let seconds = DRAIN_SECONDS.min(grace.unwrap_or(DEFAULT_GRACE_SECONDS) / 2);
    // Native sidecars are stopped only after these.
    for container in pod["containers"].as_array_mut().into_iter().flatten() {
        if seconds > 0 && container["lifecycle"]["preStop"].is_null() {
            container["lifecycle"]["preStop"] = json!({"sleep": {"seconds": seconds}});
        }
    }
}
