//! What is deployed: health, outputs, logs and terminals.

mod health;
mod logs;
mod terminal;

use axum::extract::ws::{Message, WebSocket};
use lodestate_engine::Session;
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::{
    health::{Report, follow},
    logs::logs,
    terminal::terminal,
};
use crate::{Result, Shared};

/// The instance that a stream is of, and the pod if the user has chosen one.
#[derive(Deserialize)]
pub(crate) struct PodChoice {
    instance: String,
    pod: Option<String>,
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

async fn session(shared: &Shared) -> Result<Session> {
    Ok(shared
        .workspace
        .quiet_session(shared.workspace.current().await?.applied()?))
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
