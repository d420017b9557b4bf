//! What each of these commands works with.

use lodestate_model::Key;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    apply::{Errand, Progress, Waiting, until_live_is_ready},
    error::Result,
    interrupt::unless_interrupted,
    monitor::AppliedProject,
};

pub(crate) struct CommandContext {
    pub(crate) applied: AppliedProject,
    pub(crate) waiting: Waiting,
    pub(crate) interrupt: CancellationToken,
}

impl CommandContext {
    /// Starts the clock for a step.
    pub(super) fn progress(&self, instance: &str) -> Progress {
        self.waiting.progress(instance, &self.applied.instances)
    }

    pub(super) async fn interruptible<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        unless_interrupted(&self.interrupt, work).await
    }

    /// See [`Errand::start`]. `key` is the owner's.
    pub(super) async fn start(
        &self,
        key: &Key,
        owner: (&Value, bool),
        purpose: &str,
        spec: Value,
    ) -> Result<Errand<'_>> {
        let target = self.applied.target_of(key)?;
        Errand::start((&self.applied.targets, target), owner, purpose, spec).await
    }

    /// Waits for the workload `key` of `instance`, which has just become `live`.
    pub(super) async fn until_ready(&self, instance: &str, key: &Key, live: &Value) -> Result<()> {
        let progress = self.progress(instance);
        let ready = until_live_is_ready(
            &self.applied.targets,
            self.applied.target_of(key)?,
            live,
            &progress,
        );
        self.interruptible(progress.within_deadline(Box::pin(ready)))
            .await
    }
}
