use std::sync::Arc;

use crate::{
    app::App,
    failure::{Exit, Result},
    flags::{Execution, Permits, Planning},
    review::Reviewer,
    show::progress,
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
        let session = app.session(options)?;
        let planned = progress::during(&app.output, "Planning", session.plan()).await?;
        let reviewer = Reviewer {
            app: app.clone(),
            yes: self.execution.yes,
            verbose: self.planning.verbose,
        };
        reviewer.carry_out(&session, planned).await
    }
}
