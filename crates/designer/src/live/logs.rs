//! An instance's logs, over a socket: lines as binary messages, and remarks as text.

use axum::extract::ws::{Message, WebSocket};
use futures::StreamExt;
use lodestate_engine::{Code, LogLine, LogOptions};

use super::PodChoice;
use crate::{Error, Result, Shared};

const LAST_LINES: u32 = 500;

pub(crate) async fn logs(mut socket: WebSocket, shared: &Shared, choice: PodChoice) {
    let result = send(&mut socket, shared, &choice).await;
    super::close(socket, shared, result).await;
}

async fn send(socket: &mut WebSocket, shared: &Shared, choice: &PodChoice) -> Result<()> {
    let mut options = LogOptions::default();
    (options.follow, options.tail) = (true, Some(LAST_LINES));
    let mut lines = super::session(shared)
        .await?
        .logs(std::slice::from_ref(&choice.instance), options)
        .await?;
    let masker = &shared.workspace.masker;
    loop {
        // The page sends nothing but its goodbye.
        let line = tokio::select! { line = lines.next() => line, _ = socket.recv() => None };
        let message = match line {
            Some(Ok(LogLine { prefix, text, .. })) => {
                let prefix = prefix
                    .map(|prefix| format!("\x1b[36m{prefix}\x1b[0m "))
                    .unwrap_or_default();
                Message::binary(format!("{prefix}{}\n", masker.text(&text)))
            }
            Some(Err(error)) if error.code() == Code::CannotMask => return Err(error.into()),
            Some(Err(error)) => Message::text(masker.text(&error.to_string())),
            None => return Ok(()),
        };
        socket.send(message).await.map_err(Error::new)?;
    }
}
