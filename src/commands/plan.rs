use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    flags::{Intent, Planning},
    show::{self, progress},
};

/// Show what apply would change, field by field; writes nothing
///
/// The server's dry run is compared with the live objects, so defaults never show as
/// changes. A plan that apply would refuse exits with 1.
#[derive(clap::Args)]
pub(crate) struct Plan {
    /// Exit with 2 if there are changes
    #[arg(long)]
    detailed_exitcode: bool,

    /// Show what destroy would remove instead
    #[arg(long)]
    destroy: bool,

    #[command(flatten)]
    intent: Intent,

    #[command(flatten)]
    planning: Planning,
}

impl Plan {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        self.planning.set(&mut options);
        self.intent.set(&mut options);
        let session = app.session(options)?;
        let planned = if self.destroy {
            progress::during(&app.output, "Planning", session.plan_destroy()).await?
        } else {
            progress::during(&app.output, "Planning", session.plan()).await?
        };
        let plan = planned.view();
        if app.output.is_json() {
            app.output.json(json!(plan));
        } else {
            app.output
                .print(show::plan::plan(plan, self.planning.verbose));
        }
        Ok(if !plan.refusals.is_empty() {
            Exit::Failed
        } else if self.detailed_exitcode && plan.has_changes {
            Exit::ChangesPending
        } else {
            Exit::Done
        })
    }
}
