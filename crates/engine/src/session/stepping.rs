//! The part of a run that is on servers: before the objects, and after them.

use std::sync::Arc;

use super::{planning::Planned, recording::Recording, setup::Setup};
use crate::{
    apply::servers::{self, ServerLock, When},
    error::Result,
    plan::steps::{Procedure, Task},
    report::Report,
    state::{Journal, Lease},
};

#[derive(Default)]
pub(super) struct Stepping {
    lock: Option<ServerLock>,
    /// What the steps have warned of. Unlike a plan's warnings, no later plan outdates these.
    pub(super) warnings: Vec<String>,
    /// The cluster whose servers have been changed, if any have.
    pub(super) changed: Option<String>,
}

impl Stepping {
    /// Takes the servers' lock if `planned` needs it and the run lacks it. Returns whether it has, and so
    /// whether another run may have changed them since the plan.
    pub(super) async fn lock(&mut self, setup: &Setup, planned: &Planned) -> Result<bool> {
        let plan = &planned.prepared.plan;
        if self.lock.is_some() || plan.steps().all(|it| !it.is_change()) {
            return Ok(false);
        }
        let sites = &planned.connected.opened.sources.sites;
        let locking = ServerLock::acquire(plan, sites, setup.lock_timeout());
        self.lock = Some(setup.interruptible(locking).await?);
        Ok(true)
    }

    pub(super) fn unlock(&mut self) {
        self.lock = None;
    }

    /// None if `planned` has no such steps.
    pub(super) async fn take(
        &mut self,
        setup: &Setup,
        planned: &Planned,
        when: When,
    ) -> Option<Report> {
        let prepared = &planned.prepared;
        let first = prepared
            .plan
            .procedures
            .iter()
            .find(|it| when.has_steps(it))?;
        self.changed = Some(first.site.wanted.instance.clone());
        let waiting = setup.waiting();
        let taking = servers::take_steps(
            prepared,
            when,
            self.lock.as_ref(),
            &waiting,
            &setup.interrupt,
        );
        let mut report = Box::pin(taking).await;
        self.warnings.append(&mut report.warnings);
        let is_gone =
            |it: &&Procedure| report.succeeded() && when == When::AfterObjects && resets(it);
        for Procedure { site, .. } in prepared.plan.procedures.iter().filter(is_gone) {
            let forgotten = planned
                .connected
                .lock_file()
                .forget_cluster(&site.wanted.instance, &site.id);
            self.warnings.extend(
                forgotten
                    .err()
                    .map(|it| setup.reporter.error(it).to_string()),
            );
        }
        Some(report)
    }
}

fn resets(procedure: &Procedure) -> bool {
    let mut last = procedure.after.iter().flatten();
    last.any(|it| matches!(it.task, Task::Reset { .. }))
}

/// Whether `planned` ends by taking down the cluster that has its state.
pub(super) fn resets_home(planned: &Planned) -> bool {
    let mut procedures = planned.prepared.plan.procedures.iter();
    procedures.any(|it| resets(it) && it.site.id == planned.connected.place.cluster.id)
}

/// Makes a revision of a run that has failed on the servers, if the state can be reached.
pub(super) async fn record_failure(
    setup: &Setup,
    planned: &Planned,
    lease: &mut Option<Lease>,
    report: &mut Report,
) {
    let context = &planned.prepared.context;
    if !context.state.has_inventory() || report.is_interrupted() {
        return;
    }
    let store = planned.connected.store.clone();
    let journal = Arc::new(Journal::new(store, context.state.clone(), &context.lineage));
    let begun = async {
        if lease.is_none() {
            *lease = Some(setup.lock(&planned.connected.place).await?);
        }
        let mut recording = Recording::new(setup, planned).await?;
        recording.add(planned, &journal);
        recording.begin().await.map(|()| recording)
    };
    match begun.await {
        Ok(mut recording) => {
            recording.end(&journal, report, &setup.reporter).await;
            report.revision = recording.number();
        }
        Err(error) => {
            let error = setup
                .reporter
                .error(error.about("the history lacks this run"));
            report.warnings.push(error.to_string());
        }
    }
}
