//! Waiting for objects to become ready or to go, and saying why they do not.

use std::{collections::HashSet, sync::Arc, time::Duration};

use lodestate_model::{
    Key, Mode, Object, Target,
    json::{items, text},
};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::progress::Progress;
use crate::{
    code::Code,
    diagnose::{Diagnosis, diagnose},
    error::{Error, Result},
    evaluate::Wanted,
    kinds::{self, Readiness, ReadyBy, readiness::workloads},
    kube::{Cluster, Follow, Resource},
    object::is_terminating,
    targets::Targets,
};

/// Readiness is watched. The causes behind it are in other objects, which are read this often.
const DIAGNOSE_EVERY: Duration = Duration::from_secs(2);
/// How long a finished rollout must hold, where its readiness does not say that it serves. A
/// container with no probe counts as ready until it crashes, and kube-proxy takes up to a
/// second to send traffic to a new pod.
pub(super) const HOLD: Duration = Duration::from_millis(1500);

/// A failing probe or a full node is part of many a good rollout, so it is told only if
/// it stays this long.
const TRANSIENT: Duration = Duration::from_secs(3);

/// What has been wrong with one object over time.
#[derive(Default)]
struct History {
    /// The diagnosis at the last look, and since when there has been one of its sort.
    latest: Option<(Diagnosis, Instant)>,
    /// Since when it has been failing. A crash loop's clock runs on while the container
    /// is briefly up.
    failing_since: Option<Instant>,
    told: HashSet<String>,
    /// Whether it is a hook, whose retries are its way of waiting for something else.
    is_hook: bool,
}

impl History {
    /// Whether a container had crashed at the last look.
    fn has_crashed(&self) -> bool {
        self.latest
            .as_ref()
            .is_some_and(|(diagnosis, _)| diagnosis.crash)
    }

    /// Takes in what a look has found, and tells what is news. Fails once a cause has
    /// lasted too long.
    fn add(
        &mut self,
        diagnosis: Option<Diagnosis>,
        object: &Key,
        progress: &Progress,
    ) -> Result<()> {
        progress.caused_by(object, diagnosis.clone());
        let earlier = self.latest.take();
        let failing_since = self.failing_since.take();
        let Some(diagnosis) = diagnosis else {
            return Ok(());
        };
        let same = earlier.filter(|(earlier, _)| earlier.repeat_key == diagnosis.repeat_key);
        let since = same.map_or_else(Instant::now, |(_, since)| since);
        if diagnosis.terminal || diagnosis.crash {
            self.failing_since = failing_since.or(Some(Instant::now()));
        }
        if diagnosis.terminal
            && !(self.is_hook && diagnosis.crash)
            && self
                .failing_since
                .is_some_and(|since| since.elapsed() >= progress.fail_after)
        {
            return Err(Error::of(Code::NotReady, format!("{object}: {diagnosis}")));
        }
        if (self.failing_since.is_some() || since.elapsed() >= TRANSIENT)
            && self.told.insert(diagnosis.repeat_key.clone())
        {
            progress.tell(format!("{object}: {diagnosis}"));
        }
        self.latest = Some((diagnosis, since));
        Ok(())
    }
}

/// Waits until the object is ready and, if it is a workload, has stayed so for long enough.
pub(super) async fn until_ready(
    targets: &Targets,
    wanted: &Wanted,
    progress: &Progress,
) -> Result<()> {
    let mut wait = Wait::start(targets, wanted, false, progress).await?;
    wait.until_ready(wanted, progress).await?;
    wait.until_held(wanted, progress).await
}

/// Waits for the object that is `live` now, as an apply would.
pub(crate) async fn until_live_is_ready(
    targets: &Targets,
    target: &Target,
    live: &Value,
    progress: &Progress,
) -> Result<()> {
    let wanted = Wanted::new(
        &progress.instance,
        Object::new(target, Mode::Read, live.clone()),
    );
    targets.clusters.saw(wanted.key(), Some(live));
    until_ready(targets, &wanted, progress).await
}

/// The wait for one object.
pub(super) struct Wait {
    cluster: Arc<Cluster>,
    resource: Resource,
    follow: Follow,
    history: History,
    /// Whether its traffic has had nowhere to go. While old pods serve, it does not matter when
    /// kube-proxy hears of the new ones.
    has_been_down: bool,
}

