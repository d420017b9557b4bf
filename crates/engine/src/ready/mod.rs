//! Whether an object is ready, and if not, why.
//!
//! Known kinds need positive evidence at their current generation. All others follow the kstatus
//! conventions, under which an object that says nothing is ready.

mod diagnose;
mod gateway;
#[cfg(test)]
mod tests;
mod workloads;

use Readiness::{Failed, Ready, Stuck, Waiting};
pub(crate) use diagnose::{Trouble, diagnose};
use serde_json::Value;

use crate::kinds::{is_terminating, items, text};

/// The verdict on one object. Each reason is one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    /// On its way, as far as the object itself tells.
    Waiting(String),
    /// Rejected or stalled. It may recover, but not by waiting alone.
    Stuck(String),
    /// It will never be ready.
    Failed(String),
}

/// Judges `live`. `wanted` is our part of it, where others add parts that are not our concern.
pub(crate) fn assess(live: &Value, wanted: &Value) -> Readiness {
    let group = text(&live["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let verdict = match (group, text(&live["kind"])) {
        ("apps", "Deployment") => workloads::deployment(live),
        ("apps", "StatefulSet") => workloads::stateful_set(live),
        ("apps", "DaemonSet") => workloads::daemon_set(live),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workloads::replica_set(live),
        ("batch", "Job") => workloads::job(live, wanted),
        ("", "Pod") if wanted["metadata"]["annotations"]["helm.sh/hook"].is_string() => {
            workloads::hook_pod(live)
        }
        ("", "Pod") => workloads::pod(live),
        ("", "Service") => service(live),
        ("", "Secret") => secret(live),
        ("", "PersistentVolumeClaim") => claim(live),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(live),
        ("apiregistration.k8s.io", "APIService") => affirmed(live, "Available"),
        ("cert-manager.io", "Certificate") => certificate(live),
        ("cert-manager.io", "Issuer" | "ClusterIssuer") => affirmed(live, "Ready"),
        ("gateway.networking.k8s.io", "Gateway") => gateway::gateway(live, wanted),
        ("gateway.networking.k8s.io", kind) if kind.ends_with("Route") => gateway::route(live),
        _ => conventional(live),
    };
    // A Job with a time to live is deleted the moment that it ends.
    if is_terminating(live) && live["kind"] != "Job" {
        Waiting("it is being deleted".into())
    } else {
        verdict
    }
}

fn service(live: &Value) -> Readiness {
    let addressless = live["spec"]["type"] == "LoadBalancer"
        && items(&live["status"]["loadBalancer"]["ingress"]).is_empty();
    if addressless { Waiting("no load balancer has given it an address".into()) } else { Ready }
}

fn secret(live: &Value) -> Readiness {
    let unfilled = live["type"] == "kubernetes.io/service-account-token" && live["data"]["token"].is_null();
    if unfilled { Waiting("it has no token yet".into()) } else { Ready }
}

fn claim(live: &Value) -> Readiness {
    match text(&live["status"]["phase"]) {
        "Bound" => Ready,
        "Lost" => Failed("its volume is lost".into()),
        _ => Waiting("it is not bound to a volume".into()),
    }
}

fn definition(live: &Value) -> Readiness {
    match condition(&live["status"], "NamesAccepted", live) {
        Some(names) if names["status"] == "False" => Stuck(explain(names)),
        _ => affirmed(live, "Established"),
    }
}

fn certificate(live: &Value) -> Readiness {
    match (affirmed(live, "Ready"), condition(&live["status"], "Issuing", live)) {
        // A request that failed, was denied or was invalid lends its own reason, which can be anything.
        (Waiting(_), Some(issuing)) if issuing["status"] == "False" && issuing["reason"] != "Issued" => {
            Stuck(explain(issuing))
        }
        (verdict, _) => verdict,
    }
}

fn conventional(live: &Value) -> Readiness {
    let is = |name: &str, status: &str| {
        condition(&live["status"], name, live).filter(|found| found["status"] == status)
    };
    if live["status"]["observedGeneration"].is_number() && !is_observed(live) {
        unobserved()
    } else if let Some(stalled) = is("Stalled", "True") {
        Stuck(explain(stalled))
    } else if let Some(reconciling) = is("Reconciling", "True") {
        Waiting(explain(reconciling))
    } else if items(&live["status"]["conditions"]).iter().any(|found| found["type"] == "Ready") {
        affirmed(live, "Ready")
    } else {
        Ready
    }
}

/// Ready once the condition `name` is true.
fn affirmed(live: &Value, name: &str) -> Readiness {
    match condition(&live["status"], name, live) {
        Some(found) if found["status"] == "True" => Ready,
        Some(found) => Waiting(explain(found)),
        None => unobserved(),
    }
}

/// The condition `name` of `status`, unless it speaks of an older generation of `live`.
fn condition<'a>(status: &'a Value, name: &str, live: &Value) -> Option<&'a Value> {
    let current = |found: &Value| {
        found["observedGeneration"]
            .as_i64()
            .is_none_or(|seen| Some(seen) >= live["metadata"]["generation"].as_i64())
    };
    items(&status["conditions"]).iter().find(|found| found["type"] == name && current(found))
}

fn explain(condition: &Value) -> String {
    let parts: Vec<_> = [text(&condition["reason"]), text(&condition["message"])]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() {
        return format!("{} is {}", text(&condition["type"]), text(&condition["status"]));
    }
    parts.join(": ").replace('\n', " ")
}

fn is_observed(live: &Value) -> bool {
    live["status"]["observedGeneration"].as_i64() >= live["metadata"]["generation"].as_i64()
}

fn unobserved() -> Readiness {
    Waiting("its controller has not reported on it yet".into())
}
