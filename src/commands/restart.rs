use std::time::Duration;

use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    flags,
    show::progress,
    text::{self, Text},
};

/// Roll the pods of instances, and wait until the new ones are ready
///
/// The next plan shows no change for it.
#[derive(clap::Args)]
pub(crate) struct Restart {
    /// Workloads, databases, charts or composites
    #[arg(required = true, value_name = "INSTANCE")]
    instances: Vec<String>,

    /// How long an instance that sets no timeout may take, such as 90s or 10m [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    timeout: Option<Duration>,
}

impl Restart {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        options.timeout = self.timeout;
        let session = app.session(options)?;
        let restarted =
            progress::during(&app.output, "Restarting", session.restart(&self.instances)).await?;
        app.output.result(json!({"restarted": restarted}), || {
            Text::of(text::PLAIN, format!("Restarted {}.", restarted.join(", ")))
        });
        Ok(Exit::Done)
    }
}
