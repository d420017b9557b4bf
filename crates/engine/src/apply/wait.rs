//! Waiting for objects to become ready or to go, and saying why they do not.

use std::{collections::HashSet, sync::Arc, time::Duration};

use lodestate_model::{Key, Mode};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::Applying;
pub(super) use super::progress::Progress;
use crate::{
    Error, Result,
    evaluate::Wanted,
    kinds::{self, items, text},
    kube::{Cluster, Follow, Resource},
    ready::{Readiness, Trouble, assess, diagnose},
    run::Run,
};

/// Readiness is watched. The causes behind it are in other objects, which are read this often.
const DIAGNOSE_EVERY: Duration = Duration::from_secs(2);
/// How long a finished rollout must hold. A container with no probe counts as ready until it crashes, and
/// kube-proxy takes up to a second to send traffic to a new pod.
const HOLD: Duration = Duration::from_millis(1500);

/// A failing probe or a full node is part of many a good rollout, so it is told only if it stays this long.
const PASSING: Duration = Duration::from_secs(3);

/// What has been wrong with one object over time.
#[derive(Default)]
struct History {
    /// The trouble at the last look, and since when there has been one of its sort.
    latest: Option<(Trouble, Instant)>,
    /// Since when it has been failing. A crash loop's clock runs on while the container is briefly up.
    failing_since: Option<Instant>,
    told: HashSet<String>,
}

impl History {
    /// What has crashed before must stay up for longer to be believed.
    fn hold(&self) -> Duration {
        if self.latest.as_ref().is_some_and(|(trouble, _)| trouble.crash) { HOLD * 3 } else { HOLD }
    }

    /// Takes in what a look has found, and tells what is news. Fails once a trouble has lasted too long.
    fn add(&mut self, trouble: Option<Trouble>, object: &str, progress: &Progress) -> Result<()> {
        progress.caused_by(object, trouble.clone());
        let (earlier, failing_since) = (self.latest.take(), self.failing_since.take());
        let Some(trouble) = trouble else { return Ok(()) };
        let same = earlier.filter(|(earlier, _)| earlier.gist == trouble.gist);
        let since = same.map_or_else(Instant::now, |(_, since)| since);
        if trouble.lasting || trouble.crash {
            self.failing_since = failing_since.or(Some(Instant::now()));
        }
        if trouble.lasting && self.failing_since.is_some_and(|since| since.elapsed() >= progress.fail_after) {
            return Err(Error::new(format!("{object}: {trouble}")));
        }
        if (self.failing_since.is_some() || since.elapsed() >= PASSING)
            && self.told.insert(trouble.gist.clone())
        {
            progress.tell(format!("{object}: {trouble}"));
        }
        self.latest = Some((trouble, since));
        Ok(())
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
    let (mut diagnose_at, mut holding) = (Instant::now() + DIAGNOSE_EVERY / 2, false);
    let mut history = History::default();
    loop {
        let verdict = assess(&follow.object, wanted.body());
        match &verdict {
            Readiness::Ready if !runs_pods => break,
            Readiness::Ready if !holding => {
                progress.done(&object);
                (holding, diagnose_at) = (true, Instant::now() + history.hold());
            }
            Readiness::Ready => {}
            Readiness::Failed(reason) => {
                forget_run(run, wanted);
                // A Job that restarts its container deletes the pod when it gives up.
                let seen = history.latest.map(|(trouble, _)| trouble).filter(|trouble| trouble.crash);
                let found = diagnose(&cluster.api, &follow.object).await;
                let cause = found.or(seen).map(|trouble| format!("\n{trouble}"));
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
                holding = false;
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
        let mut trouble = match (diagnose(&cluster.api, &follow.object).await, verdict) {
            (trouble, Readiness::Ready) if !trouble.as_ref().is_some_and(|trouble| trouble.crash) => break,
            // Pods know more than their workload does, but an event knows less than a condition.
            (Some(trouble), _) if trouble.lasting || key.group == "apps" => Some(trouble),
            (_, Readiness::Stuck(reason)) => Some(Trouble::new(reason, true)),
            (trouble, _) => trouble,
        };
        if let Some(trouble) =
            trouble.as_mut().filter(|trouble| !trouble.crash && !trouble.gist.contains("image"))
        {
            trouble.lasting &= !progress.is_issuing(&object);
        }
        diagnose_at = Instant::now() + DIAGNOSE_EVERY;
        history.add(trouble, &object, progress).inspect_err(|_| forget_run(run, wanted))?;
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
    if kinds::is_job(wanted.key())
        && let Ok(state) = run.state()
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
    let mut follow = Follow::start(cluster, resource, key, ours, leaving.into()).await;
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
