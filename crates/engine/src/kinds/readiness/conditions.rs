//! A verdict on readiness, and reading one from status conditions.

use lodestate_model::json::{items, text};
use serde_json::Value;

use self::Readiness::{Ready, Stuck, Waiting};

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

/// The kstatus conventions, under which an object that says nothing is ready.
pub(crate) fn conventional(live: &Value) -> Readiness {
    let is = |name: &str, status: &str| {
        condition(&live["status"], name, live).filter(|found| found["status"] == status)
    };
    if is_behind(live) {
        unobserved()
    } else if let Some(stalled) = is("Stalled", "True") {
        Stuck(explain(stalled))
    } else if let Some(reconciling) = is("Reconciling", "True") {
        Waiting(explain(reconciling))
    } else if items(&live["status"]["conditions"])
        .iter()
        .any(|found| found["type"] == "Ready")
    {
        affirmed(live, "Ready")
    } else {
        Ready
    }
}

/// Ready once the condition `name` is true.
pub(crate) fn affirmed(live: &Value, name: &str) -> Readiness {
    match condition(&live["status"], name, live) {
        Some(found) if found["status"] == "True" => Ready,
        Some(found) => Waiting(explain(found)),
        None => unobserved(),
    }
}

/// The condition `name` of `status`, unless it speaks of an older generation of `live`.
pub(crate) fn condition<'a>(status: &'a Value, name: &str, live: &Value) -> Option<&'a Value> {
    let current = |found: &Value| {
        found["observedGeneration"]
            .as_i64()
            .is_none_or(|seen| Some(seen) >= live["metadata"]["generation"].as_i64())
    };
    items(&status["conditions"])
        .iter()
        .find(|found| found["type"] == name && current(found))
}

pub(crate) fn explain(condition: &Value) -> String {
    let parts: Vec<_> = [text(&condition["reason"]), text(&condition["message"])]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() {
        return format!(
            "{} is {}",
            text(&condition["type"]),
            text(&condition["status"])
        );
    }
    parts.join(": ").replace('\n', " ")
}

pub(crate) fn is_observed(live: &Value) -> bool {
    live["status"]["observedGeneration"].as_i64() >= live["metadata"]["generation"].as_i64()
}

/// Whether its status says that it is about an earlier generation. Some operators give that as text.
pub(crate) fn is_behind(live: &Value) -> bool {
    let seen = &live["status"]["observedGeneration"];
    let seen = seen.as_i64().or_else(|| text(seen).parse().ok());
    seen.is_some() && seen < live["metadata"]["generation"].as_i64()
}

pub(crate) fn unobserved() -> Readiness {
    Waiting("its controller has not reported on it yet".into())
}
