//! The health of a CronJob, which is that of its runs.

use lodestate_model::json::{items, text};
use serde_json::Value;

use crate::{
    diagnose::{Audience, diagnose},
    error::Result,
    kinds::{self, Readiness, assess},
    kube::{Api, Resource, Selection},
};

/// The Jobs of the CronJob `live`, oldest first.
pub(crate) async fn runs(api: &Api, live: &Value) -> Result<Vec<Value>> {
    let selection = Selection::within(text(&live["metadata"]["namespace"]));
    let mut jobs = api
        .list(&Resource::builtin("batch/v1", "Job"), &selection)
        .await?;
    let is_its =
        |owner: &Value| owner["uid"] == live["metadata"]["uid"] && owner["controller"] != false;
    jobs.retain(|job| {
        items(&job["metadata"]["ownerReferences"])
            .iter()
            .any(is_its)
    });
    jobs.sort_by_key(created);
    Ok(jobs)
}

fn created(job: &Value) -> String {
    text(&job["metadata"]["creationTimestamp"]).to_owned()
}

/// When one of its `runs` has last succeeded, or nothing. Its own status can lag behind those.
pub(super) fn last_success<'a>(live: &'a Value, runs: &'a [Value]) -> &'a str {
    let ends = runs.iter().map(|it| text(&it["status"]["completionTime"]));
    ends.fold(text(&live["status"]["lastSuccessfulTime"]), Ord::max)
}

/// Why the CronJob `live`, which has these `jobs`, is degraded, if it is.
pub(super) async fn trouble(
    api: &Api,
    live: &Value,
    jobs: &[Value],
    audience: Audience<'_>,
) -> Option<String> {
    let status = &live["status"];
    let succeeded = last_success(live, jobs);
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
    let (events, selection) = kinds::jobs::warnings(text(&live["metadata"]["namespace"]));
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
