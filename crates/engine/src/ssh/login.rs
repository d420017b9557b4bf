//! From a server's settings to the command that logs in.
//!
//! It runs in a private folder and names its own files from there, so that no path of ours
//! meets the expansions of `ssh` or the length limit of a socket.

use std::{io::Write, os::unix::fs::OpenOptionsExt, path::Path, process::Stdio};

use lodestate_model::servers::Server;
use tokio::process::Command;

use super::host_key::Trust;
use crate::{
    code::Code,
    error::{Error, Result},
};

pub(super) const SOCKET: &str = "./control";
/// Where the host key that the server shows is written.
pub(super) const OFFERED: &str = "offered";
pub(super) const PRIVATE_KEY: &str = "key";
const KNOWN: &str = "known";

/// These win over the user's configuration.
const OPTIONS: &[&str] = &[
    "AddKeysToAgent=no",
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=10",
    "ControlMaster=yes",
    "ControlPersist=no",
    "ForwardAgent=no",
    // A certificate changes whenever it is renewed, so it is the plain key that is pinned.
    "HostKeyAlgorithms=-*-cert-*",
    r#"KnownHostsCommand=/bin/sh -c 'echo "$1 $2" >offered' sh %t %K"#,
    "LogLevel=ERROR",
    // A refusal to forward is otherwise logged at a lower level.
    "LogVerbose=*:channel_input_open_failure():*",
    "RemoteCommand=none",
    "RequestTTY=no",
    "ServerAliveCountMax=4",
    "ServerAliveInterval=10",
    "UpdateHostKeys=no",
];
/// With these, only our own file says which key is right.
const OWN_TRUST: &[&str] = &[
    "CheckHostIP=no",
    "GlobalKnownHostsFile=/dev/null",
    "HostKeyAlias=server",
    "UserKnownHostsFile=./known",
    "VerifyHostKeyDNS=no",
];

/// An `ssh` that Ctrl-C at the terminal does not reach, since state is still saved through it.
pub(super) fn ssh(folder: &Path) -> Command {
    let mut command = Command::new("ssh");
    command
        .current_dir(folder)
        // `BatchMode` does not reach the `ssh` for a jump host, whose prompt would stop the group.
        .envs([("SSH_ASKPASS_REQUIRE", "force"), ("SSH_ASKPASS", "false")])
        .process_group(0)
        .kill_on_drop(true);
    command
}

/// The command of the shared connection, up to and including the host.
pub(super) async fn master(server: &Server, trust: &Trust, folder: &Path) -> Result<Command> {
    let mut options = Vec::from_iter(OPTIONS.iter().map(|it| (*it).to_owned()));
    if *trust != Trust::FirstUse {
        options.extend(OWN_TRUST.iter().map(|it| (*it).to_owned()));
    }
    match trust {
        Trust::Declared(key) | Trust::Pinned(key) => {
            write(&folder.join(KNOWN), &format!("server {key}\n"))?;
            options.push("StrictHostKeyChecking=yes".into());
        }
        Trust::Any => options.push("StrictHostKeyChecking=accept-new".into()),
        Trust::FirstUse => options.extend(first_use(server, folder).await?),
    }
    if let Some(key) = &server.ssh.private_key {
        let lines = key.expose().lines().map(|it| format!("{}\n", it.trim()));
        write(&folder.join(PRIVATE_KEY), &String::from_iter(lines))?;
        options.push(format!("IdentityFile=./{PRIVATE_KEY}"));
    }
    if let Some(file) = &server.ssh.identity_file {
        let path = existing(&file.0, "identityFile")?;
        let escaped = path.replace('\\', r"\\").replace('"', "\\\"");
        options.push(format!("IdentityFile=\"{}\"", escaped.replace('%', "%%")));
    }
    // Servers hang up after a few wrong keys, and an agent may have many.
    if server.ssh.private_key.is_some() || server.ssh.identity_file.is_some() {
        options.push("IdentitiesOnly=yes".into());
    }
    let mut command = ssh(folder);
    command.args(["-S", SOCKET]);
    command.args(options.iter().flat_map(|it| ["-o", it]));
    command.args(destination(server)?);
    Ok(command)
}

fn destination(server: &Server) -> Result<Vec<String>> {
    let ssh = &server.ssh;
    let config = ssh.config_file.as_ref();
    let config = config.map(|it| existing(&it.0, "configFile")).transpose()?;
    let flags = [
        ("-F", config.map(str::to_owned)),
        ("-l", ssh.user.clone()),
        ("-p", ssh.port.map(|it| it.to_string())),
        ("-J", ssh.jump.clone()),
        ("--", Some(server.ssh_host())),
    ];
    let given = flags
        .into_iter()
        .filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
    Ok(given.flatten().collect())
}

/// The options that heed the user's `known_hosts`, and add nothing to it.
async fn first_use(server: &Server, folder: &Path) -> Result<Vec<String>> {
    let mut command = ssh(folder);
    command.arg("-G").args(destination(server)?);
    let output = command.stdin(Stdio::null()).output().await;
    let settings = output.map_err(cannot_run)?.stdout;
    let settings = String::from_utf8_lossy(&settings);
    let setting = |name: &str| settings.lines().find_map(|it| it.strip_prefix(name));
    if setting("stricthostkeychecking ") == Some("true") {
        return Ok(Vec::new());
    }
    let users = setting("userknownhostsfile ").filter(|it| *it != "none");
    let host = setting("hostname ").unwrap_or_default();
    let known_as = match (setting("hostkeyalias "), setting("port ")) {
        (Some(alias), _) => alias.to_owned(),
        (None, Some("22") | None) => host.to_owned(),
        (None, Some(port)) => format!("[{host}]:{port}"),
    };
    let files = users.into_iter().chain(setting("globalknownhostsfile "));
    for file in files.flat_map(str::split_whitespace) {
        // To `ssh` the plain key of such a host is new, though the user has said whom to trust.
        if has_authority(file, &known_as).await {
            return Ok(vec!["StrictHostKeyChecking=yes".into()]);
        }
    }
    Ok(vec![
        "StrictHostKeyChecking=accept-new".into(),
        format!("UserKnownHostsFile=./{KNOWN} {}", users.unwrap_or_default()),
    ])
}

/// Whether a `@cert-authority` line of this `known_hosts` covers `host`.
async fn has_authority(file: &str, host: &str) -> bool {
    let mut find = Command::new("ssh-keygen");
    let found = find
        .args(["-F", host, "-f", file])
        .stdin(Stdio::null())
        .output()
        .await;
    found.is_ok_and(|it| String::from_utf8_lossy(&it.stdout).contains("\n@cert-authority"))
}

fn existing<'a>(path: &'a str, field: &str) -> Result<&'a str> {
    match std::fs::metadata(path) {
        Ok(_) => Ok(path),
        Err(error) => Err(Error::of(
            Code::File,
            format!("cannot read its `ssh.{field}`, {path}: {error}"),
        )),
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    let mut options = std::fs::File::options();
    let file = options.write(true).create_new(true).mode(0o600).open(path);
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| {
        Error::of(
            Code::File,
            format!("cannot write {}: {error}", path.display()),
        )
    })
}

pub(super) fn cannot_run(error: std::io::Error) -> Error {
    let message = format!("cannot run ssh, which must be OpenSSH 8.5 or later: {error}");
    Error::of(Code::Server, message)
}
