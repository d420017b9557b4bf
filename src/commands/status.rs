use futures::{StreamExt, stream};
use lodestate_engine::{Health, Status as Snapshot};
use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    show::{progress, status},
};

/// Show the health of what is applied, and the cause of any trouble
///
/// Each instance is healthy, stopped, progressing, degraded or missing; unknown if its
/// objects cannot be read. The exit code is 3 unless all are healthy or stopped. It needs
/// only the right to read, and none to Secrets.
#[derive(clap::Args)]
pub(crate) struct Status {
    /// Only this instance and its children, with every object and pod
    instance: Option<String>,

    /// Keep printing what changes; with --json, one snapshot on each line
    #[arg(short, long)]
    watch: bool,
}

impl Status {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let session = app.session(app.options())?;
        let only = self.instance.as_deref();
        let opening = async {
            if self.watch {
                return session.monitor(only).await;
            }
            Ok(stream::iter([session.status(only).await?]).boxed())
        };
        let snapshots = progress::during(&app.output, "Reading", opening).await?;
        let mut snapshots = std::pin::pin!(snapshots.take_until(app.interrupted()));
        let mut last: Option<Snapshot> = None;
        while !app.output.is_closed()
            && let Some(snapshot) = snapshots.next().await
        {
            match &last {
                _ if self.watch && app.output.is_json() => app.output.json_line(json!(snapshot)),
                None => app.output.result(json!(snapshot), || {
                    status::table(&snapshot, self.instance.is_some())
                }),
                Some(last) => app.output.print(status::changes(last, &snapshot)),
            }
            last = Some(snapshot);
        }
        match last
            .ok_or_else(lodestate_engine::Error::interrupted)?
            .health
        {
            Health::Healthy => Ok(Exit::Done),
            _ => Ok(Exit::Unhealthy),
        }
    }
}
