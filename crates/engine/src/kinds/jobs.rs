//! What is left of a Job that has failed and been deleted: its controller's event, which
//! a cluster keeps for an hour by default.

use lodestate_model::json::text;
use serde_json::Value;

use crate::kube::{Resource, Selection};

/// The reasons with which the Job controller gives a Job up.
const FAILURES: [&str; 5] = [
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
    "PodFailurePolicy",
];

/// What to list for [`failures`].
pub(crate) fn warnings(namespace: &str) -> (Resource, Selection) {
    let selection = Selection {
        fields: "involvedObject.kind=Job,type=Warning".to_owned(),
        ..Selection::within(namespace)
    };
    (Resource::builtin("v1", "Event"), selection)
}

/// Those of the `events` that say that a Job has failed.
pub(crate) fn failures(events: &[Value]) -> impl Iterator<Item = &Value> {
    events
        .iter()
        .filter(|event| FAILURES.contains(&text(&event["reason"])))
}

/// Why the Job with this `uid` has failed, if the `events` say that it has.
pub(crate) fn failure_of(uid: Option<&str>, events: &[Value]) -> Option<String> {
    let event = failures(events).find(|it| it["involvedObject"]["uid"].as_str() == uid)?;
    Some(format!("its last run failed: {}", text(&event["message"])))
}
