use std::{sync::Arc, time::Instant};

use lodestate_engine::{Approve, Plan, Session};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    app::App,
    ask,
    failure::{Exit, Result},
    flags::{Execution, Permits, Planning},
    show::{self, progress},
    text::{self, Text},
};

/// Plan, confirm, apply in parallel, wait until ready, and remove what is no longer wanted
///
/// After a failure, independent instances finish and dependents are skipped. Ctrl-C stops cleanly, and the next
/// apply carries on. With no terminal, a change needs --yes.
#[derive(clap::Args)]
#[command(visible_alias = "up")]
pub(crate) struct Apply {
    #[command(flatten)]
    execution: Execution,

    #[command(flatten)]
    permits: Permits,

    #[command(flatten)]
    planning: Planning,
}

impl Apply {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        let mut options = app.options();
        self.planning.set(&mut options);
        self.permits.set(&mut options);
        self.execution.set(&mut options);
        let session = app.session(app.project()?, options);
        let plan = progress::during(&app.output, "Planning", session.plan()).await?;
        Review { app: app.clone(), yes: self.execution.yes, verbose: self.planning.verbose }
            .carry_out(&session, plan)
            .await
    }
}

/// The user's say over a plan.
#[derive(Clone)]
pub(super) struct Review {
    pub(super) app: Arc<App>,
    pub(super) yes: bool,
    pub(super) verbose: bool,
}

impl Review {
    pub(super) async fn carry_out(self, session: &Session, plan: Plan) -> Result<Exit> {
        let output = self.app.output.clone();
        self.show(&plan);
        if !plan.refusals.is_empty() {
            output.result(json!({"succeeded": false, "plan": plan, "report": null}), Text::default);
            return Ok(Exit::Failed);
        }
        self.confirm(&plan).await?;
        let start = Instant::now();
        let remade = Arc::new(Mutex::new(None));
        let report = session.apply(&plan, self.again(remade.clone())).await?;
        let plan = remade.lock().take().unwrap_or(plan);
        output.clear_bars();
        if output.is_json() {
            output.json(json!({"succeeded": report.succeeded(), "plan": plan, "report": report}));
        } else {
            output.print(show::summary::summary(&plan, &report, start.elapsed()));
        }
        Ok(if report.succeeded() { Exit::Done } else { Exit::Failed })
    }

    fn show(&self, plan: &Plan) {
        let output = &self.app.output;
        // Nobody should confirm a plan that went to a file or a pipe unseen.
        let redirected = output.is_json() || !std::io::IsTerminal::is_terminal(&std::io::stdout());
        if redirected && !self.yes && ask::is_possible() {
            output.say(show::plan::plan(plan, self.verbose));
        }
        if !output.is_json() {
            output.print(show::plan::plan(plan, self.verbose));
        }
    }

    async fn confirm(&self, plan: &Plan) -> Result<()> {
        if plan.has_changes() {
            if !self.yes {
                let question = if plan.destroy { "Destroy these objects?" } else { "Apply these changes?" };
                ask::confirm(&self.app, question).await?;
            }
            self.app.output.say(Text::of(text::PLAIN, ""));
        }
        Ok(())
    }

    /// Reviews the plan that replaces one which another run made stale, and leaves it in `remade`.
    fn again(self, remade: Arc<Mutex<Option<Plan>>>) -> Approve {
        Arc::new(move |plan| {
            *remade.lock() = Some(plan.clone());
            let review = self.clone();
            Box::pin(async move {
                review.show(&plan);
                plan.refusals.is_empty() && review.confirm(&plan).await.is_ok()
            })
        })
    }
}
