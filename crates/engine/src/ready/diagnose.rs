//! Why an object is not coming up: the pods of its current revision, their logs, and events.

use lodestate_model::Key;
use serde_json::Value;

use super::{Readiness, is_observed};
use crate::{
    kinds::{is_terminating, items, text},
    kube::{Api, Resource, Selection},
};

const LOG_LINES: usize = 10;
/// Why a container may be waiting that time alone will not mend.
const CANNOT_START: &[&str] = &[
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];
/// Warnings that waiting will not mend.
const LASTING_EVENTS: &[&str] = &["FailedCreate", "FailedMount"];

/// A cause of not being ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Trouble {
    /// One line.
    pub(crate) cause: String,
    /// The container's last log lines.
    pub(crate) logs: Vec<String>,
    /// Whether it should fail the instance if it goes on. An unschedulable pod may yet get a node.
    pub(crate) lasting: bool,
    /// Whether it is a container's exit, which a rollout that looks finished can hide.
    pub(crate) crash: bool,
}

impl Trouble {
    pub(crate) fn new(cause: String, lasting: bool) -> Self {
        Self { cause: cause.replace('\n', " "), logs: Vec::new(), lasting, crash: false }
    }
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.cause)?;
        self.logs.iter().try_for_each(|line| write!(formatter, "\n  | {line}"))
    }
}

/// The worst trouble of `live`. What the user may not read is left out.
pub(crate) async fn diagnose(api: &Api, live: &Value) -> Option<Trouble> {
    let mut found: Option<Trouble> = None;
    let (current, old) = pods(api, live).await.unwrap_or_default();
    let unsettled: Vec<_> = current.iter().filter(|pod| !is_settled(pod)).take(5).collect();
    for pod in unsettled {
        match pod_trouble(api, pod, live["kind"] == "Job").await {
            Some(trouble) if trouble.lasting => return Some(trouble),
            trouble => found = found.or(trouble),
        }
    }
    if let Some(stale) = old
        .iter()
        .find(|pod| !is_settled(pod))
        .filter(|_| live["kind"] == "StatefulSet" && current.is_empty())
    {
        let name = text(&stale["metadata"]["name"]);
        let cause = format!(
            "pod {name} of an older revision is not ready, and a StatefulSet replaces only ready pods: delete it"
        );
        return Some(Trouble::new(cause, false));
    }
    match found {
        None if super::assess(live, live) != Readiness::Ready => warning(api, live, current.is_empty()).await,
        found => found,
    }
}

/// Whether a pod has done its work, or serves and has not just been restarted.
fn is_settled(pod: &Value) -> bool {
    let just_crashed = |container: &Value| {
        let crash = text(&container["lastState"]["terminated"]["finishedAt"]).parse::<jiff::Timestamp>();
        crash.is_ok_and(|crash| jiff::Timestamp::now().duration_since(crash).as_secs().abs() < 5)
    };
    super::workloads::pod(pod) == Readiness::Ready
        && !items(&pod["status"]["containerStatuses"]).iter().any(just_crashed)
}

