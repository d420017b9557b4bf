//! Folders for decrypted files that a tool can only read from a file system.
//!
//! Each is locked for as long as its run lives, so a later run can tell those that a killed
//! one has left.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

const PREFIX: &str = "lodestate-private-";

/// A folder that only this user can enter, and that goes when this does.
pub(crate) struct PrivateFolder {
    folder: TempDir,
    _lock: File,
}

impl PrivateFolder {
    pub(crate) fn new() -> io::Result<Self> {
        let [memory, disk] = places();
        Self::within(&memory).or_else(|_| Self::within(&disk))
    }

    /// For what may be too large for memory.
    pub(crate) fn on_disk() -> io::Result<Self> {
        Self::within(&std::env::temp_dir())
    }

    fn within(place: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(place.canonicalize()?)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Self {
            folder,
            _lock: lock,
        })
    }

    /// It has no symbolic link in it.
    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn places() -> [PathBuf; 2] {
    ["/dev/shm".into(), std::env::temp_dir()]
}

/// Removes the folders that this user's killed runs have left.
pub(crate) fn clear_abandoned() {
    let entries = places().into_iter().flat_map(fs::read_dir).flatten();
    for entry in entries.flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX) {
            // One that is in use, or someone else's, is not this run's concern.
            let _ = clear(&entry.path());
        }
    }
}

fn clear(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    let is_own = metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw();
    // An empty one may be new, and not locked yet.
    if is_own && fs::read_dir(path)?.next().is_some() {
        let lock = File::open(path)?;
        lock.try_lock()?;
        fs::remove_dir_all(path)?;
    }
    Ok(())
}
