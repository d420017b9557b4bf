//! The resources of common operators. A new one has no status, which by convention would
//! count as ready.

use lodestate_model::json::text;
use lodestate_model::names::api_group;
use serde_json::Value;

use super::conditions::{
    Readiness::{self, Ready, Stuck, Waiting},
    affirmed, condition, conventional, explain, is_behind, unobserved,
};

/// Judges a custom resource.
pub(crate) fn custom(live: &Value) -> Readiness {
    let group = api_group(text(&live["apiVersion"]));
    let is_flux = group.ends_with(".toolkit.fluxcd.io");
    let judge = match (group, text(&live["kind"])) {
        // Flux never reports on these.
        _ if is_flux && live["spec"]["suspend"] == true => return Ready,
        (_, "HelmRepository") if is_flux && live["spec"]["type"] == "oci" => return Ready,
        (_, "Alert" | "Provider") if is_flux => return conventional(live),
        _ if is_flux => ready,
        ("external-secrets.io", "ExternalSecret" | "SecretStore" | "ClusterSecretStore")
        | ("k8s.mariadb.com", "MariaDB")
        | ("keda.sh", "ScaledObject")
        | ("serving.knative.dev", "Service") => ready,
        ("kafka.strimzi.io", "Kafka" | "KafkaConnect" | "KafkaTopic" | "KafkaUser") => strimzi,
        ("postgresql.cnpg.io", "Cluster") => postgresql,
        ("bitnami.com", "SealedSecret") => sealed_secret,
        ("monitoring.coreos.com", "Prometheus" | "Alertmanager") => {
            |it: &Value| affirmed(it, "Available")
        }
        ("rabbitmq.com", "RabbitmqCluster") => |it: &Value| affirmed(it, "AllReplicasReady"),
        ("pkg.crossplane.io", "Provider" | "Configuration") => |it: &Value| affirmed(it, "Healthy"),
        ("elasticsearch.k8s.elastic.co", "Elasticsearch") => {
            |it: &Value| by_phase(it, "Ready", "Invalid")
        }
        ("argoproj.io", "Rollout") => |it: &Value| by_phase(it, "Healthy", "Degraded"),
        _ => return conventional(live),
    };
    if is_behind(live) {
        unobserved()
    } else {
        judge(live)
    }
}

fn ready(live: &Value) -> Readiness {
    match conventional(live) {
        Ready => affirmed(live, "Ready"),
        verdict => verdict,
    }
}

fn strimzi(live: &Value) -> Readiness {
    match condition(&live["status"], "NotReady", live) {
        Some(found) if found["status"] == "True" => Waiting(explain(found)),
        _ => affirmed(live, "Ready"),
    }
}

/// CloudNativePG notes no generation, and its phase says more than its condition.
fn postgresql(live: &Value) -> Readiness {
    match text(&live["status"]["phase"]) {
        "" | "Cluster in healthy state" => affirmed(live, "Ready"),
        phase => Waiting(phase.to_owned()),
    }
}

/// One that the controller cannot open stays that way.
fn sealed_secret(live: &Value) -> Readiness {
    match condition(&live["status"], "Synced", live) {
        Some(found) if found["status"] == "False" => Stuck(explain(found)),
        _ => affirmed(live, "Synced"),
    }
}

fn by_phase(live: &Value, good: &str, bad: &str) -> Readiness {
    let phase = text(&live["status"]["phase"]);
    let reason = || {
        format!("it is {phase} {}", text(&live["status"]["message"]))
            .trim()
            .to_owned()
    };
    match phase {
        "" => unobserved(),
        _ if phase == good => Ready,
        _ if phase == bad => Stuck(reason()),
        _ => Waiting(reason()),
    }
}
