use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    show::{history, progress},
};

/// List the applies, rollbacks and destroys, or show one of them
///
/// Each apply, rollback and destroy with changes is a revision, whether or not it succeeded.
/// The last ten are kept, or as many as `state.history` says, and always the one that a
/// rollback would go to.
#[derive(clap::Args)]
pub(crate) struct History {
    /// Show this revision's changes
    revision: Option<u64>,

    /// Print large values in full
    #[arg(short, long)]
    verbose: bool,
}

impl History {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let session = app.session(app.options())?;
        let output = &app.output;
        match self.revision {
            Some(number) => {
                let details = progress::during(output, "Reading", session.revision(number)).await?;
                output.result(json!(details), || history::details(&details, self.verbose));
            }
            None => {
                let all = progress::during(output, "Reading", session.history()).await?;
                output.result(json!(all), || history::table(&session.project().id(), &all));
            }
        }
        Ok(Exit::Done)
    }
}
