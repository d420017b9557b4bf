//! The folder that holds all of a test run's files, and the watchdog that removes it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use crate::names::unique;

/// The watchdog is kept for its standard input, which closes when this process ends.
static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let mut folder = tempfile::Builder::new();
    let root = folder
        .prefix("lodestate-test-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .unwrap()
        .keep();
    let watchdog = Command::new("sh")
        .args(["-c", include_str!("watchdog.sh"), "watchdog"])
        .arg(&root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .expect("start the watchdog");
    (root, watchdog)
});

pub(crate) fn scratch_root() -> &'static Path {
    &ROOT.0
}

/// A new, empty folder that is removed when the test process ends.
pub fn scratch(label: &str) -> PathBuf {
    let dir = ROOT.0.join(unique(label));
    fs::create_dir(&dir).unwrap();
    dir
}

/// Writes a file in a folder of its own.
pub(crate) fn scratch_file(name: &str, text: &str) -> PathBuf {
    let path = scratch("file").join(name);
    fs::write(&path, text).unwrap();
    path
}
