use std::sync::Arc;

use crate::{
    app::App,
    failure::{Exit, Result},
    flags::{Execution, Permits, Planning},
    review::Reviewer,
    show::progress,
};

#[derive(clap::Args)]
pub(super) struct Rotate {
    /// Generated secrets, or instances with a generated password, such as a database
    #[arg(required = true, value_name = "NAME_OR_INSTANCE")]
    names: Vec<String>,

    #[command(flatten)]
    execution: Execution,

    #[command(flatten)]
    permits: Permits,

    #[command(flatten)]
    planning: Planning,
}

impl Rotate {
    pub(super) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        let mut options = app.options();
        self.planning.set(&mut options);
        self.permits.set(&mut options);
        self.execution.set(&mut options);
        options
            .message
            .get_or_insert(format!("rotate {}", self.names.join(", ")));
        options.rotate = self.names;
        let session = app.session(options)?;
        let planned = progress::during(&app.output, "Planning", session.plan()).await?;
        let reviewer = Reviewer {
            app: app.clone(),
            consent: self.execution.consent(),
            verbose: self.planning.verbose,
        };
        Ok(reviewer.carry_out(&session, planned).await?.finish(app))
    }
}
