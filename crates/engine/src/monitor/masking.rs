//! Keeping the mask of a pod's output current, for as long as someone watches it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::Value;
use tokio::time::Instant;

use super::applied::AppliedProject;
use crate::{
    error::Result,
    kube::Cluster,
    log_mask::{Gap, LogMask, SHORTEST_PART},
};

/// A secret takes longer than this from being stored to being printed by a pod that was
/// running before.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// Masks what one pod prints, secrets that are made while it is watched included.
pub struct PodMask {
    watcher: Arc<Watcher>,
    cluster: Arc<Cluster>,
    pod: Arc<Value>,
    learned_at: Instant,
    is_interactive: bool,
}

/// What the pods of one instance share.
pub(crate) struct Watcher {
    applied: tokio::sync::Mutex<AppliedProject>,
    instance: String,
    mask: LogMask,
    has_told: AtomicBool,
}

impl Watcher {
    pub(crate) fn new(applied: &AppliedProject, instance: &str) -> Arc<Self> {
        Arc::new(Self {
            applied: applied.clone().into(),
            instance: instance.to_owned(),
            mask: LogMask::default(),
            has_told: AtomicBool::new(false),
        })
    }

    /// The mask for `pod`. Fails if it would let secrets through.
    pub(crate) async fn mask(
        self: &Arc<Self>,
        cluster: &Arc<Cluster>,
        pod: Arc<Value>,
    ) -> Result<PodMask> {
        self.learn(cluster, &pod).await?;
        Ok(PodMask {
            watcher: self.clone(),
            cluster: cluster.clone(),
            pod,
            learned_at: Instant::now(),
            is_interactive: false,
        })
    }

    async fn learn(&self, cluster: &Cluster, pod: &Value) -> Result<()> {
        let mut applied = self.applied.lock().await;
        let reporter = applied.reporter.clone();
        if reporter.show_secrets {
            return Ok(());
        }
        let reloaded = applied.reload_if_stale().await.map_err(Gap::of);
        let of_project = applied.gap(&self.instance);
        drop(applied);
        let of_pod = self.mask.learn(&cluster.api, pod, &reporter).await;
        for gap in [reloaded.err(), of_project, of_pod.err()]
            .into_iter()
            .flatten()
        {
            if !gap.is_tolerable(&reporter) {
                return Err(reporter.error(gap.refusal()));
            }
            if !self.has_told.swap(true, Ordering::SeqCst) {
                reporter.notice(format!("Secrets may show in these logs: {}", gap.cause));
            }
        }
        Ok(())
    }
}

impl PodMask {
    /// For a terminal, where a secret can be printed as soon as it is stored. Only the
    /// echo of a key is shown without a look for new ones.
    pub(crate) fn interactive(self) -> Self {
        Self {
            is_interactive: true,
            ..self
        }
    }

    /// `output` without its secrets. Fails once those can no longer be found out.
    pub async fn text(&mut self, output: &str) -> Result<String> {
        let may_be_new = self.is_interactive && output.len() >= SHORTEST_PART;
        if may_be_new || self.learned_at.elapsed() > FRESH_FOR {
            self.watcher.learn(&self.cluster, &self.pod).await?;
            self.learned_at = Instant::now();
        }
        Ok(self.watcher.mask.text(output))
    }
}
