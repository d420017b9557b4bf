use std::time::Duration;

use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    flags,
    show::{progress, snapshots},
    text::{self, Text},
};

/// Back up a database server or a workload's storage now, or list its snapshots
#[derive(clap::Args)]
pub(crate) struct Backup {
    /// An instance whose input resticRepo is wired
    instance: String,

    /// List its snapshots, and make none
    #[arg(short, long)]
    list: bool,

    /// How long to wait for another backup to end, and for its pod to start, such as 90s or 10m [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    timeout: Option<Duration>,
}

impl Backup {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        options.timeout = self.timeout;
        let session = app.session(options)?;
        let instance = &self.instance;
        if self.list {
            let all = progress::during(&app.output, "Reading", session.snapshots(instance)).await?;
            app.output.result(json!({"snapshots": all}), || {
                snapshots::table(instance, &all)
            });
        } else {
            let id = progress::during(&app.output, "Backing up", session.back_up(instance)).await?;
            app.output
                .result(json!({"instance": instance, "snapshot": id}), || {
                    Text::of(
                        text::PLAIN,
                        format!("Backed up {instance} as snapshot {id}."),
                    )
                });
        }
        Ok(Exit::Done)
    }
}
