//! The methods of a session that act on what has been applied.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Session, inspect};
use crate::{
    error::Result,
    monitor::{exec::Exec, forward::Forwarder},
    operate::{self, Backups, CommandContext, RunOptions, Snapshot},
};

impl Session {
    /// Rolls the pods of these instances and of their children. Returns the workloads, once they are ready.
    pub fn restart<'a>(&'a self, instances: &'a [String]) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let context = self.context().await?;
            self.holding_lease(&context, operate::restart(&context, instances))
                .await
        })
    }

    /// Runs a command in a pod of its own, with the image and settings of an instance's workload.
    /// The pod is deleted once `attend` is done with it.
    pub async fn run_once<T>(
        &self,
        instance: &str,
        options: RunOptions,
        attend: impl AsyncFnOnce(Exec) -> T,
    ) -> Result<T> {
        let context = self.context().await?;
        self.present(operate::run(&context, instance, options, attend).await)
    }

    /// The way to an instance's ports.
    pub fn forwarder<'a>(&'a self, instance: &'a str) -> BoxFuture<'a, Result<Arc<Forwarder>>> {
        Box::pin(async move {
            let applied = self.context().await?.applied;
            self.run(Forwarder::new(applied, instance))
                .await
                .map(Arc::new)
        })
    }

    /// Backs an instance up now, and returns the id of the snapshot.
    pub fn back_up<'a>(&'a self, instance: &'a str) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move {
            let context = self.context().await?;
            let backups = self.run(Backups::of(&context, instance)).await?;
            self.present(backups.make().await)
        })
    }

    /// The snapshots of an instance, oldest first.
    pub fn snapshots<'a>(&'a self, instance: &'a str) -> BoxFuture<'a, Result<Vec<Snapshot>>> {
        Box::pin(async move {
            let context = self.context().await?;
            let backups = self.run(Backups::of(&context, instance)).await?;
            self.present(backups.list().await)
        })
    }

    /// Replaces an instance's data by one of its [`Self::snapshots`]. If that fails, the data is as it was.
    pub fn restore<'a>(
        &'a self,
        instance: &'a str,
        snapshot: &'a Snapshot,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let context = self.context().await?;
            let restoring =
                async { operate::restore(&Backups::of(&context, instance).await?, snapshot).await };
            self.holding_lease(&context, restoring).await
        })
    }

    fn context(&self) -> BoxFuture<'_, Result<CommandContext>> {
        self.run(async {
            Ok(CommandContext {
                applied: inspect::applied(&self.source, &self.setup).await?.0,
                waiting: self.setup.waiting(),
                interrupt: self.setup.interrupt.clone(),
            })
        })
    }

    /// So that no apply comes between the steps of `work`, which heeds interrupts by itself.
    async fn holding_lease<T>(
        &self,
        context: &CommandContext,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // A project that was never applied gets no namespace for a lease, and `work` finds nothing to do.
        if !context.applied.state.has_inventory() {
            return self.present(work.await);
        }
        let lease = self.present(self.setup.lock(&context.applied.place).await)?;
        let result = Box::pin(work).await;
        lease.release().await;
        self.present(result)
    }
}