/// The pods of the current revision, newest first, and those of older ones.
async fn pods(api: &Api, live: &Value) -> Option<(Vec<Value>, Vec<Value>)> {
    let (kind, metadata) = (text(&live["kind"]), &live["metadata"]);
    if kind == "Pod" {
        return Some((vec![live.clone()], Vec::new()));
    }
    if !matches!(kind, "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job")
        || (kind != "Job" && !is_observed(live))
    {
        return None;
    }
    let labels = live["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.map(|(name, value)| format!("{name}={}", text(value))).collect::<Vec<_>>().join(",");
    let selection = Selection { labels, ..Selection::within(text(&metadata["namespace"])) };
    let owned_by = |object: &Value, uid: &Value| {
        items(&object["metadata"]["ownerReferences"]).iter().any(|owner| owner["uid"] == *uid)
    };
    let mut parent = metadata["uid"].clone();
    if kind == "Deployment" {
        let revision =
            |object: &Value| object["metadata"]["annotations"]["deployment.kubernetes.io/revision"].clone();
        let sets = api
            .list(
                &Resource::builtin("apps/v1", "ReplicaSet"),
                &Selection { metadata_only: true, ..selection.clone() },
            )
            .await
            .ok()?;
        parent = sets.iter().find(|set| owned_by(set, &parent) && revision(set) == revision(live))?["metadata"]["uid"].clone();
    }
    let mut pods = api.list(&Resource::builtin("v1", "Pod"), &selection).await.ok()?;
    pods.retain(|pod| owned_by(pod, &parent) && !is_terminating(pod));
    pods.sort_by(|one, other| {
        text(&other["metadata"]["creationTimestamp"]).cmp(text(&one["metadata"]["creationTimestamp"]))
    });
    Some(pods.into_iter().partition(|pod| {
        let labels = &pod["metadata"]["labels"];
        match kind {
            "StatefulSet" => labels["controller-revision-hash"] == live["status"]["updateRevision"],
            "DaemonSet" => {
                labels["pod-template-generation"]
                    == metadata["annotations"]["deprecated.daemonset.template.generation"]
            }
            _ => true,
        }
    }))
}

/// A Job's failures count toward its own limit, so they are shown but left to it.
async fn pod_trouble(api: &Api, pod: &Value, in_job: bool) -> Option<Trouble> {
    let (name, status) = (text(&pod["metadata"]["name"]), &pod["status"]);
    let is_unschedulable =
        |condition: &&Value| condition["type"] == "PodScheduled" && condition["status"] == "False";
    if let Some(condition) = items(&status["conditions"]).iter().find(is_unschedulable) {
        return Some(Trouble::new(
            format!("pod {name} cannot be scheduled: {}", text(&condition["message"])),
            false,
        ));
    }
    let unfinished =
        items(&status["initContainerStatuses"]).iter().filter(|container| container["ready"] != true);
    let containers: Vec<_> = unfinished.chain(items(&status["containerStatuses"])).collect();
    for container in containers {
        let (about, state) =
            (format!("pod {name}, container {}", text(&container["name"])), &container["state"]);
        let waiting = text(&state["waiting"]["reason"]);
        if CANNOT_START.contains(&waiting) {
            let image = if waiting.contains("Image") {
                format!(" (image {})", text(&container["image"]))
            } else {
                String::new()
            };
            return Some(Trouble::new(
                format!("{about}: {waiting}{image}: {}", text(&state["waiting"]["message"])),
                true,
            ));
        }
        let previous = !state["terminated"].is_object();
        let exit = if previous { &container["lastState"]["terminated"] } else { &state["terminated"] };
        let meant_to_end = pod["spec"]["restartPolicy"] != "Always" || status["phase"] == "Pending";
        if exit.is_object() && !(exit["exitCode"] == 0 && meant_to_end) {
            let message =
                exit["message"].as_str().map(|message| format!(": {}", message.trim())).unwrap_or_default();
            let looping = if container["restartCount"].as_i64() > Some(0) { "in a crash loop, " } else { "" };
            let cause = format!(
                "{about}: {looping}exit code {} ({}){message}",
                exit["exitCode"],
                text(&exit["reason"])
            );
            let logs = last_lines(api, pod, text(&container["name"]), previous).await;
            // One that is running again may be a slow starter that crashed once.
            return Some(Trouble {
                logs,
                crash: true,
                ..Trouble::new(cause, !in_job && !state["running"].is_object())
            });
        }
    }
    let mounting =
        items(&status["containerStatuses"]).iter().all(|container| container["state"]["waiting"].is_object());
    let warning = warning(api, pod, mounting).await?;
    Some(Trouble::new(format!("pod {name}: {}", warning.cause), warning.lasting))
}

async fn last_lines(api: &Api, pod: &Value, container: &str, previous: bool) -> Vec<String> {
    let path = Resource::builtin("v1", "Pod").path(&Key::of("", pod));
    for previous in [previous, !previous] {
        let url = format!(
            "{path}/log?container={container}&previous={previous}&tailLines={LOG_LINES}&limitBytes=65536"
        );
        let fetch = crate::kube::with_deadline(tokio::time::Instant::now(), api.fetch(&url, "*/*"));
        let logs = fetch.await.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default();
        // The kubelet answers so, with status 200, for a container that it has already removed.
        if !logs.is_empty() && !logs.starts_with("unable to retrieve container logs") {
            return logs.lines().map(str::to_owned).collect();
        }
    }
    Vec::new()
}

/// The newest warning about `object`. Events outlive their cause, so it lasts only if it `may_hold`.
async fn warning(api: &Api, object: &Value, may_hold: bool) -> Option<Trouble> {
    let metadata = &object["metadata"];
    let fields = format!("involvedObject.uid={},type=Warning", text(&metadata["uid"]));
    let selection = Selection { fields, ..Selection::within(metadata["namespace"].as_str()?) };
    let events = api.list(&Resource::builtin("v1", "Event"), &selection).await.ok()?;
    // Without cluster DNS the kubelet warns about every pod.
    let telling = events.iter().filter(|event| event["reason"] != "MissingClusterDNS");
    let event =
        telling.max_by_key(|event| event["lastTimestamp"].as_str().or(event["eventTime"].as_str()))?;
    let (reason, message) = (text(&event["reason"]), text(&event["message"]));
    let definite =
        reason != "FailedMount" || message.contains("not found") || message.contains("non-existent");
    Some(Trouble::new(
        format!("{reason}: {message}"),
        may_hold && definite && LASTING_EVENTS.contains(&reason),
    ))
}
