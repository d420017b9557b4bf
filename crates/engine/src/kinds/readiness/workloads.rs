//! The readiness of pods and of what runs them.

use lodestate_model::json::text;
use serde_json::Value;

use super::conditions::{
    Readiness::{self, Failed, Ready, Stuck, Waiting},
    affirmed, condition, explain, is_observed, unobserved,
};

fn count(live: &Value, field: &str) -> i64 {
    live["status"][field].as_i64().unwrap_or(0)
}

fn replicas(live: &Value) -> i64 {
    live["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// How many pods of a workload take traffic, old and new.
pub(crate) fn ready_pods(live: &Value) -> i64 {
    count(live, "readyReplicas").max(count(live, "numberReady"))
}

/// Waits for the first count that is short of its goal.
fn rollout(live: &Value, goals: &[(i64, i64, &str)]) -> Readiness {
    match goals.iter().find(|(have, want, _)| have < want) {
        _ if !is_observed(live) => unobserved(),
        Some((have, want, state)) => Waiting(format!("{have} of {want} pods are {state}")),
        None => Ready,
    }
}

pub(crate) fn deployment(live: &Value, wanted: &Value) -> Readiness {
    let want = replicas(live);
    let updated = count(live, "updatedReplicas");
    let old = count(live, "replicas") - updated;
    let verdict = match rollout(
        live,
        &[
            (updated, want, "updated"),
            (count(live, "availableReplicas"), want, "available"),
        ],
    ) {
        _ if wanted["spec"]["paused"] == true => return Ready,
        _ if live["spec"]["paused"] == true && is_observed(live) && (updated < want || old > 0) => {
            return Stuck(
                "its rollout is paused, until `kubectl rollout resume` or an apply with --reset"
                    .into(),
            );
        }
        Ready if old > 0 => Waiting(format!(
            "the new pods have not yet replaced {old} of the old ones"
        )),
        verdict => verdict,
    };
    let refused = condition(&live["status"], "ReplicaFailure", live)
        .filter(|found| found["status"] == "True");
    let overdue = condition(&live["status"], "Progressing", live)
        .filter(|found| found["reason"] == "ProgressDeadlineExceeded");
    match refused.or(overdue) {
        Some(found) if verdict != Ready && is_observed(live) => Stuck(explain(found)),
        _ => verdict,
    }
}

pub(crate) fn stateful_set(live: &Value) -> Readiness {
    let want = replicas(live);
    let strategy = &live["spec"]["updateStrategy"];
    let held_back = if strategy["type"] == "OnDelete" {
        want
    } else {
        strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0)
    };
    let goals = [
        (count(live, "updatedReplicas"), want - held_back, "updated"),
        (count(live, "availableReplicas"), want, "available"),
    ];
    match rollout(live, &goals) {
        Ready if count(live, "replicas") > want => Waiting(format!(
            "{} pods are still to stop",
            count(live, "replicas") - want
        )),
        verdict => verdict,
    }
}

pub(crate) fn daemon_set(live: &Value) -> Readiness {
    let want = count(live, "desiredNumberScheduled");
    let to_update = if live["spec"]["updateStrategy"]["type"] == "OnDelete" {
        0
    } else {
        want
    };
    rollout(
        live,
        &[
            (count(live, "updatedNumberScheduled"), to_update, "updated"),
            (count(live, "numberAvailable"), want, "available"),
        ],
    )
}

pub(crate) fn replica_set(live: &Value) -> Readiness {
    rollout(
        live,
        &[(
            count(live, "availableReplicas"),
            replicas(live),
            "available",
        )],
    )
}

pub(crate) fn job(live: &Value, wanted: &Value) -> Readiness {
    let holds =
        |name| condition(&live["status"], name, live).filter(|found| found["status"] == "True");
    // `Failed` follows only once its pods have stopped.
    match holds("Failed").or(holds("FailureTarget")) {
        Some(failure) => Failed(explain(failure)),
        None if holds("Complete").is_some() => Ready,
        None if live["spec"]["suspend"] != true => Waiting("it has not finished".into()),
        None if wanted["spec"]["suspend"] == true => Ready,
        // A queue such as Kueue suspends a Job until its turn comes.
        None => Waiting("it is suspended, and has not run".into()),
    }
}

pub(crate) fn pod(live: &Value) -> Readiness {
    match text(&live["status"]["phase"]) {
        "Succeeded" => Ready,
        "Failed" => Failed(
            live["status"]["message"]
                .as_str()
                .unwrap_or("it has failed")
                .to_owned(),
        ),
        _ => affirmed(live, "Ready"),
    }
}

/// A hook is done when it has ended, not when it serves.
pub(crate) fn hook_pod(live: &Value) -> Readiness {
    match pod(live) {
        Ready if live["status"]["phase"] != "Succeeded" => Waiting("it has not finished".into()),
        verdict => verdict,
    }
}
