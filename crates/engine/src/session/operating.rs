//! The methods of a session that act on what has been applied.

use std::sync::Arc;

use super::{Session, inspect};
use crate::{
    error::Result,
    monitor::{exec::Exec, forward::Forwarder},
    operate::{self, Backups, Operator, RunOptions, Snapshot},
};

impl Session {
    /// Rolls the pods of these instances and of their children. Returns the workloads, once they are ready.
    pub async fn restart(&self, instances: &[String]) -> Result<Vec<String>> {
        let operator = self.operator().await?;
        self.holding_lease(&operator, operate::restart(&operator, instances))
            .await
    }

    /// Runs a command in a pod of its own, with the image and settings of an instance's workload.
    /// The pod is deleted once `attend` is done with it.
    pub async fn run_once<T>(
        &self,
        instance: &str,
        options: RunOptions,
        attend: impl AsyncFnOnce(Exec) -> T,
    ) -> Result<T> {
        let operator = self.operator().await?;
        self.present(operate::run(&operator, instance, options, attend).await)
    }

    /// The way to an instance's ports.
    pub async fn forwarder(&self, instance: &str) -> Result<Arc<Forwarder>> {
        let applied = self.operator().await?.applied;
        self.run(Forwarder::new(applied, instance))
            .await
            .map(Arc::new)
    }

    /// Backs an instance up now, and returns the id of the snapshot.
    pub async fn back_up(&self, instance: &str) -> Result<String> {
        let operator = self.operator().await?;
        let backups = self.run(Backups::of(&operator, instance)).await?;
        self.present(backups.make().await)
    }

    /// The snapshots of an instance, oldest first.
    pub async fn snapshots(&self, instance: &str) -> Result<Vec<Snapshot>> {
        let operator = self.operator().await?;
        let backups = self.run(Backups::of(&operator, instance)).await?;
        self.present(backups.list().await)
    }

    /// Replaces an instance's data by one of its [`Self::snapshots`]. If that fails, the data is as it was.
    pub async fn restore(&self, instance: &str, snapshot: &Snapshot) -> Result<()> {
        let operator = self.operator().await?;
        let restoring =
            async { operate::restore(&Backups::of(&operator, instance).await?, snapshot).await };
        self.holding_lease(&operator, restoring).await
    }

    async fn operator(&self) -> Result<Operator> {
        let (applied, _) = self
            .run(inspect::applied(&self.source, &self.setup))
            .await?;
        Ok(Operator {
            applied,
            waiting: self.setup.waiting(),
            interrupt: self.setup.interrupt.clone(),
        })
    }

    /// So that no apply comes between the steps of `work`, which heeds interrupts by itself.
    async fn holding_lease<T>(
        &self,
        operator: &Operator,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // A project that was never applied gets no namespace for a lease, and `work` finds nothing to do.
        if !operator.applied.state.has_inventory() {
            return self.present(work.await);
        }
        let lease = self.present(self.setup.lock(&operator.applied.place).await)?;
        let result = Box::pin(work).await;
        lease.release().await;
        self.present(result)
    }
}
