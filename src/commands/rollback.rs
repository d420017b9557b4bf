use std::sync::Arc;

use lodestate_engine::Back;
use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    flags::{self, ALL, Execution, Permits, Planning},
    review::Reviewer,
    show::{self, progress},
};

/// Go back to an earlier revision, as a new one
///
/// It applies that revision's files and vars, which the cluster keeps, so any checkout that
/// finds the state will do. It plans, asks and waits like apply.
///
/// Secrets and data stay as they are today. No Job or migration runs again, no volume
/// shrinks, and no database gets an older version. The plan names what it cannot undo.
#[derive(clap::Args)]
pub(crate) struct Rollback {
    /// A number from `lodestate history` [default: the last good revision before the current one]
    revision: Option<u64>,

    /// Show the plan, and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,

    /// Also take back Jobs, written-out credentials, and the versions of databases and CRDs
    #[arg(long, value_name = "INSTANCE", num_args = 0..=1, require_equals = true, default_missing_value = ALL)]
    force: Vec<String>,

    #[command(flatten)]
    execution: Execution,

    #[command(flatten)]
    permits: Permits,

    #[command(flatten)]
    planning: Planning,
}

impl Rollback {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        let mut options = app.options();
        self.planning.set(&mut options);
        self.permits.set(&mut options);
        self.execution.set(&mut options);
        options.force = flags::permit(&self.force);
        let checkout = app.session(options)?;
        let back = self.revision.map_or(Back::ToPrevious, Back::To);
        let session = progress::during(&app.output, "Reading", checkout.rollback(back)).await?;
        let planned = progress::during(&app.output, "Planning", session.plan()).await?;
        let verbose = self.planning.verbose;
        if self.dry_run {
            let plan = &planned.view();
            app.output
                .result(json!(plan), || show::plan::plan(plan, verbose));
            return Ok(if plan.refusals.is_empty() {
                Exit::Done
            } else {
                Exit::Failed
            });
        }
        let reviewer = Reviewer {
            app: app.clone(),
            consent: self.execution.consent(),
            verbose,
        };
        Ok(reviewer.carry_out(&session, planned).await?.finish(app))
    }
}
