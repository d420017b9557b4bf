//! Keeps the project's health current for every open page.

use std::{future::pending, time::Duration};

use futures::StreamExt;
use lodestate_engine::{Health, InstanceStatus};
use serde::Serialize;
use ts_rs::TS;

use crate::{Result, Shared, project::Snapshot, run::Run};

const RETRY: Duration = Duration::from_secs(15);

#[derive(Default, Serialize, TS)]
#[ts(rename = "Status")]
pub(crate) struct Report {
    /// Only those that have been applied.
    instances: Vec<InstanceStatus>,
    warnings: Vec<String>,
    error: Option<String>,
}

/// Watches the clusters, and connects anew whenever that may lead elsewhere. Never ends.
pub(crate) async fn follow(shared: &Shared) {
    let mut snapshots = shared.workspace.snapshots();
    let mut runs = shared.runner.runs();
    loop {
        let snapshot = snapshots.borrow_and_update().clone();
        let connection = snapshot.connection();
        let watching = async {
            if let Err(error) = watch(shared, &snapshot).await {
                shared.health.send_replace(Report {
                    error: Some(error.to_string()),
                    ..Report::default()
                });
            }
            tokio::time::sleep(RETRY).await;
        };
        let rewired = async {
            drop(
                snapshots
                    .wait_for(|next| next.connection() != connection)
                    .await,
            )
        };
        // An apply may have made the credentials of another cluster.
        let applied = async {
            drop(runs.wait_for(Run::is_applying).await);
            drop(runs.wait_for(|run| !run.is_applying()).await);
        };
        tokio::select! {
            () = watching => {}
            () = rewired => {}
            () = applied => {}
        }
    }
}

async fn watch(shared: &Shared, snapshot: &Snapshot) -> Result<()> {
    let Some(project) = snapshot
        .project
        .clone()
        .filter(|project| project.state.cluster.is_some())
    else {
        shared.health.send_replace(Report::default());
        return pending().await;
    };
    let mut statuses = shared
        .workspace
        .quiet_session(project)
        .monitor(None)
        .await?;
    while let Some(status) = statuses.next().await {
        let mut instances = status.instances;
        instances
            .retain(|instance| instance.health != Health::Missing || !instance.objects.is_empty());
        shared
            .workspace
            .mark_deployed(
                instances
                    .iter()
                    .map(|instance| instance.name.clone())
                    .collect(),
            )
            .await?;
        shared.health.send_replace(Report {
            instances,
            warnings: status.warnings,
            error: None,
        });
    }
    Ok(())
}
