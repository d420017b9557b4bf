//! Running programs, and asserting on what they printed.

use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use lodestate_sandbox::internal::Process;
use rustix::process::Pid;
pub use rustix::process::Signal;
use serde_json::Value;

use crate::scratch::scratch;
use crate::wait::{DEADLINE, poll};

/// Runs a command to its end, with nothing on its standard input.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    spawn(command).wait()
}

/// Starts a command, such as a server for one test. It is killed when dropped, or when
/// the test process ends.
#[track_caller]
pub fn spawn(command: &mut Command) -> Running {
    let dir = scratch("run");
    let program = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default();
    let words = std::iter::once(program).chain(command.get_args());
    let line = words
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ");
    // Files, unlike pipes, never fill up, and can be read while the program runs.
    let file = |name| File::create(dir.join(name)).unwrap();
    let spawned = command
        .stdin(Stdio::piped())
        .stdout(file("stdout"))
        .stderr(file("stderr"))
        .spawn();
    let child = spawned.unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
    Process::named(&dir, "child").record(child.id()).unwrap();
    Running {
        child,
        dir,
        line,
        placeholders: Vec::new(),
    }
}

/// A program that has been started.
pub struct Running {
    child: Child,
    dir: PathBuf,
    line: String,
    pub(crate) placeholders: Placeholders,
}

/// Texts that differ from run to run, each with what a snapshot shows in its place.
pub(crate) type Placeholders = Vec<(String, &'static str)>;

impl Running {
    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to its standard input, which stays open until [`Running::wait`].
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        // A program that exits without reading is judged by its output.
        let _ = self.child.stdin.as_mut().unwrap().write_all(input.as_ref());
    }

    /// Sends a signal, such as `Signal::INT`.
    pub fn signal(&mut self, signal: Signal) {
        if !self.has_exited() {
            rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Whether it has ended.
    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// What it has printed so far.
    pub fn output(&mut self) -> Output {
        let code = self
            .child
            .try_wait()
            .unwrap()
            .and_then(|status| status.code());
        let read =
            |name| String::from_utf8_lossy(&fs::read(self.dir.join(name)).unwrap()).into_owned();
        Output {
            exit_code: code,
            stdout: read("stdout"),
            stderr: read("stderr"),
            line: self.line.clone(),
            placeholders: self.placeholders.clone(),
        }
    }

    /// Waits until it has printed `text` on either stream.
    #[track_caller]
    pub fn wait_until_says(&mut self, text: &str) -> Output {
        poll(DEADLINE, || {
            (self.has_exited() || self.output().contains(text)).then_some(())
        });
        self.output().says(text)
    }

    /// Closes its standard input and waits for its end.
    #[track_caller]
    pub fn wait(self) -> Output {
        self.wait_up_to(DEADLINE * 2)
    }

    /// The same, for a program that is known to take long.
    #[track_caller]
    pub fn wait_up_to(mut self, limit: Duration) -> Output {
        drop(self.child.stdin.take());
        let ended = poll(limit, || self.has_exited().then_some(())).is_some();
        let output = self.output();
        assert!(ended, "gave up waiting for the end of {output}");
        output
    }

    /// Sends SIGKILL and waits for its end.
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.signal(Signal::KILL);
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = fs::remove_dir_all(&self.dir);
    }
}

/// What a program printed. The assertions chain, and show both streams when they fail.
#[derive(Debug, Clone)]
pub struct Output {
    /// `None` if it still runs, or if a signal ended it.
    pub exit_code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    pub(crate) line: String,
    pub(crate) placeholders: Placeholders,
}

impl Output {
    /// Asserts exit code 0.
    #[track_caller]
    pub fn ok(&self) -> Self {
        self.code(0)
    }

    /// Asserts an orderly failure: not success, a signal or a Rust panic.
    #[track_caller]
    pub fn fails(&self) -> Self {
        self.check(
            !matches!(self.exit_code, None | Some(0 | 101)),
            format_args!("a failure"),
        )
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn code(&self, code: i32) -> Self {
        self.check(
            self.exit_code == Some(code),
            format_args!("exit code {code}"),
        )
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> Self {
        self.check(self.contains(text), format_args!("{text:?}"))
    }

    /// Asserts that neither stream holds `text`.
    #[track_caller]
    pub fn never_says(&self, text: &str) -> Self {
        self.check(!self.contains(text), format_args!("no {text:?}"))
    }

    /// Whether either stream holds `text`.
    pub fn contains(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    /// Standard output as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("expected JSON ({error}) from {self}"))
    }

    #[track_caller]
    fn check(&self, holds: bool, expected: fmt::Arguments) -> Self {
        assert!(holds, "expected {expected} from {self}");
        self.clone()
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            line,
            exit_code,
            stdout,
            stderr,
            ..
        } = self;
        write!(
            f,
            "`{line}` (exit code {exit_code:?})\n--- stdout\n{stdout}\n--- stderr\n{stderr}"
        )
    }
}
