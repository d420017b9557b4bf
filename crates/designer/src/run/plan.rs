//! Making a plan, and carrying it out.

use std::sync::Arc;

use jiff::Timestamp;
use lodestate_engine::{Approve, Back, Code, Planned, Review, Session};
use serde::Deserialize;

use super::{
    permits::Permits,
    progress::{Goal, Phase, Run},
    runner::Proposal,
};
use crate::{Error, Result, Shared};

/// What to plan.
#[derive(Deserialize)]
pub(crate) struct Request {
    destroy: bool,
    /// The revision to go back to.
    rollback: Option<u64>,
    #[serde(default)]
    permits: Permits,
}

/// Begins a plan of the project as it is on disk.
pub(crate) async fn plan(shared: Arc<Shared>, request: Request) -> Result<()> {
    let Request {
        destroy,
        rollback,
        permits,
    } = request;
    let runner = &shared.runner;
    let mut count = runner.turn().await?;
    let snapshot = shared.workspace.current().await?;
    let goal = Goal {
        destroy,
        rollback,
        permits,
        operation: None,
    };
    let mut options = snapshot.settings.engine.clone();
    permits.set(&mut options);
    // With new pins the project may load where it did not, and the session says if not.
    let sound = match (permits.repin, destroy || rollback.is_some()) {
        (true, _) => Ok(()),
        (false, true) => snapshot.applied().map(drop),
        (false, false) => snapshot.valid().map(drop),
    };
    let session = sound.and_then(|()| snapshot.session(options, runner.events()));
    *runner.session.lock() = session.clone().ok();
    runner.begin(Run::new(Phase::Planning, goal.clone()));
    *count += 1;
    let (id, shared) = (*count, shared.clone());
    tokio::spawn(async move {
        let runner = &shared.runner;
        match make(session, &goal).await {
            Ok((session, planned)) => {
                runner.proposal.send_replace(Some(Proposal {
                    id,
                    revision: snapshot.revision,
                    made_at: Timestamp::now(),
                    permits,
                    plan: planned.view().into(),
                    planned,
                    session,
                }));
                runner.go_on(Run::new(Phase::Planned, goal));
            }
            Err(error) => runner.run.send_modify(|run| run.conclude(Err(error))),
        }
    });
    Ok(())
}

async fn make(session: Result<Session>, goal: &Goal) -> Result<(Session, Planned)> {
    let session = match goal.rollback {
        Some(revision) => session?.rollback(Back::To(revision)).await?,
        None => session?,
    };
    let planned = match goal.destroy {
        true => session.plan_destroy().await?,
        false => session.plan().await?,
    };
    Ok((session, planned))
}

/// Begins to carry out the plan with this id, if it is the latest and the project is as it was.
pub(crate) async fn apply(shared: Arc<Shared>, id: u64) -> Result<()> {
    let runner = &shared.runner;
    let _turn = runner.turn().await?;
    let snapshot = shared.workspace.current().await?;
    let latest = runner.proposal.borrow().clone();
    let Proposal {
        plan,
        planned,
        session,
        permits,
        ..
    } = latest
        .filter(|it| it.id == id && it.revision == snapshot.revision)
        .ok_or_else(|| Error::stale("that plan is out of date: plan again"))?;
    if !plan.refusals.is_empty() {
        return Err(Error::new(plan.refusals.join("\n")));
    }
    let names = snapshot.outline.instances.iter().map(|it| it.name.clone());
    shared.workspace.mark_deployed(names.collect()).await?;
    let goal = Goal {
        destroy: plan.destroy,
        rollback: plan.rolls_back_to,
        permits,
        operation: None,
    };
    runner.begin(Run::new(Phase::Applying, goal));
    let run = runner.run.clone();
    tokio::spawn(async move {
        // The user confirmed one plan. If the engine has to make another, that needs its
        // own confirmation.
        let refuse: Approve = Arc::new(|_| {
            let advice = "things have changed since this plan, so the run has stopped. Plan again.";
            Box::pin(async move { Err(lodestate_engine::Error::of(Code::PlanChanged, advice)) })
        });
        let report = session.apply(planned, Review::Done, refuse).await;
        run.send_modify(|run| run.finish(&plan, report));
    });
    Ok(())
}
