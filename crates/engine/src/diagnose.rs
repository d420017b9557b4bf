//! Why an object is not coming up: the pods of its current revision, their logs, and events.

use lodestate_model::{
    Key,
    json::{items, text},
};
use serde_json::Value;

use crate::{
    kinds::{
        Readiness, assess,
        pods::{is_owned_by, selector},
        readiness::{conditions::is_observed, workloads},
    },
    kube::{Api, Resource, Selection},
    log_mask::{Gap, LogMask},
    object::is_terminating,
    reporter::Reporter,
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
const TERMINAL_EVENTS: &[&str] = &["FailedCreate", "FailedMount"];

/// A cause of not being ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Diagnosis {
    /// One line.
    pub(crate) cause: String,
    /// What stays the same while the cause flickers, or moves from pod to pod.
    pub(crate) repeat_key: String,
    /// The container's last log lines.
    pub(crate) logs: Vec<String>,
    /// Whether it is about pulling an image, which no other object of the instance can be
    /// holding up.
    pub(crate) image: bool,
    /// Whether it should fail the instance if it goes on. An unschedulable pod may yet get a node.
    pub(crate) terminal: bool,
    /// Whether it is a container's exit, which a rollout that looks finished can hide.
    pub(crate) crash: bool,
}

impl Diagnosis {
    pub(crate) fn new(cause: String, terminal: bool) -> Self {
        Self {
            cause: cause.replace('\n', " "),
            repeat_key: cause,
            logs: Vec::new(),
            terminal,
            crash: false,
            image: false,
        }
    }

    fn repeating_as(self, repeat_key: impl Into<String>) -> Self {
        Self {
            repeat_key: repeat_key.into(),
            ..self
        }
    }
}

impl std::fmt::Display for Diagnosis {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.cause)?;
        self.logs
            .iter()
            .try_for_each(|line| write!(formatter, "\n  | {line}"))
    }
}

/// Whom a container's last lines are shown to.
#[derive(Clone, Copy)]
pub(crate) struct Audience<'a> {
    pub(crate) reporter: &'a Reporter,
    /// Why some of the project's secrets are not known, if so.
    pub(crate) gap: Option<&'a Gap>,
}

/// The worst that is wrong with `live`. What the user may not read is left out.
pub(crate) async fn diagnose(api: &Api, live: &Value, audience: Audience<'_>) -> Option<Diagnosis> {
    let mut found: Option<Diagnosis> = None;
    let Pods {
        current,
        old,
        newest,
    } = pods(api, live).await.unwrap_or_default();
    let unready: Vec<_> = current.iter().filter(|pod| !is_stable(pod)).collect();
    // One failed attempt is left to a Job's own limit. Nothing but failed attempts is a crash loop.
    let restarts = |pod: &Value| {
        items(&pod["status"]["containerStatuses"])
            .iter()
            .any(|it| it["restartCount"] != 0)
    };
    let may_crash = live["kind"] == "Job"
        && (unready.len() < current.len()
            || live["status"]["failed"].as_i64() < Some(2) && !current.iter().any(restarts));
    for pod in unready.iter().take(5) {
        match diagnose_pod(api, pod, may_crash, audience).await {
            Some(diagnosis) if diagnosis.terminal => return Some(diagnosis),
            diagnosis => found = found.or(diagnosis),
        }
    }
    if let Some(stale) = old
        .iter()
        .find(|pod| !is_stable(pod))
        .filter(|_| live["kind"] == "StatefulSet" && current.is_empty())
    {
        let name = text(&stale["metadata"]["name"]);
        let cause = format!(
            "pod {name} of an older revision is not ready, and a StatefulSet replaces only ready pods: the next apply deletes it"
        );
        return Some(Diagnosis::new(cause, false));
    }
    if unready.is_empty() && assess(live, live) != Readiness::Ready {
        // A failure to create pods is over once one has been created.
        return warning(api, live, &newest, true).await;
    }
    found
}

/// Whether a pod has done its work, or serves and has not just been restarted.
fn is_stable(pod: &Value) -> bool {
    let just_crashed = |container: &Value| {
        let crash =
            text(&container["lastState"]["terminated"]["finishedAt"]).parse::<jiff::Timestamp>();
        crash.is_ok_and(|crash| jiff::Timestamp::now().duration_since(crash).as_secs().abs() < 5)
    };
    workloads::pod(pod) == Readiness::Ready
        && !items(&pod["status"]["containerStatuses"])
            .iter()
            .any(just_crashed)
}

#[derive(Default)]
struct Pods {
    /// Those of the current revision, newest first.
    current: Vec<Value>,
    old: Vec<Value>,
    /// When the last one was created, even if it is on its way out.
    newest: String,
}

