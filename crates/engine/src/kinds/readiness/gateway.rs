//! The readiness of Gateways and routes.

use lodestate_model::json::{items, text};
use serde_json::Value;

use super::conditions::{
    Readiness::{self, Ready, Stuck, Waiting},
    condition, explain, unobserved,
};

/// Only the listeners in `wanted` count: a Gateway is shared, and one route's rejected
/// listener marks the whole of it while the others keep serving.
pub(crate) fn gateway(live: &Value, wanted: &Value) -> Readiness {
    let whole = condition(&live["status"], "Accepted", live);
    if let Some(refusal) =
        whole.filter(|found| found["status"] == "False" && found["reason"] != "ListenersNotValid")
    {
        return Stuck(explain(refusal));
    }
    let listener = |listener: &Value| {
        let status = items(&live["status"]["listeners"])
            .iter()
            .find(|status| status["name"] == listener["name"]);
        let about = format!("listener {}", text(&listener["name"]));
        status.map_or_else(unobserved, |status| {
            verdict(status, live, "Programmed", &about)
        })
    };
    match worst(items(&wanted["spec"]["listeners"]).iter().map(listener)) {
        Ready if whole.is_none_or(|found| found["status"] == "Unknown") => unobserved(),
        // What serves the Gateway is the concern of whoever declares it, not of each route.
        Ready if wanted["spec"]["gatewayClassName"].is_string() => provisioned(live),
        verdict => verdict,
    }
}

/// A controller accepts a Gateway at once, and may then take minutes over its proxies and
/// its address.
fn provisioned(live: &Value) -> Readiness {
    let lack =
        condition(&live["status"], "Programmed", live).filter(|found| found["status"] != "True");
    match lack.map(|found| (text(&found["reason"]), explain(found))) {
        Some(("AddressNotUsable", reason)) => Stuck(reason),
        Some(("AddressNotAssigned" | "NoResources" | "Pending", reason)) => Waiting(reason),
        // Other reasons can be about the listeners of others.
        _ => Ready,
    }
}

pub(crate) fn route(live: &Value) -> Readiness {
    let parent = |parent: &Value| {
        let namespace = |reference: &Value| {
            reference
                .get("namespace")
                .unwrap_or(&live["metadata"]["namespace"])
                .clone()
        };
        let same = |status: &&Value| {
            let other = &status["parentRef"];
            ["name", "sectionName", "port"]
                .iter()
                .all(|field| other[field] == parent[field])
                && namespace(other) == namespace(parent)
        };
        let about = format!("on Gateway {}", text(&parent["name"]));
        // A former controller leaves its entry behind.
        let statuses = items(&live["status"]["parents"]).iter().filter(same);
        statuses
            .map(|status| verdict(status, live, "Accepted", &about))
            .min_by_key(|verdict| (*verdict != Ready, *verdict == unobserved()))
            .unwrap_or_else(unobserved)
    };
    worst(items(&live["spec"]["parentRefs"]).iter().map(parent))
}

/// Ready once `goal` is true and nothing is rejected.
fn verdict(status: &Value, live: &Value, goal: &str, about: &str) -> Readiness {
    let mut rejections = [
        ("Accepted", "False"),
        ("ResolvedRefs", "False"),
        ("Conflicted", "True"),
    ]
    .into_iter();
    let rejection = rejections.find_map(|(name, bad)| {
        condition(status, name, live).filter(|found| found["status"] == bad)
    });
    match (rejection, condition(status, goal, live)) {
        (Some(found), _) if found["reason"] != "Pending" => {
            Stuck(format!("{about}: {}", explain(found)))
        }
        (None, Some(found)) if found["status"] == "True" => Ready,
        (Some(found), _) | (_, Some(found)) => Waiting(format!("{about}: {}", explain(found))),
        (None, None) => unobserved(),
    }
}

fn worst(verdicts: impl Iterator<Item = Readiness>) -> Readiness {
    verdicts
        .filter(|verdict| *verdict != Ready)
        .min_by_key(|verdict| !matches!(verdict, Stuck(_)))
        .unwrap_or(Ready)
}
