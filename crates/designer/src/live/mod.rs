//! What is deployed: health, outputs, history, logs and terminals.

mod health;
mod logs;
mod terminal;

use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket};
use lodestate_engine::{Events, Session};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::{
    health::{Report, follow},
    logs::logs,
    terminal::terminal,
};
use crate::{Result, Shared};

/// The instance that a stream is of, and the pod and the container if the user has chosen them.
#[derive(Deserialize)]
pub(crate) struct PodChoice {
    instance: String,
    pod: Option<String>,
    container: Option<String>,
}

/// The outputs of an instance as last applied; for a composite, those of each child.
pub(crate) async fn outputs(shared: &Shared, instance: &str) -> Result<Value> {
    let mut all = session(shared).await?.outputs().await?;
    let prefix = format!("{instance}/");
    let own = all.remove(instance).unwrap_or_else(|| {
        all.into_iter()
            .filter_map(|(name, outputs)| Some((name.strip_prefix(&prefix)?.to_owned(), outputs)))
            .collect()
    });
    Ok(shared.workspace.masked(own))
}

/// A session on what has been applied, which reports to nobody.
pub(crate) async fn session(shared: &Shared) -> Result<Session> {
    reporting_session(shared, Arc::new(drop)).await
}

async fn reporting_session(shared: &Shared, events: Events) -> Result<Session> {
    let snapshot = shared.workspace.current().await?;
    Ok(snapshot.onlooker(snapshot.applied()?, events))
}

/// Tells the page why a stream has ended, and closes it.
async fn close(mut socket: WebSocket, shared: &Shared, result: Result<()>) {
    if let Err(error) = result {
        let _ = socket
            .send(shared.workspace.masker.text(&error.to_string()).into())
            .await;
    }
    let _ = socket.send(Message::Close(None)).await;
}
