//! Running one of the user's tools to its end.

use std::{
    path::PathBuf,
    process::{Output, Stdio},
    time::Duration,
};

use tokio::{
    io::AsyncWriteExt,
    process::Command,
    sync::{OnceCell, Semaphore, SemaphorePermit},
};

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

/// A program that is found when it is first needed, and runs as often at a time as there are processors.
pub(crate) struct Tool {
    path: OnceCell<Result<PathBuf>>,
    turns: Semaphore,
}

impl Default for Tool {
    fn default() -> Self {
        let processors = std::thread::available_parallelism();
        Self {
            path: OnceCell::new(),
            turns: Semaphore::new(processors.map_or(2, std::num::NonZero::get).clamp(2, 8)),
        }
    }
}

impl Tool {
    /// `find` runs only the first time.
    pub(crate) async fn path(
        &self,
        find: impl Future<Output = lodestate_download::Result<PathBuf>>,
    ) -> Result<PathBuf> {
        let find = || async { Ok(find.await?) };
        self.path.get_or_init(find).await.clone()
    }

    pub(crate) async fn turn(&self) -> Result<SemaphorePermit<'_>> {
        self.turns.acquire().await.map_err(Error::new)
    }
}
