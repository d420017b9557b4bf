//! Restarts, backups and restores.

use std::sync::Arc;

use lodestate_engine::Session;
use serde::Deserialize;

use super::progress::{Goal, Operation, Phase, Run};
use crate::{Error, Result, Shared};

/// An operation, and the environment that the user saw when asking for it.
#[derive(Deserialize)]
pub(crate) struct Order {
    environment: Option<String>,
    #[serde(flatten)]
    operation: Operation,
}

/// Begins an operation.
pub(crate) async fn operate(shared: Arc<Shared>, order: Order) -> Result<()> {
    let Order {
        environment,
        operation,
    } = order;
    let runner = &shared.runner;
    let _turn = runner.turn().await?;
    let snapshot = shared.workspace.current().await?;
    if snapshot.environment() != environment.as_deref() {
        return Err(Error::stale(
            "the environment has changed, so nothing was done",
        ));
    }
    let session = snapshot.onlooker(snapshot.applied()?, runner.events());
    *runner.session.lock() = Some(session.clone());
    let goal = Goal {
        operation: Some(operation.clone()),
        ..Goal::default()
    };
    runner.begin(Run::new(Phase::Applying, goal));
    let run = runner.run.clone();
    tokio::spawn(async move {
        let result = carry_out(&session, operation).await;
        run.send_modify(|run| run.conclude(result));
    });
    Ok(())
}

/// Returns what was done, as a sentence.
async fn carry_out(session: &Session, operation: Operation) -> Result<String> {
    match operation {
        Operation::Restart { instance } => {
            let workloads = session.restart(&[instance]).await?;
            Ok(format!("Restarted {}.", workloads.join(", ")))
        }
        Operation::Backup { instance } => {
            let id = session.back_up(&instance).await?;
            Ok(format!("Backed up `{instance}` as snapshot `{id:.8}`."))
        }
        Operation::Restore {
            instance,
            snapshot: id,
        } => {
            let all = session.snapshots(&instance).await?;
            let gone = || Error::new(format!("`{instance}` no longer has the snapshot `{id:.8}`"));
            let snapshot = all.iter().find(|it| it.id == id).ok_or_else(gone)?;
            session.restore(&instance, snapshot).await?;
            Ok(format!("Restored `{instance}` from snapshot `{id:.8}`."))
        }
    }
}
