//! Running one of the user's tools to its end.

use std::{
    process::{Output, Stdio},
    time::Duration,
};

use tokio::{io::AsyncWriteExt, process::Command};

use crate::error::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(300);

/// Runs the tool `name` with `input` on its standard input. An exit code is no error.
pub(crate) async fn run(name: &str, command: &mut Command, input: &[u8]) -> Result<Output> {
    let failed = |error| Error::new(format!("cannot run {name}: {error}"));
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command.spawn().map_err(failed)?;
    let stdin = child.stdin.take();
    let feed = async move {
        if let Some(mut stdin) = stdin {
            // A tool that fails early closes the pipe, and its own message says more.
            let _ = stdin.write_all(input).await;
        }
    };
    let both = futures::future::join(feed, child.wait_with_output());
    let seconds = TIMEOUT.as_secs();
    let ((), output) = tokio::time::timeout(TIMEOUT, both)
        .await
        .map_err(|_| Error::new(format!("{name} did not finish within {seconds} s")))?;
    output.map_err(failed)
}

/// How many processes of one tool run at a time.
pub(crate) fn at_once() -> usize {
    let processors = std::thread::available_parallelism();
    processors.map_or(2, std::num::NonZero::get).clamp(2, 8)
}
