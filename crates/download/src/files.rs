//! Where files live, and how they are kept private and consistent across processes.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::error::{Error, Result, on};

/// This user's cache folder, created if need be. `LODESTATE_CACHE` overrides it.
pub fn cache_dir() -> Result<PathBuf> {
    let default = || dirs::cache_dir().map(|dir| dir.join("lodestate"));
    private_dir(
        &dir_from_env("LODESTATE_CACHE")
            .or_else(default)
            .ok_or(Error::NoCache)?,
    )
}

/// The folder that `variable` names, unless it is unset or empty.
pub fn dir_from_env(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Creates a folder that other users cannot enter, and gives its absolute path.
pub fn private_dir(path: &Path) -> Result<PathBuf> {
    let mut builder = DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(path)
        .and_then(|()| std::path::absolute(path))
        .map_err(on("create", path))
}

/// Writes a file that only this user can read. Readers see all of it or none.
pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(on("write", path))
}

/// Waits for a lock that lasts until the file is dropped or the process dies.
pub async fn lock(path: PathBuf) -> Result<File> {
    blocking(move || {
        File::create(&path)
            .and_then(|file| file.lock().map(|()| file))
            .map_err(on("lock", &path))
    })
    .await
}

pub(crate) fn digest_of(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 18];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// Runs slow file work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