impl Wait {
    /// It `is_rerouted` if a Service has turned from its old pods.
    pub(super) async fn start(
        targets: &Targets,
        wanted: &Wanted,
        is_rerouted: bool,
        progress: &Progress,
    ) -> Result<Self> {
        let key = wanted.key();
        let cluster = targets.clusters.get(wanted.target())?;
        if wanted.is_awaited() {
            Box::pin(until_there(&cluster, wanted, progress)).await?;
        }
        let resource = cluster
            .discovery()
            .nearest(key, wanted.object.api_version())?;
        let resource = resource.ok_or_else(|| deleted(key))?;
        let live = cluster
            .live(&resource, key)
            .await?
            .ok_or_else(|| deleted(key))?;
        let is_ours = wanted.object.mode == Mode::Own;
        Ok(Self {
            follow: Follow::start(&cluster, &resource, key, is_ours, live).await,
            cluster,
            resource,
            history: History {
                is_hook: wanted.object.hook.is_some(),
                ..History::default()
            },
            has_been_down: is_rerouted,
        })
    }

    pub(super) fn runs_pods(&self, key: &Key) -> bool {
        runs_pods(key, &self.follow.object)
    }

    /// Waits until it is ready, and none of its containers has just crashed.
    pub(super) async fn until_ready(&mut self, wanted: &Wanted, progress: &Progress) -> Result<()> {
        self.until_ready_for(Duration::ZERO, wanted, progress)
            .await?;
        self.history.latest = None;
        // A watch drops the managed fields, which later decisions about the object need.
        if self.follow.object["metadata"]["managedFields"].is_null() && !self.follow.gone {
            let key = wanted.key();
            let fresh = self.cluster.fresh(&self.resource, key).await;
            fresh.map_err(|error| Error::from(error).about(key))?;
        }
        Ok(())
    }

    /// How much longer it has to stay ready, once it is.
    pub(super) fn hold(&self, key: &Key) -> Duration {
        let live = &self.follow.object;
        if !runs_pods(key, live) || (kinds::pods::are_probed(key, live) && !self.has_been_down) {
            return Duration::ZERO;
        }
        HOLD.saturating_sub(min_ready(live))
    }

    /// Goes on from [`Self::until_ready`], for the time of its [hold](Self::hold).
    pub(super) async fn until_held(mut self, wanted: &Wanted, progress: &Progress) -> Result<()> {
        match self.hold(wanted.key()) {
            Duration::ZERO => Ok(()),
            hold => self.until_ready_for(hold, wanted, progress).await,
        }
    }

    async fn until_ready_for(
        &mut self,
        hold: Duration,
        wanted: &Wanted,
        progress: &Progress,
    ) -> Result<()> {
        let Self {
            cluster,
            follow,
            history,
            has_been_down,
            ..
        } = self;
        let key = wanted.key();
        let rolls_out = kinds::of(key).ready_by == ReadyBy::Rollout;
        // Many a rollout ends after a second, and is not to be kept waiting by a look.
        let mut diagnose_at = Instant::now() + DIAGNOSE_EVERY * 3 / 4;
        let mut holding = false;
        loop {
            let verdict = wanted.assess(&follow.object);
            *has_been_down |= workloads::ready_pods(&follow.object) == 0;
            match &verdict {
                Readiness::Ready if !runs_pods(key, &follow.object) => break,
                Readiness::Ready if !holding => {
                    progress.done(Some(key));
                    holding = true;
                    // What has crashed before must stay up for longer to be believed.
                    let longer = (HOLD * 3).saturating_sub(min_ready(&follow.object));
                    diagnose_at =
                        Instant::now() + if history.has_crashed() { longer } else { hold };
                }
                Readiness::Ready => {}
                Readiness::Failed(reason) => {
                    // A Job that restarts its container deletes the pod when it gives up.
                    let seen = history
                        .latest
                        .take()
                        .map(|(diagnosis, _)| diagnosis)
                        .filter(|diagnosis| diagnosis.crash);
                    let found = diagnose(&cluster.api, &follow.object, progress.audience()).await;
                    let cause = found.or(seen).map(|diagnosis| format!("\n{diagnosis}"));
                    return Err(Error::of(
                        Code::NotReady,
                        format!("{key}: {reason}{}", cause.unwrap_or_default()),
                    ));
                }
                // A Job with no time to live can finish and go between two looks.
                _ if follow.gone
                    && follow.object["spec"]["ttlSecondsAfterFinished"] == 0
                    && !is_terminating(&follow.object) =>
                {
                    break;
                }
                _ if follow.gone => return Err(deleted(key)),
                Readiness::Waiting(reason) | Readiness::Stuck(reason) => {
                    holding = false;
                    progress.waiting(Some(key), format!("{key}: {reason}"));
                }
            }
            tokio::select! {
                changed = follow.changed() => {
                    changed.map_err(|error| Error::from(error).about(key))?;
                    continue;
                }
                () = sleep_until(diagnose_at) => {}
            }
            let mut diagnosis = match (
                diagnose(&cluster.api, &follow.object, progress.audience()).await,
                verdict,
            ) {
                (diagnosis, Readiness::Ready)
                    if !diagnosis.as_ref().is_some_and(|diagnosis| diagnosis.crash) =>
                {
                    break;
                }
                // A workload's condition only says that its pods are not ready, so what is
                // wrong with a pod comes first. Any other kind's condition says more than a
                // stray event about it.
                (Some(diagnosis), _) if diagnosis.terminal || rolls_out => Some(diagnosis),
                (_, Readiness::Stuck(reason)) => Some(Diagnosis::new(reason, true)),
                (diagnosis, _) => diagnosis,
            };
            if let Some(diagnosis) = diagnosis
                .as_mut()
                .filter(|diagnosis| !diagnosis.crash && !diagnosis.image)
            {
                diagnosis.terminal &= !progress.is_issuing(key);
            }
            diagnose_at = Instant::now() + DIAGNOSE_EVERY;
            history.add(diagnosis, key, progress)?;
        }
        progress.done(Some(key));
        Ok(())
    }
}