async fn pods(api: &Api, live: &Value) -> Option<Pods> {
    let kind = text(&live["kind"]);
    let metadata = &live["metadata"];
    if kind == "Pod" {
        return Some(Pods {
            current: vec![live.clone()],
            ..Pods::default()
        });
    }
    if !matches!(
        kind,
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job"
    ) || (kind != "Job" && !is_observed(live))
    {
        return None;
    }
    let selection = Selection {
        labels: selector(live),
        ..Selection::within(text(&metadata["namespace"]))
    };
    let mut parent = metadata["uid"].clone();
    if kind == "Deployment" {
        let revision = |object: &Value| {
            object["metadata"]["annotations"]["deployment.kubernetes.io/revision"].clone()
        };
        let sets = api
            .list(
                &Resource::builtin("apps/v1", "ReplicaSet"),
                &Selection {
                    metadata_only: true,
                    ..selection.clone()
                },
            )
            .await
            .ok()?;
        parent = sets
            .iter()
            .find(|set| is_owned_by(set, &parent) && revision(set) == revision(live))?["metadata"]
            ["uid"]
            .clone();
    }
    let mut pods = api
        .list(&Resource::builtin("v1", "Pod"), &selection)
        .await
        .ok()?;
    pods.retain(|pod| is_owned_by(pod, &parent));
    pods.sort_by(|one, other| {
        text(&other["metadata"]["creationTimestamp"])
            .cmp(text(&one["metadata"]["creationTimestamp"]))
    });
    let newest = pods
        .first()
        .map_or("", |pod| text(&pod["metadata"]["creationTimestamp"]))
        .to_owned();
    let (current, old) = pods
        .into_iter()
        .filter(|pod| speaks_for(kind, pod))
        .partition(|pod| {
            let labels = &pod["metadata"]["labels"];
            match kind {
                "StatefulSet" => {
                    labels["controller-revision-hash"] == live["status"]["updateRevision"]
                }
                "DaemonSet" => {
                    labels["pod-template-generation"]
                        == metadata["annotations"]["deprecated.daemonset.template.generation"]
                }
                _ => true,
            }
        });
    Some(Pods {
        current,
        old,
        newest,
    })
}

/// A pod that was evicted, or whose node shut down, is replaced but stays listed, often for weeks.
fn speaks_for(kind: &str, pod: &Value) -> bool {
    !is_terminating(pod) && (kind == "Job" || pod["status"]["phase"] != "Failed")
}

/// If the pod `may_crash`, its exits are shown and do not count as terminal.
async fn diagnose_pod(
    api: &Api,
    pod: &Value,
    may_crash: bool,
    audience: Audience<'_>,
) -> Option<Diagnosis> {
    let name = text(&pod["metadata"]["name"]);
    let status = &pod["status"];
    let is_unschedulable =
        |condition: &&Value| condition["type"] == "PodScheduled" && condition["status"] == "False";
    if let Some(condition) = items(&status["conditions"]).iter().find(is_unschedulable) {
        return Some(
            Diagnosis::new(
                format!(
                    "pod {name} cannot be scheduled: {}",
                    text(&condition["message"])
                ),
                false,
            )
            .repeating_as("scheduling"),
        );
    }
    let unfinished = items(&status["initContainerStatuses"])
        .iter()
        .filter(|container| container["ready"] != true);
    let containers: Vec<_> = unfinished
        .chain(items(&status["containerStatuses"]))
        .collect();
    for container in containers {
        let about = format!("pod {name}, container {}", text(&container["name"]));
        let state = &container["state"];
        let waiting = text(&state["waiting"]["reason"]);
        if CANNOT_START.contains(&waiting) {
            let image = if waiting.contains("Image") {
                format!(" (image {})", text(&container["image"]))
            } else {
                String::new()
            };
            let cause = format!(
                "{about}: {waiting}{image}: {}",
                text(&state["waiting"]["message"])
            );
            let diagnosis = Diagnosis::new(cause, true).repeating_as(if image.is_empty() {
                waiting
            } else {
                &image
            });
            return Some(Diagnosis {
                image: !image.is_empty(),
                ..diagnosis
            });
        }
        let previous = !state["terminated"].is_object();
        let exit = if previous {
            &container["lastState"]["terminated"]
        } else {
            &state["terminated"]
        };
        let meant_to_end = pod["spec"]["restartPolicy"] != "Always" || status["phase"] == "Pending";
        if exit.is_object() && !(exit["exitCode"] == 0 && meant_to_end) {
            let lines = last_lines(api, pod, text(&container["name"]), previous).await;
            let (message, logs) =
                masked(api, pod, text(&exit["message"]).trim(), &lines, audience).await;
            let message = if message.is_empty() {
                message
            } else {
                format!(": {message}")
            };
            let looping = if container["restartCount"].as_i64() > Some(0) {
                "in a crash loop, "
            } else {
                ""
            };
            let cause = format!(
                "{about}: {looping}exit code {} ({}){message}",
                exit["exitCode"],
                text(&exit["reason"])
            );
            // One that is running again may be a slow starter that crashed once.
            return Some(Diagnosis {
                logs,
                crash: true,
                repeat_key: format!("{} exits with {}", container["name"], exit["exitCode"]),
                ..Diagnosis::new(cause, !may_crash && !state["running"].is_object())
            });
        }
    }
    let mounting = items(&status["containerStatuses"])
        .iter()
        .all(|container| container["state"]["waiting"].is_object());
    let warning = warning(api, pod, "", mounting).await?;
    Some(Diagnosis {
        cause: format!("pod {name}: {}", warning.cause),
        ..warning
    })
}

