use std::sync::Arc;

use crate::{
    app::App,
    failure::{Exit, Result},
    flags::{Coverage, Execution, Planning},
    review::Reviewer,
    show::progress,
};

/// Remove what the project has applied, in reverse order
///
/// It works from state, so only the instances that hold credentials need to be valid.
/// Volumes and whatever else holds data are kept, and generated secrets and keys are
/// retired, unless --delete-data is given.
#[derive(clap::Args)]
pub(crate) struct Destroy {
    #[command(flatten)]
    execution: Execution,

    #[command(flatten)]
    coverage: Coverage,

    #[command(flatten)]
    planning: Planning,
}

impl Destroy {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        let mut options = app.options();
        self.coverage.set(&mut options);
        self.planning.set(&mut options);
        self.execution.set(&mut options);
        let session = app.session(options)?;
        let planned = progress::during(&app.output, "Planning", session.plan_destroy()).await?;
        let reviewer = Reviewer {
            app: app.clone(),
            consent: self.execution.consent(),
            verbose: self.planning.verbose,
        };
        Ok(reviewer.carry_out(&session, planned).await?.finish(app))
    }
}
