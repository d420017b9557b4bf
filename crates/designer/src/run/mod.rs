//! Plans and applies, one at a time. They belong to the server, so closing the page stops none.

mod progress;

use std::sync::Arc;

use lodestate_engine::{Approve, Permit, Plan, Session};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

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

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Permits {
    adopt: bool,
    replace: bool,
    delete_data: bool,
}

/// A plan that waits for the user's word.
#[derive(Clone, Serialize)]
pub(crate) struct Proposal {
    id: u64,
    /// The revision of the project that it was made for.
    revision: u64,
    permits: Permits,
    #[serde(flatten)]
    plan: Plan,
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
        latest.0.iter().filter(|_| self.run.borrow().is_busy()).for_each(Session::interrupt);
    }

    pub(crate) async fn settled(&self) {
        let _ = self.runs().wait_for(|run| !run.is_busy()).await;
    }

    fn fail(&self, error: Error) {
        self.run.send_modify(|run| run.finish(Err(error)));
    }
}

/// Begins a plan of the project as it is on disk.
pub(crate) async fn plan(shared: Arc<Shared>, request: Request) -> Result<()> {
    let snapshot = shared.workspace.current().await?;
    let (runner, Request { destroy, permits }) = (&shared.runner, request);
    let mut latest = runner.latest.lock();
    if runner.run.borrow().is_busy() {
        return Err(Error::stale("a run is under way: wait for it, or stop it"));
    }
    runner.proposal.send_replace(None);
    runner.run.send_replace(Run::new(Phase::Planning, destroy));
    let project = match if destroy { snapshot.applied() } else { snapshot.valid() } {
        Ok(project) => project,
        Err(error) => {
            runner.fail(error);
            return Ok(());
        }
    };
    let permit = |given| if given { Permit::Everybody } else { Permit::Nobody };
    let mut options = shared.workspace.settings.engine.clone();
    (options.adopt, options.replace) = (permit(permits.adopt), permit(permits.replace));
    options.delete_data = permit(permits.delete_data);
    let run = runner.run.clone();
    let session =
        Session::new(project, options, Arc::new(move |event| run.send_modify(|run| run.hear(event))));
    *latest = (Some(session.clone()), latest.1 + 1);
    let (id, shared) = (latest.1, shared.clone());
    tokio::spawn(async move {
        match if destroy { session.plan_destroy().await } else { session.plan().await } {
            Ok(plan) => {
                shared.runner.proposal.send_replace(Some(Proposal {
                    id,
                    revision: snapshot.revision,
                    permits,
                    plan,
                    session,
                }));
                shared.runner.run.send_replace(Run::new(Phase::Planned, destroy));
            }
            Err(error) => shared.runner.fail(Error::from(error)),
        }
    });
    Ok(())
}

/// Begins to carry out the plan with this id, if it is the latest and the project is as it was.
pub(crate) async fn apply(shared: Arc<Shared>, id: u64) -> Result<()> {
    let snapshot = shared.workspace.current().await?;
    let Proposal { plan, session, .. } = {
        let _beginning = shared.runner.latest.lock();
        let proposal = shared.runner.proposal.borrow().clone();
        let current = |it: &Proposal| {
            it.id == id && it.revision == snapshot.revision && !shared.runner.run.borrow().is_busy()
        };
        let proposal =
            proposal.filter(current).ok_or_else(|| Error::stale("that plan is out of date: plan again"))?;
        if !proposal.plan.refusals.is_empty() {
            return Err(Error::new(proposal.plan.refusals.join("\n")));
        }
        shared.runner.proposal.send_replace(None);
        shared.runner.run.send_replace(Run::new(Phase::Applying, proposal.plan.destroy));
        proposal
    };
    tokio::spawn(async move {
        let names = snapshot.outline.instances.iter().map(|instance| instance.name.clone()).collect();
        let _ = shared.workspace.mark_deployed(names).await;
        // The user confirmed one plan. If the engine has to make another, that needs its own confirmation.
        let overtaken = Arc::new(Mutex::new(false));
        let noted = overtaken.clone();
        let refuse: Approve = Arc::new(move |_| {
            *noted.lock() = true;
            Box::pin(async { false })
        });
        let mut result = session.apply(&plan, refuse).await.map_err(Error::from);
        if *overtaken.lock() {
            result = Err(Error::stale(
                "Another run has changed the cluster since this plan, so it was not applied. Plan again.",
            ));
        }
        shared.runner.run.send_modify(|run| run.finish(result));
    });
    Ok(())
}