/// A container's termination `message` and its `log`, as they may be shown. What cannot
/// be masked is left out.
async fn masked(
    api: &Api,
    pod: &Value,
    message: &str,
    log: &str,
    audience: Audience<'_>,
) -> (String, Vec<String>) {
    let Audience { reporter, gap } = audience;
    let mask = LogMask::default();
    let mut warning = None;
    let has_output = !message.is_empty() || !log.is_empty();
    if has_output && !reporter.show_secrets {
        let of_pod = mask.learn(api, pod, reporter).await.err();
        for gap in gap.into_iter().chain(&of_pod) {
            if !gap.is_tolerable(reporter) {
                return (
                    String::new(),
                    vec![reporter.error(gap.refusal()).to_string()],
                );
            }
            warning = Some(format!("(secrets may show in these lines: {})", gap.cause));
        }
    }
    let log = mask.text(log);
    let lines = warning.into_iter().chain(log.lines().map(str::to_owned));
    (mask.text(message), lines.collect())
}

async fn last_lines(api: &Api, pod: &Value, container: &str, previous: bool) -> String {
    let path = Resource::builtin("v1", "Pod").path(&Key::of("", pod));
    for previous in [previous, !previous] {
        let url = format!(
            "{path}/log?container={container}&previous={previous}&tailLines={LOG_LINES}&limitBytes=65536"
        );
        let fetch = crate::kube::with_deadline(tokio::time::Instant::now(), api.fetch(&url, "*/*"));
        let logs = fetch
            .await
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .unwrap_or_default();
        // The kubelet answers so, with status 200, for a container that it has already removed.
        if !logs.is_empty() && !logs.starts_with("unable to retrieve container logs") {
            return logs;
        }
    }
    String::new()
}

/// The newest warning about `object`, unless it is from before `since`. Events outlive
/// their cause, so it is terminal only if it `may_hold`.
async fn warning(api: &Api, object: &Value, since: &str, may_hold: bool) -> Option<Diagnosis> {
    let metadata = &object["metadata"];
    let fields = format!("involvedObject.uid={}", text(&metadata["uid"]));
    let selection = Selection {
        fields,
        ..Selection::within(metadata["namespace"].as_str()?)
    };
    let events = api
        .list(&Resource::builtin("v1", "Event"), &selection)
        .await
        .ok()?;
    let time = |event: &Value| {
        event["lastTimestamp"]
            .as_str()
            .unwrap_or(text(&event["eventTime"]))
            .to_owned()
    };
    let event = current_warnings(&events)
        .max_by_key(|event| time(event))
        .filter(|event| time(event).as_str() >= since)?;
    let reason = text(&event["reason"]);
    let message = text(&event["message"]);
    let definite = reason != "FailedMount"
        || message.contains("not found")
        || message.contains("non-existent");
    Some(
        Diagnosis::new(
            format!("{reason}: {message}"),
            may_hold && definite && TERMINAL_EVENTS.contains(&reason),
        )
        .repeating_as(reason),
    )
}

/// The warnings among an object's events that may still be true of it.
fn current_warnings(events: &[Value]) -> impl Iterator<Item = &Value> {
    // The kubelet turns to a pod's images only once all its volumes are mounted.
    let mounted = events
        .iter()
        .any(|event| matches!(text(&event["reason"]), "Pulling" | "Pulled"));
    events
        .iter()
        .filter(move |event| match text(&event["reason"]) {
            // Without cluster DNS the kubelet warns about every pod.
            "MissingClusterDNS" => false,
            "FailedMount" if mounted => false,
            _ => event["type"] == "Warning",
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_evicted_pod_says_nothing_about_its_deployment() {
        let evicted = json!({"status": {"phase": "Failed", "reason": "Evicted"}});
        assert!(!speaks_for("Deployment", &evicted) && speaks_for("Job", &evicted));
        assert!(speaks_for(
            "Deployment",
            &json!({"status": {"phase": "Running"}})
        ));
    }

    #[test]
    fn a_failed_mount_is_over_once_an_image_is_pulled() {
        let events = [
            ("Normal", "Scheduled"),
            ("Warning", "FailedMount"),
            ("Normal", "Pulling"),
        ]
        .map(|(sort, reason)| json!({"type": sort, "reason": reason}));
        assert_eq!(
            current_warnings(&events[..2]).collect::<Vec<_>>(),
            [&events[1]]
        );
        assert_eq!(current_warnings(&events).count(), 0);
    }
}
