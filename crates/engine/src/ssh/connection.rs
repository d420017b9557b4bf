//! One shared connection, and the sessions in it.
//!
//! Its first session only reads its input. When this process ends, however it does, that
//! input closes and the connection goes.

use std::{
    path::Path,
    process::{ExitStatus, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use lodestate_model::servers::Server;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    process::{Child, Command},
    task::JoinSet,
};

use super::{
    host_key::Trust,
    login::{self, OFFERED, PRIVATE_KEY, SOCKET, cannot_run},
    script::{START, Script, quoted},
};
use crate::{
    code::Code,
    error::{Error, Result},
    memo::Memo,
};

/// Any login shell reads this alike. sudo drops the variable that says where SSH has arrived.
const AS_ROOT: &str = r#"sh -c 'if [ "$(id -u)" = 0 ]; then exec bash -s "$SSH_CONNECTION"; else exec sudo -n bash -s "$SSH_CONNECTION"; fi'"#;
const ERRORS: &str = "errors";
/// The exit code of `ssh` itself.
const LOST: i32 = 255;
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(crate) struct Connection {
    master: Mutex<Child>,
    folder: TempDir,
    /// The key that the server has shown.
    pub(crate) host_key: String,
    forwards: Memo<u16, Result<()>>,
    is_mentioned: AtomicBool,
}

/// A script that goes on for as long as this is kept. It is sent a line now and then.
pub(crate) struct Held {
    child: Mutex<Child>,
    _heartbeat: JoinSet<()>,
}

/// A way into a server for the user's own commands.
pub struct Shell(pub(crate) Arc<Connection>);

impl Connection {
    pub(super) async fn open(server: &Server, trust: &Trust) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("lodestate-").tempdir();
        let folder = folder.map_err(cannot_run)?;
        let path = |name| folder.path().join(name);
        let errors = std::fs::File::create(path(ERRORS)).map_err(cannot_run)?;
        let mut master = login::master(server, trust, folder.path()).await?;
        master.arg(format!("echo; echo '{START}'; cat >/dev/null"));
        let mut master = piped(&mut master)
            .stderr(errors)
            .spawn()
            .map_err(cannot_run)?;
        let is_open = says(&mut master, START).await;
        let _ = std::fs::remove_file(path(PRIVATE_KEY));
        let read = |name| std::fs::read_to_string(path(name)).unwrap_or_default();
        let host_key = read(OFFERED).trim().to_owned();
        if !is_open {
            let _ = master.wait().await;
            return Err(refusal(trust, &host_key, &read(ERRORS)));
        }
        Ok(Self {
            master: Mutex::new(master),
            folder,
            host_key,
            forwards: Memo::default(),
            is_mentioned: AtomicBool::new(false),
        })
    }

    /// True once, so that a run which plans again tells of its host key only the first time.
    pub(crate) fn is_first_mention(&self) -> bool {
        !self.is_mentioned.swap(true, Ordering::Relaxed)
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.master.lock().try_wait(), Ok(None))
    }

    /// An `ssh` in this connection. It never opens one of its own, which would check no pin.
    fn session(&self) -> Command {
        let mut command = login::ssh(self.folder.path());
        command.args(session_flags());
        command
    }

    /// Runs `script` as root, with the content of a file as its `input`. Returns what it prints.
    pub(crate) async fn run(&self, script: &Script, input: Option<&Path>) -> Result<String> {
        let mut child = self.start(script).await?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some((path, mut stdin)) = input.zip(stdin) {
                let mut file = tokio::fs::File::open(path).await?;
                // A script that stops reading says why itself.
                let _ = tokio::io::copy(&mut file, &mut stdin).await;
            }
            std::io::Result::Ok(())
        };
        let (fed, output) = tokio::join!(feed, child.wait_with_output());
        fed.map_err(|error| {
            Error::of(
                Code::File,
                format!(
                    "cannot read {}: {error}",
                    input.unwrap_or(Path::new("")).display()
                ),
            )
        })?;
        let output = output.map_err(cannot_run)?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        match stdout.split_once(&format!("\n{START}\n")) {
            Some((_, own)) if output.status.success() => Ok(own.to_owned()),
            own => Err(failure(output.status, own.is_some(), &output.stderr)),
        }
    }

    /// Runs `script` as root, and keeps it running once it has printed `line`. None if it ends first.
    pub(crate) async fn hold(&self, script: &Script, line: &str) -> Result<Option<Held>> {
        let mut child = self.start(script).await?;
        if !says(&mut child, line).await {
            let output = child.wait_with_output().await.map_err(cannot_run)?;
            return match output.status.success() {
                true => Ok(None),
                false => Err(failure(output.status, true, &output.stderr)),
            };
        }
        let mut heartbeat = JoinSet::new();
        if let Some(mut stdin) = child.stdin.take() {
            heartbeat.spawn(async move {
                while stdin.write_all(b"\n").await.is_ok() {
                    tokio::time::sleep(HEARTBEAT).await;
                }
            });
        }
        Ok(Some(Held {
            child: Mutex::new(child),
            _heartbeat: heartbeat,
        }))
    }

    async fn start(&self, script: &Script) -> Result<Child> {
        let mut command = self.session();
        let command = piped(command.args(["server", AS_ROOT])).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(cannot_run)?;
        if let Some(stdin) = &mut child.stdin {
            // If it has ended already, its errors say why.
            let _ = stdin.write_all(script.text().as_bytes()).await;
        }
        Ok(child)
    }

    /// A stream to a `port` on the server's loopback.
    pub(super) async fn dial(&self, port: u16) -> Result<UnixStream> {
        let forward = async {
            let mut command = self.session();
            let route = format!("./{port}:127.0.0.1:{port}");
            let command = command.args(["-O", "forward", "-L", &route, "server"]);
            let output = command.stdin(Stdio::null()).output().await;
            let output = output.map_err(cannot_run)?;
            match output.status.success() {
                true => Ok(()),
                false => Err(failure(output.status, true, &output.stderr)),
            }
        };
        self.forwards.get(port, forward).await?;
        let socket = self.folder.path().join(port.to_string());
        UnixStream::connect(socket).await.map_err(cannot_run)
    }

    /// Whether its `sshd` has refused to forward a port.
    pub(crate) fn refuses_forwarding(&self) -> bool {
        let errors = std::fs::read_to_string(self.folder.path().join(ERRORS));
        errors.is_ok_and(|it| it.contains("administratively prohibited"))
    }
}

