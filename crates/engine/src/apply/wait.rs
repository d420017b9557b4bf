//! Waiting for objects to become ready or to go, and saying why they do not.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use lodestate_model::{Key, Mode, project::Settings};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Applying;
use crate::{
    Error, Event, Result,
    evaluate::Wanted,
    kinds::{self, items, text},
    kube::{Cluster, Follow, Resource, with_deadline},
    ready::{Readiness, Trouble, assess, diagnose},
    run::Run,
};

const DEFAULT_FAIL_AFTER: Duration = Duration::from_secs(45);
/// Readiness is watched. The causes behind it are in other objects, which are read this often.
const DIAGNOSE_EVERY: Duration = Duration::from_secs(2);
/// How long a finished rollout must hold. A container with no probe counts as ready until it crashes, and
/// kube-proxy takes up to a second to send traffic to a new pod.
const HOLD: Duration = Duration::from_millis(1500);

/// The deadline of one instance, and what it is waiting for.
pub(super) struct Progress {
    run: Arc<Run>,
    instance: String,
    timeout: Duration,
    deadline: Instant,
    pub(super) fail_after: Duration,
    started: AtomicBool,
    /// For each object, why it is waited for and, if known, the cause.
    reasons: Mutex<BTreeMap<String, (String, Option<Trouble>)>>,
}

impl Progress {
    pub(super) fn new(run: &Arc<Run>, instance: &str, settings: Option<&Settings>) -> Self {
        let timeout = settings.and_then(|settings| settings.timeout).unwrap_or_else(|| run.timeout());
        Self {
            run: run.clone(),
            instance: instance.to_owned(),
            timeout,
            deadline: Instant::now() + timeout.min(Duration::from_secs(365 * 24 * 3600)),
            fail_after: settings.and_then(|settings| settings.fail_after).unwrap_or(DEFAULT_FAIL_AFTER),
            started: AtomicBool::new(false),
            reasons: Mutex::default(),
        }
    }

    /// Runs `work` until the deadline. A timeout says what was still being waited for, and why.
    pub(super) async fn within_deadline<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout_at(self.deadline, with_deadline(self.deadline, work)).await.unwrap_or_else(|_| {
            let describe = |(reason, trouble): &(String, Option<Trouble>)| match trouble {
                Some(trouble) => format!("{reason}\n{trouble}"),
                None => reason.clone(),
            };
            let reasons: Vec<_> = self.reasons.lock().values().map(describe).collect();
            let reasons = if reasons.is_empty() {
                "the cluster had not answered yet".to_owned()
            } else {
                reasons.join("\n")
            };
            let timeout = jiff::SignedDuration::try_from(self.timeout).unwrap_or_default();
            Err(Error::new(format!("timed out after {timeout:#}: {reasons}")))
        })
    }

    pub(super) fn start(&self) {
        if !self.started.swap(true, Ordering::Relaxed) {
            self.run.emit(Event::Started { instance: self.instance.clone() });
        }
    }

    pub(super) fn waiting(&self, object: &str, reason: String) {
        self.start();
        let mut reasons = self.reasons.lock();
        let known = &mut reasons.entry(object.to_owned()).or_default().0;
        if *known != reason {
            known.clone_from(&reason);
            self.run.emit(Event::Waiting { instance: self.instance.clone(), reason });
        }
    }

    /// Notes the cause. One that flickers, as a crash loop does, is told once.
    fn trouble(&self, object: &str, trouble: &Trouble, told: &mut Vec<String>) {
        self.reasons.lock().entry(object.to_owned()).or_default().1 = Some(trouble.clone());
        if !told.contains(&trouble.cause) {
            told.push(trouble.cause.clone());
            self.run.emit(Event::Trouble {
                instance: self.instance.clone(),
                cause: format!("{object}: {trouble}"),
            });
        }
    }

    fn done(&self, object: &str) {
        self.reasons.lock().remove(object);
    }

    /// Listeners and routes are rejected for as long as their certificate is being issued.
    fn is_issuing(&self, other_than: &str) -> bool {
        self.reasons.lock().keys().any(|object| object.starts_with("Certificate ") && object != other_than)
    }
}

