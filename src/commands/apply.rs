use std::{path::PathBuf, sync::Arc};

use lodestate_engine::{Back, Options, Report, SavedPlan, Session};
use serde_json::{Value, json};

use crate::{
    app::App,
    failure::{Exit, Result},
    files,
    flags::{Consent, Execution, Intent, Planning},
    review::Reviewer,
    show::progress,
    text::{self, Text},
};

/// Plan, confirm, apply in parallel, wait until ready, and remove what is no longer wanted
///
/// It never does more than the plan that was approved. If something changes in between,
/// it shows the new plan and asks again; under --yes it shows that plan and goes on.
///
/// After a failure, independent instances finish and dependents are skipped. Ctrl-C stops
/// cleanly, and the next apply carries on. With no terminal, a change needs --yes.
#[derive(clap::Args)]
#[command(visible_alias = "up")]
pub(crate) struct Apply {
    /// A file of `plan --out`: apply that plan with its vars and flags, or nothing if it is stale
    #[arg(value_name = "PLAN_FILE", conflicts_with_all = ["target", "adopt", "replace", "reset", "reset_vars", "delete_data", "repin"])]
    plan: Option<PathBuf>,

    /// If the run fails, take the whole project back to the last good revision, and exit with 1
    #[arg(long, conflicts_with = "no_wait")]
    rollback_on_failure: bool,

    #[command(flatten)]
    execution: Execution,

    #[command(flatten)]
    intent: Intent,

    #[command(flatten)]
    planning: Planning,
}

impl Apply {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        let mut options = app.options();
        self.planning.set(&mut options);
        self.intent.set(&mut options);
        self.execution.set(&mut options);
        options.keeps_lock_after_failure = self.rollback_on_failure;
        let saved = self.plan.as_deref().map(files::read_plan).transpose()?;
        let session = match &saved {
            Some(saved) => session_for(app, saved, options)?,
            None => app.session(options)?,
        };
        let planned = match &saved {
            Some(saved) => {
                progress::during(&app.output, "Planning", session.plan_saved(saved)).await?
            }
            None => progress::during(&app.output, "Planning", session.plan()).await?,
        };
        let reviewer = Reviewer {
            app: app.clone(),
            consent: saved.map_or(self.execution.consent(), |_| Consent::Saved),
            verbose: self.planning.verbose,
        };
        let ended = reviewer.carry_out(&session, planned).await?;
        let exit = match ended
            .report
            .as_ref()
            .filter(|it| self.rollback_on_failure && is_reason_to_roll_back(it))
        {
            Some(report) => roll_back(reviewer, &session, report.revision, ended.json()).await,
            None => ended.finish(app),
        };
        session.unlock().await;
        Ok(exit)
    }
}

/// The command line's own choices come first, so that one which differs is refused.
fn session_for(app: &App, saved: &SavedPlan, mut options: Options) -> Result<Session> {
    saved.configure(&mut options);
    let mut load = app.load_options()?;
    if load.environment.is_none() && !load.no_environment {
        load.environment.clone_from(&saved.environment);
        load.no_environment = saved.environment.is_none();
    }
    load.vars.splice(..0, saved.vars.clone());
    let own = PathBuf::from(&saved.file);
    let file = match app.flags.file {
        None if own.is_file() => own,
        _ => app.file()?,
    };
    app.session_on(&file, load, options)
}

/// Whoever interrupts a run wants it to stop, and one that has not begun leaves nothing to undo.
fn is_reason_to_roll_back(report: &Report) -> bool {
    let has_begun = report.revision.is_some() || !report.instances.is_empty();
    has_begun && !report.succeeded() && !report.is_interrupted()
}

/// Follows the run that has made the revision `failed`, and whose JSON is `result`.
async fn roll_back(
    reviewer: Reviewer,
    session: &Session,
    failed: Option<u64>,
    mut result: Value,
) -> Exit {
    let output = reviewer.app.output.clone();
    output.say(Text::of(
        text::CAREFUL,
        "\nRolling back, since the apply has failed.\n",
    ));
    let rolling = async {
        let session = session.rollback(Back::FromFailure(failed)).await?;
        let planned = progress::during(&output, "Planning", session.plan()).await?;
        Reviewer {
            consent: Consent::Given,
            ..reviewer
        }
        .carry_out(&session, planned)
        .await
    };
    let (verdict, json) = match rolling.await {
        Ok(ended) => match ended.plan.rolls_back_to.filter(|_| ended.succeeded()) {
            Some(number) => (
                format!("the apply failed, and was rolled back to revision {number}"),
                ended.json(),
            ),
            None => (
                "the apply failed, and so did its rollback".to_owned(),
                ended.json(),
            ),
        },
        Err(failure) => {
            let json = json!({"succeeded": false, "error": failure.show(&output)});
            ("the apply failed, and was not rolled back".to_owned(), json)
        }
    };
    output.say(Text::of(text::PLAIN, ""));
    output.say(Text::labelled(text::BAD, "error", verdict));
    if output.is_json() {
        result["rollback"] = json;
        output.json(result);
    }
    Exit::Failed
}
