//! A shell in a pod, over a socket: its input and output as binary messages, and its size as text.

use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use futures::{SinkExt, StreamExt};
use lodestate_engine::{Exec, ExecTarget};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::PodChoice;
use crate::{Error, Result, Shared};

/// Output is gathered until it pauses this long, so that a secret is seen whole.
const PAUSE: Duration = Duration::from_millis(25);
/// Output that never pauses is sent after this long, up to the end of its last line.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const LARGEST_PIECE: usize = 256 << 10;

#[derive(Deserialize)]
struct Size {
    columns: u16,
    rows: u16,
}

pub(crate) async fn terminal(mut socket: WebSocket, shared: &Shared, choice: PodChoice) {
    let result = attach(&mut socket, shared, &choice).await;
    super::close(socket, shared, result).await;
}

async fn attach(socket: &mut WebSocket, shared: &Shared, choice: &PodChoice) -> Result<()> {
    let session = super::session(shared).await?;
    let ExecTarget::Pods(pods) = session.exec_target(&choice.instance).await? else {
        return Err(Error::new(
            "a cluster's shell runs on your machine: use `lodestate terminal`",
        ));
    };
    let handle = pods.iter().find(|handle| {
        choice
            .pod
            .as_ref()
            .is_none_or(|pod| *pod == handle.pod.name)
    });
    let handle = handle.ok_or_else(|| Error::new("that pod is not running"))?;
    let mut mask = handle.mask().await?;
    let mut is_closing = shared.is_closing.subscribe();
    let (shell, hang_up) = handle.terminal(choice.container.as_deref()).await?;
    let Exec {
        mut stdin,
        mut stdout,
        mut resize,
        exit,
        ..
    } = shell;
    let (mut to_page, mut from_page) = socket.split();
    let input = async {
        while let Some(Ok(message)) = from_page.next().await {
            match message {
                Message::Binary(keys) => drop(stdin.write_all(&keys).await),
                Message::Text(size) => serde_json::from_str(&size)
                    .into_iter()
                    .for_each(|Size { columns, rows }| resize(columns, rows)),
                _ => {}
            }
        }
    };
    let mut has_ended = false;
    let output = async {
        let mut held = Vec::new();
        while let Some(text) = gather(&mut stdout, &mut held).await {
            let masked = shared.workspace.masker.text(&mask.text(&text).await?);
            to_page
                .send(Message::binary(masked))
                .await
                .map_err(Error::new)?;
        }
        let code = exit.await?;
        has_ended = true;
        to_page
            .send(format!("\nThe shell ended with code {code}.").into())
            .await
            .map_err(Error::new)
    };
    let result = tokio::select! {
        () = input => Ok(()),
        _ = is_closing.wait_for(|it| *it) => Ok(()),
        result = output => result,
    };
    if !has_ended {
        hang_up.await;
    }
    result
}

/// The next piece of output; none at its end. `held` keeps an unfinished line or
/// character for the next call.
async fn gather(output: &mut (impl AsyncRead + Unpin), held: &mut Vec<u8>) -> Option<String> {
    if held.utf8_chunks().all(|chunk| chunk.valid().is_empty())
        && !matches!(output.read_buf(held).await, Ok(1..))
    {
        return None;
    }
    let start = tokio::time::Instant::now();
    let end = loop {
        if !matches!(
            tokio::time::timeout(PAUSE, output.read_buf(held)).await,
            Ok(Ok(1..))
        ) {
            break held.len()
                - held
                    .utf8_chunks()
                    .last()
                    .map_or(0, |chunk| chunk.invalid().len());
        }
        if start.elapsed() > LONGEST_WAIT || held.len() > LARGEST_PIECE {
            break held
                .iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(held.len(), |newline| newline + 1);
        }
    };
    Some(String::from_utf8_lossy(held.drain(..end).as_slice()).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn output_is_gathered_across_reads_and_never_split_inside_a_character() {
        let mut held = Vec::new();
        let mut output = b"hunt".chain(&b"er2 \xc3"[..]);
        assert_eq!(gather(&mut output, &mut held).await.unwrap(), "hunter2 ");
        assert_eq!(gather(&mut &b"\xa9"[..], &mut held).await.unwrap(), "é");
        assert_eq!(gather(&mut &b""[..], &mut held).await, None);
    }
}
