use std::time::Duration;

use lodestate_engine::{Code, Snapshot};
use serde_json::json;

use crate::{
    app::App,
    ask,
    failure::{Exit, Failure, Result},
    flags,
    show::{progress, snapshots},
    text::{self, Text},
};

/// Replace the data of a database server or a workload by a snapshot's
///
/// All that was written since is lost. If the restore fails, the data is as it was.
#[derive(clap::Args)]
pub(crate) struct Restore {
    /// An instance whose input resticRepo is wired
    instance: String,

    /// The start of an id that `backup --list` shows, or `latest` [default: the last complete one,
    /// unless the data has begun anew since another]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    snapshot: Option<String>,

    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,

    /// How long to wait for a backup to end, and for each pod to start, such as 90s or 10m [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    timeout: Option<Duration>,
}

impl Restore {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        options.timeout = self.timeout;
        let session = app.session(options)?;
        let instance = &self.instance;
        let all = progress::during(&app.output, "Reading", session.snapshots(instance)).await?;
        let snapshot = self.choose(&all)?;
        let described = snapshots::describe(snapshot);
        app.output.say(Text::of(
            text::PLAIN,
            format!("All data of {instance} will be replaced by {described}."),
        ));
        if !snapshot.is_complete {
            app.output.warn("it lacks files that could not be read");
        }
        if !self.yes {
            ask::confirm(app, "Restore it?").await?;
        }
        progress::during(
            &app.output,
            "Restoring",
            session.restore(instance, snapshot),
        )
        .await?;
        app.output
            .result(json!({"instance": instance, "snapshot": snapshot}), || {
                Text::of(
                    text::PLAIN,
                    format!("Restored {instance} from snapshot {:.8}.", snapshot.id),
                )
            });
        Ok(Exit::Done)
    }

    fn choose<'a>(&self, all: &'a [Snapshot]) -> Result<&'a Snapshot> {
        let instance = &self.instance;
        let list = format!("`lodestate backup {instance} --list` shows its snapshots");
        let Some(start) = self.snapshot.as_ref().filter(|it| *it != "latest") else {
            return self.last(all);
        };
        match Vec::from_iter(all.iter().filter(|it| it.id.starts_with(start)))[..] {
            [only] => Ok(only),
            [] => Err(Failure::of(
                Code::NotFound,
                format!("`{instance}` has no snapshot {start}; {list}"),
            )),
            _ => Err(Failure::of(
                Code::Usage,
                format!("several snapshots start with {start}; {list}"),
            )),
        }
    }

    /// In a rebuilt cluster the last snapshot may be of the new, empty database, so the user has to choose.
    fn last<'a>(&self, all: &'a [Snapshot]) -> Result<&'a Snapshot> {
        let instance = &self.instance;
        let mut newest_first = all.iter().rev().filter(|it| it.is_complete);
        let none = || format!("`{instance}` has no complete snapshot");
        let last = newest_first
            .next()
            .ok_or_else(|| Failure::of(Code::NotFound, none()))?;
        match newest_first.find(|it| it.origin != last.origin) {
            Some(earlier) if self.snapshot.is_none() => Err(Failure::of(
                Code::Usage,
                format!(
                    "the data of `{instance}` has begun anew, so choose with --snapshot:\n  \
                     the last from before is {}\n  the last since is {}",
                    snapshots::describe(earlier),
                    snapshots::describe(last)
                ),
            )),
            _ => Ok(last),
        }
    }
}
