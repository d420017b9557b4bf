//! A local shell whose kubectl talks to one of the project's clusters.

use std::{ffi::OsString, io::Write, process::ExitStatus, time::Duration};

use lodestate_model::SecretText;
use tokio::process::Command;

use crate::{
    app::App,
    failure::{Failure, Result},
    text::{self, Text},
};

const GRACE: Duration = Duration::from_secs(2);

pub(super) async fn enter(
    app: &App,
    instance: &str,
    kubeconfig: &SecretText,
    command: &[String],
) -> Result<i32> {
    // A folder, since kubectl and its kin put locks and copies beside the file.
    let write = || {
        let folder = tempfile::Builder::new().prefix("lodestate-").tempdir()?;
        let mut file = tempfile::NamedTempFile::with_prefix_in("kubeconfig-", &folder)?;
        file.write_all(kubeconfig.expose().as_bytes())?;
        Ok((file, folder))
    };
    let (file, folder) =
        write().map_err(Failure::on("write a kubeconfig in", &std::env::temp_dir()))?;
    let shell = || {
        std::env::var_os("SHELL")
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| "sh".into())
    };
    let program = command.first().map_or_else(shell, OsString::from);
    if command.is_empty() {
        let words = format!("this shell's KUBECONFIG leads to `{instance}`; leave it with `exit`");
        app.output
            .say(Text::labelled(text::CYAN.bold(), "note", words));
    }
    let mut child = Command::new(&program);
    child
        .args(command.iter().skip(1))
        .env("KUBECONFIG", file.path())
        .env("LODESTATE_CLUSTER", instance);
    let mut child = child
        .kill_on_drop(true)
        .spawn()
        .map_err(Failure::on("run", program.as_ref()))?;
    tokio::select! {
        status = child.wait() => status.map(code).map_err(Failure::on("wait for", program.as_ref())),
        () = app.interrupted() => {
            // First, since a second signal ends this process with no clean-up.
            drop((file, folder));
            // Ctrl-C has reached the command too, which may want to tidy up.
            let _ = tokio::time::timeout(GRACE, child.wait()).await;
            Err(lodestate_engine::Error::interrupted().into())
        }
    }
}

/// As a shell would report it.
pub(super) fn code(status: ExitStatus) -> i32 {
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal;
    }
    status.code().unwrap_or(1)
}
