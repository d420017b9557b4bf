//! Background processes that outlive their starter, and that a later run can find and stop.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use lodestate_download::{files::write_private, on};

use crate::error::Result;

/// A process, recorded in `NAME.pid` as its id, its start time and the boot it belongs to.
///
/// The kernel reuses ids, so a process counts as ours only while all three match.
#[derive(Debug, Clone)]
pub struct Process {
    file: PathBuf,
}

impl Process {
    /// The process recorded under this name in `dir`, whether or not it runs.
    pub fn named(dir: &Path, name: &str) -> Self {
        Self {
            file: dir.join(format!("{name}.pid")),
        }
    }

    /// Starts `command` out of reach of the terminal's Ctrl-C, with its output in `NAME.log`.
    pub fn spawn(dir: &Path, name: &str, command: &mut Command) -> Result<Self> {
        let process = Self::named(dir, name);
        let log = File::create(process.log()).map_err(on("create", &process.log()))?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().map_err(on("open", &process.log()))?)
            .stderr(log);
        std::os::unix::process::CommandExt::process_group(command, 0);
        let mut child = command
            .spawn()
            .map_err(on("run", Path::new(command.get_program())))?;
        let recorded = process.record(child.id());
        if recorded.is_err() {
            let _ = child.kill();
        }
        // A starter that lives on, such as the designer, would otherwise collect zombies.
        std::thread::spawn(move || child.wait());
        recorded.map(|()| process)
    }

    /// Records a child that was started elsewhere.
    pub fn record(&self, id: u32) -> Result<()> {
        Ok(write_private(
            &self.file,
            &identity(id).unwrap_or_default(),
        )?)
    }

    /// The process's id while it runs.
    pub fn id(&self) -> Option<u32> {
        let recorded = fs::read_to_string(&self.file).ok()?;
        let id = recorded.split(' ').next()?.parse().ok()?;
        (identity(id)? == recorded).then_some(id)
    }

    /// Where its output goes.
    pub fn log(&self) -> PathBuf {
        self.file.with_extension("log")
    }

    /// The last lines of its output.
    pub fn tail(&self) -> String {
        let bytes = fs::read(self.log()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }

    /// Kills the process and waits until it is gone. There is no grace: its data is disposable.
    pub fn stop(&self) {
        if let Some(id) = self
            .id()
            .and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?))
        {
            // It may have ended by itself just now.
            let _ = rustix::process::kill_process(id, rustix::process::Signal::KILL);
        }
        let deadline = Instant::now() + Duration::from_secs(10);
        while self.id().is_some() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Stops every process that is recorded in `dir`.
pub fn stop_all(dir: &Path) {
    let files = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    files
        .filter(|file| file.extension() == Some("pid".as_ref()))
        .for_each(|file| Process { file }.stop());
}

fn identity(id: u32) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    // The program's name comes before, in parentheses, and may itself hold spaces and parentheses.
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    let state = fields.next()?;
    let started = fields.nth(18)?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    (state != "Z").then(|| format!("{id} {started} {}\n", boot.trim()))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_reused_id_is_never_signalled() {
        let dir = tempfile::tempdir().unwrap();
        let sleeper =
            Process::spawn(dir.path(), "sleeper", Command::new("sleep").arg("60")).unwrap();
        let id = sleeper.id().unwrap();
        let earlier = Process::named(dir.path(), "earlier");
        let boot = identity(id).unwrap().rsplit(' ').next().unwrap().to_owned();
        fs::write(&earlier.file, format!("{id} 1 {boot}")).unwrap();

        earlier.stop();
        assert_eq!((earlier.id(), sleeper.id()), (None, Some(id)));
        stop_all(dir.path());
        assert_eq!(sleeper.id(), None);
    }
}
