//! The health of a CronJob, which is that of its runs.

use lodestate_model::json::{items, text};
use serde_json::Value;

use crate::{
    diagnose::{Audience, diagnose},
    kinds::{self, Readiness, assess, pods},
    kube::{Api, Resource, Selection},
};

/// Why the CronJob `live` is degraded, if it is.
pub(super) async fn trouble(api: &Api, live: &Value, audience: Audience<'_>) -> Option<String> {
    let status = &live["status"];
    let selection = Selection::within(text(&live["metadata"]["namespace"]));
    let listed = api
        .list(&Resource::builtin("batch/v1", "Job"), &selection)
        .await;
    let mut jobs = listed.unwrap_or_default();
    jobs.retain(|job| pods::is_owned_by(job, &live["metadata"]["uid"]));
    let created = |job: &Value| text(&job["metadata"]["creationTimestamp"]).to_owned();
    jobs.sort_by_key(created);
    let succeeded = text(&status["lastSuccessfulTime"]);
    let history = match succeeded {
        "" => "it has never succeeded".to_owned(),
        time => format!("it last succeeded at {time}"),
    };
    for job in jobs.iter().rev() {
        let name = text(&job["metadata"]["name"]);
        match assess(job, job) {
            Readiness::Ready => break,
            // The Jobs of successful runs may be kept for a shorter time.
            Readiness::Failed(_) if *succeeded > *created(job) => break,
            Readiness::Failed(reason) => {
                let cause = diagnose(api, job, audience)
                    .await
                    .map_or(reason, |it| it.to_string());
                return Some(format!(
                    "its last run, {name}, failed, and {history}\n{cause}"
                ));
            }
            // A run that cannot start, or crashes again and again, may not fail for hours.
            _ => {
                if let Some(cause) = diagnose(api, job, audience).await.filter(|it| it.terminal) {
                    return Some(format!(
                        "its current run, {name}, is failing, and {history}\n{cause}"
                    ));
                }
            }
        }
    }
    // With its Job gone, a run that has ended and left no time of success has failed.
    let scheduled = text(&status["lastScheduleTime"]);
    let is_gone = jobs.last().is_none_or(|job| *created(job) < *scheduled);
    let has_failed = is_gone && items(&status["active"]).is_empty() && succeeded < scheduled;
    if has_failed {
        return Some(format!(
            "its last run, of {scheduled}, failed, and {history}"
        ));
    }
    // The next run has moved the time of the last schedule on.
    let (events, selection) = kinds::jobs::warnings(&selection.namespace);
    let events = api.list(&events, &selection).await.ok()?;
    let since = succeeded.max(text(&live["metadata"]["creationTimestamp"]));
    let failures = kinds::jobs::failures(&events).filter(|event| {
        is_run_of(live, text(&event["involvedObject"]["name"]))
            && text(&event["lastTimestamp"]) > since
    });
    let last = failures.max_by_key(|event| text(&event["lastTimestamp"]))?;
    Some(format!(
        "its last run, {}, failed, and {history}\n{}",
        text(&last["involvedObject"]["name"]),
        text(&last["message"])
    ))
}

/// A scheduled Job is named as its CronJob, followed by its time in minutes.
fn is_run_of(cron_job: &Value, job: &str) -> bool {
    job.rsplit_once('-').is_some_and(|(name, minutes)| {
        cron_job["metadata"]["name"] == name && minutes.parse::<u64>().is_ok()
    })
}
