//! Keeps the project's health current for every open page.

use std::{future::pending, sync::Arc, time::Duration};

use futures::StreamExt;
use lodestate_engine::{Health, InstanceStatus, Kept};
use serde::Serialize;
use ts_rs::TS;

use crate::{Result, Shared, project::Snapshot, run::Run};

const RETRY: Duration = Duration::from_secs(15);

#[derive(Default, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Status")]
pub(crate) struct Report {
    /// False while nothing has been heard, and then the rest says nothing.
    is_known: bool,
    /// When the last run began that changed the project.
    applied_at: Option<String>,
    /// Only those that have been applied.
    instances: Vec<InstanceStatus>,
    kept: Vec<Kept>,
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
            () = rewired => drop(shared.health.send_replace(Report::default())),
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
    let mut statuses = snapshot
        .onlooker(project, Arc::new(drop))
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
            is_known: true,
            applied_at: status.applied_at.map(|it| it.to_string()),
            instances,
            kept: status.kept,
            warnings: status.warnings,
            error: None,
        });
    }
    Ok(())
}
