//! Plans and applies, one at a time. They belong to the server, so closing the page stops none.

pub(crate) mod hints;
mod progress;

use std::sync::Arc;

use lodestate_engine::{Approve, Code, Permit, PlanView, Planned, Review, Session};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use ts_rs::TS;

use self::progress::Phase;
pub(crate) use self::progress::Run;
use crate::{Error, Result, Shared};

/// What to plan.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Request {
    destroy: bool,
    #[serde(default)]
    permits: Permits,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
struct Permits {
    adopt: bool,
    replace: bool,
    delete_data: bool,
}

/// A plan that waits for the user's word.
#[derive(Clone, Serialize, TS)]
#[ts(rename = "Plan")]
pub(crate) struct Proposal {
    id: u64,
    /// The revision of the project that it was made for.
    revision: u64,
    permits: Permits,
    #[serde(flatten)]
    plan: Arc<PlanView>,
    #[serde(skip)]
    planned: Planned,
    #[serde(skip)]
    session: Session,
}

#[derive(Default)]
pub(crate) struct Runner {
    run: watch::Sender<Run>,
    proposal: watch::Sender<Option<Proposal>>,
    /// The last session, and how many there have been. Held while a run begins.
    latest: Mutex<(Option<Session>, u64)>,
}

impl Runner {
    pub(crate) fn runs(&self) -> watch::Receiver<Run> {
        self.run.subscribe()
    }

    pub(crate) fn plans(&self) -> watch::Receiver<Option<Proposal>> {
        self.proposal.subscribe()
    }

    pub(crate) fn stop(&self) {
        let latest = self.latest.lock();
        latest
            .0
            .iter()
            .filter(|_| self.run.borrow().is_busy())
            .for_each(Session::interrupt);
    }

    pub(crate) async fn until_idle(&self) {
        let _ = self.runs().wait_for(|run| !run.is_busy()).await;
    }

    fn fail(&self, error: Error) {
        self.run.send_modify(|run| run.finish(Err(error)));
    }
}

/// Begins a plan of the project as it is on disk.
pub(crate) async fn plan(shared: Arc<Shared>, request: Request) -> Result<()> {
    let snapshot = shared.workspace.current().await?;
    let runner = &shared.runner;
    let Request { destroy, permits } = request;
    let mut latest = runner.latest.lock();
    if runner.run.borrow().is_busy() {
        return Err(Error::stale("a run is under way: wait for it, or stop it"));
    }
    runner.proposal.send_replace(None);
    runner.run.send_replace(Run::new(Phase::Planning, destroy));
    let permit = |given| {
        if given {
            Permit::Everybody
        } else {
            Permit::Nobody
        }
    };
    let mut options = shared.workspace.settings.engine.clone();
    options.adopt = permit(permits.adopt);
    options.replace = permit(permits.replace);
    options.delete_data = permit(permits.delete_data);
    let run = runner.run.clone();
    let events = Arc::new(move |event| run.send_modify(|run| run.hear(event)));
    let sound = if destroy {
        snapshot.applied()
    } else {
        snapshot.valid()
    };
    let session = match sound.and_then(|_| shared.workspace.session(options, events)) {
        Ok(session) => session,
        Err(error) => {
            runner.fail(error);
            return Ok(());
        }
    };
    *latest = (Some(session.clone()), latest.1 + 1);
    let id = latest.1;
    let shared = shared.clone();
    tokio::spawn(async move {
        match if destroy {
            session.plan_destroy().await
        } else {
            session.plan().await
        } {
            Ok(planned) => {
                shared.runner.proposal.send_replace(Some(Proposal {
                    id,
                    revision: snapshot.revision,
                    permits,
                    plan: planned.view().clone(),
                    planned,
                    session,
                }));
                shared
                    .runner
                    .run
                    .send_replace(Run::new(Phase::Planned, destroy));
            }
            Err(error) => shared.runner.fail(Error::from(error)),
        }
    });
    Ok(())
}

/// Begins to carry out the plan with this id, if it is the latest and the project is as it was.
pub(crate) async fn apply(shared: Arc<Shared>, id: u64) -> Result<()> {
    let snapshot = shared.workspace.current().await?;
    let Proposal {
        planned, session, ..
    } = {
        let _beginning = shared.runner.latest.lock();
        let proposal = shared.runner.proposal.borrow().clone();
        let current = |it: &Proposal| {
            it.id == id && it.revision == snapshot.revision && !shared.runner.run.borrow().is_busy()
        };
        let proposal = proposal
            .filter(current)
            .ok_or_else(|| Error::stale("that plan is out of date: plan again"))?;
        if !proposal.plan.refusals.is_empty() {
            return Err(Error::new(proposal.plan.refusals.join("\n")));
        }
        shared.runner.proposal.send_replace(None);
        shared
            .runner
            .run
            .send_replace(Run::new(Phase::Applying, proposal.plan.destroy));
        proposal
    };
    tokio::spawn(async move {
        let names = snapshot
            .outline
            .instances
            .iter()
            .map(|instance| instance.name.clone())
            .collect();
        let _ = shared.workspace.mark_deployed(names).await;
        // The user confirmed one plan. If the engine has to make another, that needs its
        // own confirmation.
        let refuse: Approve = Arc::new(|_| {
            let advice = "things have changed since this plan, so the run has stopped. Plan again.";
            Box::pin(async move { Err(lodestate_engine::Error::of(Code::PlanChanged, advice)) })
        });
        let result = Ok(session.apply(planned, Review::Done, refuse).await);
        shared.runner.run.send_modify(|run| run.finish(result));
    });
    Ok(())
}