pub(super) async fn until_ready(applying: &Applying, progress: &Progress, wanted: &Wanted) -> Result<()> {
    let (run, key) = (&applying.run, wanted.key());
    let (cluster, object) = (run.cluster(&wanted.object.target)?, key.to_string());
    let deleted = || Error::new(format!("{key} was deleted before it was ready"));
    let resource = cluster.discovery().nearest(key, wanted.object.api_version())?.ok_or_else(deleted)?;
    let live = cluster.live(&resource, key).await?.ok_or_else(deleted)?;
    let mut follow = Follow::start(&cluster, &resource, key, wanted.object.mode == Mode::Own, live).await;
    let runs_pods = key.group == "apps" && follow.object["spec"]["replicas"] != 0;
    let (mut diagnose_at, mut told) = (Instant::now() + DIAGNOSE_EVERY / 2, Vec::new());
    let (mut ready_since, mut troubled_since) = (None, None);
    loop {
        let verdict = assess(&follow.object, wanted.body());
        match &verdict {
            Readiness::Ready if !runs_pods => break,
            Readiness::Ready if ready_since.is_none() => {
                (ready_since, diagnose_at) = (Some(Instant::now()), Instant::now() + HOLD)
            }
            Readiness::Ready => {}
            Readiness::Failed(reason) => {
                forget_run(run, wanted);
                let cause =
                    diagnose(&cluster.api, &follow.object).await.map(|trouble| format!("\n{trouble}"));
                return Err(Error::new(format!("{key}: {reason}{}", cause.unwrap_or_default())));
            }
            // A Job with no time to live can finish and go between two looks.
            _ if follow.gone
                && follow.object["spec"]["ttlSecondsAfterFinished"] == 0
                && !kinds::is_terminating(&follow.object) =>
            {
                break;
            }
            _ if follow.gone => return Err(deleted()),
            Readiness::Waiting(reason) | Readiness::Stuck(reason) => {
                ready_since = None;
                progress.waiting(&object, format!("{key}: {reason}"));
            }
        }
        tokio::select! {
            changed = follow.changed() => {
                changed.map_err(|error| Error::from(error).about(key))?;
                continue;
            }
            () = sleep_until(diagnose_at) => {}
        }
        let trouble = match (diagnose(&cluster.api, &follow.object).await, verdict) {
            (trouble, Readiness::Ready) if !trouble.as_ref().is_some_and(|trouble| trouble.crash) => break,
            (Some(trouble), _) if trouble.lasting => Some(trouble),
            (None, Readiness::Stuck(reason)) => Some(Trouble::new(reason, !progress.is_issuing(&object))),
            (trouble, _) => trouble,
        };
        diagnose_at = Instant::now() + DIAGNOSE_EVERY;
        let Some(trouble) = trouble.inspect(|trouble| progress.trouble(&object, trouble, &mut told)) else {
            troubled_since = None;
            continue;
        };
        // A crash loop's clock runs on while the container is briefly up.
        troubled_since =
            (trouble.lasting || trouble.crash).then(|| troubled_since.unwrap_or_else(Instant::now));
        if trouble.lasting && troubled_since.is_some_and(|since| since.elapsed() >= progress.fail_after) {
            return Err(Error::new(format!("{key}: {trouble}")));
        }
    }
    progress.done(&object);
    // A watch drops the managed fields, which later decisions about the object need.
    if follow.object["metadata"]["managedFields"].is_null() && !follow.gone {
        let live = cluster.api.get(&resource, key).await.map_err(|error| Error::from(error).about(key))?;
        run.saw(key, live.as_ref());
    }
    Ok(())
}

/// A Job that failed runs again on the next apply, even if it has vanished by then.
fn forget_run(run: &Run, wanted: &Wanted) {
    if let Ok(state) = run.state()
        && let Some(entry) = state.inventory.lock().entries.get_mut(&wanted.slot)
    {
        entry.done = None;
    }
}

/// Waits until the object `leaving`, which has been deleted, is gone.
pub(super) async fn until_gone(
    cluster: &Arc<Cluster>,
    resource: &Resource,
    key: &Key,
    ours: bool,
    leaving: Value,
    progress: &Progress,
) -> Result<()> {
    let mut follow = Follow::start(cluster, resource, key, ours, leaving).await;
    while !follow.gone {
        let finalizers: Vec<_> = items(&follow.object["metadata"]["finalizers"]).iter().map(text).collect();
        // A namespace says in its conditions which finalizers hold its content.
        let holding = items(&follow.object["status"]["conditions"]).iter().find(|condition| {
            condition["type"] == "NamespaceFinalizersRemaining" && condition["status"] == "True"
        });
        let reason = match (finalizers.as_slice(), holding) {
            ([], Some(condition)) => text(&condition["message"]).to_owned(),
            ([], None) => "it is being deleted".to_owned(),
            (finalizers, _) => format!("its deletion is held by the finalizer {}", finalizers.join(" and ")),
        };
        progress.waiting(&key.to_string(), format!("{key}: {reason}"));
        follow.changed().await?;
    }
    progress.done(&key.to_string());
    Ok(())
}
