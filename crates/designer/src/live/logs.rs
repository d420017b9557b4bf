//! An instance's logs, over a socket: lines as binary messages, and remarks as text.

use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket};
use futures::StreamExt;
use lodestate_engine::{Code, Event, LogLine, LogOptions};
use tokio::sync::mpsc;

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
    options.container = choice.container.clone();
    let (reporter, mut events) = mpsc::unbounded_channel();
    let mut lines =
        super::reporting_session(shared, Arc::new(move |event| drop(reporter.send(event))))
            .await?
            .logs(std::slice::from_ref(&choice.instance), options)
            .await?;
    let masker = &shared.workspace.masker;
    loop {
        let line = tokio::select! {
            biased;
            // The page sends nothing but its goodbye.
            _ = socket.recv() => None,
            Some(Event::Notice { message }) = events.recv() => {
                socket.send(Message::text(masker.text(&message))).await.map_err(Error::new)?;
                continue;
            }
            line = lines.next() => line,
        };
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