impl Held {
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.child.lock().try_wait(), Ok(None))
    }
}

impl Shell {
    /// The `ssh` that runs `words` as the login's user, each as it is, or else that user's shell.
    pub fn command(&self, words: &[String], has_terminal: bool) -> Command {
        let mut command = Command::new("ssh");
        command
            .current_dir(self.0.folder.path())
            .args(session_flags())
            .args([if has_terminal { "-t" } else { "-T" }, "server"])
            .args(words.iter().map(|it| quoted(it)));
        command
    }
}

fn session_flags() -> [&'static str; 8] {
    [
        "-F",
        "/dev/null",
        "-S",
        SOCKET,
        "-o",
        "ProxyCommand=false",
        "-o",
        "LogLevel=ERROR",
    ]
}

fn piped(command: &mut Command) -> &mut Command {
    command.stdin(Stdio::piped()).stdout(Stdio::piped())
}

/// Whether `child` prints `line` before it ends.
async fn says(child: &mut Child, line: &str) -> bool {
    let Some(stdout) = &mut child.stdout else {
        return false;
    };
    let mut lines = BufReader::new(stdout).split(b'\n');
    while let Ok(Some(next)) = lines.next_segment().await {
        if next == line.as_bytes() {
            return true;
        }
    }
    false
}

/// Why a login has failed, given the `errors` of `ssh` and the key that the server has `offered`.
fn refusal(trust: &Trust, offered: &str, errors: &str) -> Error {
    let is_over_key = errors.contains("Host key verification failed") && offered.contains(" AAAA");
    if is_over_key && trust.key().is_some() {
        return trust.mismatch(offered);
    }
    // The rest is a banner about attacks.
    let telling = errors.lines().map(str::trim).filter(|line| {
        let is_cause = ["SHA256:", "Offending", "ssh-keygen", "Host key", "No "];
        !line.is_empty() && (!is_over_key || is_cause.iter().any(|it| line.starts_with(it)))
    });
    let cause = Vec::from_iter(telling).join("\n");
    match is_over_key {
        true => Error::of(
            Code::PinMismatch,
            format!("ssh does not trust its host key, so nothing was sent to it:\n{cause}"),
        ),
        false => Error::of(Code::ServerUnreachable, format!("cannot log in: {cause}")),
    }
}

fn failure(status: ExitStatus, has_begun: bool, stderr: &[u8]) -> Error {
    let said = String::from_utf8_lossy(stderr);
    let said = said.trim();
    if status.code() == Some(LOST) {
        return Error::of(Code::ServerUnreachable, "the connection was lost").add_line(said);
    }
    match has_begun {
        true if said.contains('\n') => Error::of(Code::Server, "it ends with").add_line(said),
        true => Error::of(Code::Server, said),
        false => Error::of(
            Code::Server,
            format!("its user must be root, or have sudo with no password: {said}"),
        ),
    }
}
