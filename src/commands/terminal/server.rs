//! A shell or a command on one of the project's servers.

use std::io::{self, IsTerminal};

use lodestate_engine::Shell;

use super::cluster::code;
use crate::{
    app::App,
    failure::{Failure, Result},
};

pub(super) async fn enter(app: &App, shell: &Shell, command: &[String]) -> Result<i32> {
    let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let mut ssh = shell.command(command, has_terminal);
    let spawned = ssh.kill_on_drop(true).spawn();
    let mut ssh = spawned.map_err(Failure::on("run", "ssh".as_ref()))?;
    tokio::select! {
        status = ssh.wait() => status.map(code).map_err(Failure::on("wait for", "ssh".as_ref())),
        () = app.interrupted() => Err(lodestate_engine::Error::interrupted().into()),
    }
}