/// Whether it is a workload that should have pods.
fn runs_pods(key: &Key, live: &Value) -> bool {
    kinds::of(key).ready_by == ReadyBy::Rollout && live["spec"]["replicas"] != 0
}

/// How long the pods of a workload that is ready have been so already.
fn min_ready(workload: &Value) -> Duration {
    Duration::from_secs(workload["spec"]["minReadySeconds"].as_u64().unwrap_or(0))
}

fn deleted(key: &Key) -> Error {
    Error::of(
        Code::NotFound,
        format!("{key} was deleted before it was ready"),
    )
}

/// Waits until someone else has made the object.
async fn until_there(cluster: &Cluster, wanted: &Wanted, progress: &Progress) -> Result<()> {
    let key = wanted.key();
    let api_version = wanted.object.api_version();
    loop {
        cluster
            .discover(api_version, &key.kind, Duration::ZERO)
            .await?;
        if let Some(resource) = cluster.discovery().nearest(key, api_version)?
            && cluster.fresh(&resource, key).await?.is_some()
        {
            return Ok(());
        }
        progress.waiting(Some(key), format!("{key}: it does not exist yet"));
        tokio::time::sleep(DIAGNOSE_EVERY / 4).await;
    }
}

/// Waits until the object `leaving`, which has been deleted, is gone.
pub(super) async fn until_gone(
    cluster: &Arc<Cluster>,
    resource: &Resource,
    key: &Key,
    ours: bool,
    leaving: Arc<Value>,
    progress: &Progress,
) -> Result<()> {
    let mut follow = Follow::start(cluster, resource, key, ours, leaving).await;
    while !follow.gone {
        let finalizers: Vec<_> = items(&follow.object["metadata"]["finalizers"])
            .iter()
            .map(text)
            .collect();
        // A namespace says in its conditions which finalizers hold its content.
        let holding = items(&follow.object["status"]["conditions"])
            .iter()
            .find(|condition| {
                condition["type"] == "NamespaceFinalizersRemaining" && condition["status"] == "True"
            });
        let reason = match (finalizers.as_slice(), holding) {
            ([], Some(condition)) => text(&condition["message"]).to_owned(),
            ([], None) => "it is being deleted".to_owned(),
            (finalizers, _) => format!(
                "its deletion waits for the finalizer {}",
                finalizers.join(" and ")
            ),
        };
        progress.waiting(Some(key), format!("{key}: {reason}"));
        follow
            .changed()
            .await
            .map_err(|error| Error::from(error).about(key))?;
    }
    progress.done(Some(key));
    Ok(())
}
