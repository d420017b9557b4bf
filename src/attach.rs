//! Joins this process's streams to a command in a pod. These are the only bytes that
//! bypass `Output`.

use std::{io::IsTerminal, time::Duration};

use crossterm::terminal;
use lodestate_engine::{Error, Exec};
use tokio::io::{self, AsyncWriteExt};

use crate::{
    app::App,
    failure::{Failure, Result},
};

const SIZE_CHECK: Duration = Duration::from_millis(200);

/// Whether a command in a pod should get a terminal.
pub(crate) fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Returns the exit code of `exec`, which has a terminal if `tty`.
pub(crate) async fn attach(app: &App, mut exec: Exec, tty: bool) -> Result<i32> {
    let _raw = tty.then(RawMode::enable).transpose()?;
    let input = async {
        let _ = io::copy(&mut io::stdin(), &mut exec.stdin).await;
        let _ = exec.stdin.shutdown().await;
    };
    // Asking works on every system, which a signal would not.
    let sizes = async {
        let mut known = None;
        while tty && let Ok(size) = terminal::size() {
            if known.replace(size) != Some(size) {
                (exec.resize)(size.0, size.1);
            }
            tokio::time::sleep(SIZE_CHECK).await;
        }
    };
    let steering = async {
        tokio::join!(input, sizes);
        std::future::pending::<std::convert::Infallible>().await
    };
    let output = async {
        let mut stdout = io::stdout();
        let mut stderr = io::stderr();
        match tokio::try_join!(
            io::copy(&mut exec.stdout, &mut stdout),
            io::copy(&mut exec.stderr, &mut stderr)
        ) {
            Ok(_) => Ok(exec.exit.await?),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(0),
            Err(error) => Err(Failure::new(format!(
                "cannot pass on the command's output: {error}"
            ))),
        }
    };
    tokio::select! {
        code = output => code,
        () = app.interrupted() => Err(Error::interrupted().into()),
        never = steering => match never {},
    }
}

/// Hands every key to the pod, Ctrl-C included, until it is dropped.
struct RawMode;

impl RawMode {
    fn enable() -> Result<Self> {
        let enabled = terminal::enable_raw_mode();
        enabled
            .map(|()| Self)
            .map_err(|error| Failure::new(format!("cannot set up the terminal: {error}")))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = terminal::disable_raw_mode();
    }
}
