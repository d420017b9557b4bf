//! The run that is under way or was last, and the plan that waits.

use std::sync::Arc;

use jiff::Timestamp;
use lodestate_engine::{Events, PlanView, Planned, Session};
use serde::Serialize;
use tokio::sync::{Mutex, MutexGuard, watch};
use ts_rs::TS;

use super::{permits::Permits, progress::Run};
use crate::{Error, Result};

/// A plan that waits for the user's word.
#[derive(Clone, Serialize, TS)]
#[ts(rename = "Plan")]
pub(crate) struct Proposal {
    pub(super) id: u64,
    /// The revision of the project that it was made for.
    pub(super) revision: u64,
    #[serde(rename = "madeAt")]
    #[ts(type = "string")]
    pub(super) made_at: Timestamp,
    pub(super) permits: Permits,
    #[serde(flatten)]
    pub(super) plan: Arc<PlanView>,
    #[serde(skip)]
    pub(super) planned: Planned,
    #[serde(skip)]
    pub(super) session: Session,
}

#[derive(Default)]
pub(crate) struct Runner {
    pub(super) run: watch::Sender<Run>,
    pub(super) proposal: watch::Sender<Option<Proposal>>,
    /// The one to interrupt.
    pub(super) session: parking_lot::Mutex<Option<Session>>,
    /// How many plans there have been. Held while a run begins, and while the environment changes.
    plans: Mutex<u64>,
}

impl Runner {
    pub(crate) fn runs(&self) -> watch::Receiver<Run> {
        self.run.subscribe()
    }

    pub(crate) fn plans(&self) -> watch::Receiver<Option<Proposal>> {
        self.proposal.subscribe()
    }

    /// The right to begin a run, unless one is under way.
    pub(crate) async fn turn(&self) -> Result<MutexGuard<'_, u64>> {
        let turn = self.plans.lock().await;
        match self.run.borrow().is_busy() {
            true => Err(Error::stale("a run is under way: wait for it, or stop it")),
            false => Ok(turn),
        }
    }

    /// Puts `run` in the place of the last one and of its plan.
    pub(super) fn begin(&self, run: Run) {
        self.proposal.send_replace(None);
        self.go_on(run);
    }

    pub(super) fn go_on(&self, mut next: Run) {
        self.run.send_modify(|run| {
            next.last_apply = run.last_apply.take();
            *run = next;
        });
    }

    /// Drops all that belongs to one environment.
    pub(crate) fn forget(&self) {
        self.proposal.send_replace(None);
        self.run.send_replace(Run::default());
    }

    pub(super) fn events(&self) -> Events {
        let run = self.run.clone();
        Arc::new(move |event| run.send_modify(|run| run.hear(event)))
    }

    pub(crate) fn stop(&self) {
        if self.run.borrow().is_busy() {
            self.session.lock().iter().for_each(Session::interrupt);
        }
    }

    pub(crate) async fn until_idle(&self) {
        let _ = self.runs().wait_for(|run| !run.is_busy()).await;
    }
}
