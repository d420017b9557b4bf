//! Stopping a Job that a run has declared failed. Left alone it would go on trying, and
//! might succeed when nobody looks, without the instances that were to follow it.

use std::time::Duration;

use lodestate_model::{Key, Target, json::items};
use serde_json::{Value, json};

use crate::{
    code::Code,
    error::{Error, Result},
    kinds::{Readiness, assess, pods},
    kube::{Api, Resource, Selection, Write},
    retry::Backoff,
    targets::Targets,
};

const MANAGER: &str = "lodestate-stop";
/// How long its controller may take to mark it as failed, which the next run goes by.
const MARKED_WITHIN: Duration = Duration::from_secs(5);

/// Returns `cause`, with whatever there is to say about an attempt that may still come.
pub(super) async fn stop(targets: &Targets, target: &Target, key: &Key, cause: Error) -> Error {
    let is_overdue = cause.code() == Code::Timeout;
    let stopping = async { limit(&*targets.clusters.api(target).await?, key, is_overdue).await };
    match stopping.await {
        Ok(Stopped::Now) => cause,
        Ok(Stopped::AfterThisAttempt) => cause.add_line(format!(
            "{key} is left to finish the attempt that is running, and makes no other"
        )),
        Err(error) => cause.add_line(format!(
            "{key} may try again, since it cannot be stopped: {error}"
        )),
    }
}

enum Stopped {
    Now,
    AfterThisAttempt,
}

async fn limit(api: &Api, key: &Key, is_overdue: bool) -> Result<Stopped> {
    let jobs = Resource::builtin("batch/v1", "Job");
    let is_open = |job: &Value| matches!(assess(job, job), Readiness::Waiting(_));
    let Some(job) = api.get(&jobs, key).await?.filter(is_open) else {
        return Ok(Stopped::Now);
    };
    // To kill a migration that is merely slow could do more harm than anything that it does.
    let retries = if is_overdue {
        retries_while_running(api, key, &job).await
    } else {
        None
    };
    let spec = match retries {
        Some(retries) => json!({"backoffLimit": retries}),
        None => json!({"backoffLimit": 0, "activeDeadlineSeconds": 1}),
    };
    let identity = json!({"name": key.name, "uid": job["metadata"]["uid"]});
    let body = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": identity, "spec": spec});
    api.apply(&jobs, key, body, MANAGER, Write::Unfenced)
        .await?;
    if retries.is_some() {
        return Ok(Stopped::AfterThisAttempt);
    }
    let mut backoff = Backoff::within(MARKED_WITHIN);
    while api.get(&jobs, key).await?.is_some_and(|it| is_open(&it)) && backoff.wait().await {}
    Ok(Stopped::Now)
}

/// The `backoffLimit` that lets the running attempt end and no other begin; none if none
/// is running.
async fn retries_while_running(api: &Api, key: &Key, job: &Value) -> Option<u64> {
    let failed = job["status"]["failed"].as_u64().unwrap_or(0);
    let selection = Selection {
        labels: pods::selector(job),
        ..Selection::within(&key.namespace)
    };
    let Ok(pods) = api.list(&Resource::builtin("v1", "Pod"), &selection).await else {
        return Some(failed);
    };
    let containers = || {
        let lists = pods.iter().flat_map(|pod| {
            ["initContainerStatuses", "containerStatuses"].map(|it| items(&pod["status"][it]))
        });
        lists.flatten()
    };
    // Under `restartPolicy: OnFailure`, a Job fails once its restarts reach the limit.
    let restarts: u64 = containers()
        .filter_map(|it| it["restartCount"].as_u64())
        .sum();
    let is_running = containers().any(|it| it["state"]["running"].is_object());
    is_running.then(|| failed.max(restarts + u64::from(restarts > 0)))
}
