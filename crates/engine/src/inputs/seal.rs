//! Keeps what is read for a composite from git within that one's folder.
//!
//! The loader refuses the paths that such a composite writes and that lead elsewhere. This is for
//! the other ways out: symbolic links, patterns, and files that name files.

use std::{
    io,
    path::{Path, PathBuf},
};

use lodestate_model::paths::normalised;
use sha2::{Digest, Sha256};

use crate::{
    code::Code,
    error::{Error, Result},
};

/// The folder in the cache that has one folder for each commit and `path`.
pub(super) const CACHE: &str = "sealed-composites";

/// Where `cache` keeps the folder `inner` of `commit`.
pub(super) fn folder(cache: &Path, commit: &str, inner: &Path) -> PathBuf {
    let digest = Sha256::digest(inner.as_os_str().as_encoded_bytes());
    let name = format!("{commit}-{}", hex::encode(&digest[..4]));
    normalised(cache).join(CACHE).join(name)
}

/// The folder from git that `path` starts in, if it starts in one.
fn fetched(path: &Path) -> Option<&Path> {
    let is_it = |folder: &&Path| folder.parent().is_some_and(|it| it.ends_with(CACHE));
    path.ancestors().filter(is_it).last()
}

/// A name for such a `path` that is the same on every machine.
pub(super) fn name(path: &Path) -> Option<String> {
    let inner = path.strip_prefix(fetched(path)?.parent()?).ok()?;
    Some(format!("git:{}", inner.display()))
}

/// The sealed folders: all from git, and perhaps one whose composites are being tested.
#[derive(Clone, Default)]
pub(crate) struct Seals(pub(crate) Option<PathBuf>);

impl Seals {
    /// The one that `path` starts in.
    pub(crate) fn around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        fetched(path).or_else(|| path.ancestors().find(|it| Some(*it) == self.0.as_deref()))
    }

    /// Fails if `path` starts in one, and ends outside it.
    pub(super) fn admit(&self, path: &Path) -> io::Result<()> {
        match self.around(path) {
            Some(folder) if !normalised(path).starts_with(folder) || !is_under(path, folder) => {
                Err(io::Error::new(
                    io::ErrorKind::PermissionDenied,
                    "it leads out of its shared composite's folder",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Fails for an encrypted file in one. It could be a copy of one of the user's own.
    pub(crate) fn allow_decrypting(&self, path: &Path) -> Result<()> {
        if self.around(path).is_none() {
            return Ok(());
        }
        let name = name(path).unwrap_or_else(|| path.display().to_string());
        let message = format!(
            "{name} is encrypted, and your keys decrypt nothing for a shared composite: have it take the value as an arg"
        );
        Err(Error::of(Code::File, message))
    }
}

/// Whether the real place of `path` is in that of `folder`. One that does not exist leads nowhere else.
pub(crate) fn is_under(path: &Path, folder: &Path) -> bool {
    let Ok(real) = path.canonicalize() else {
        return true;
    };
    folder.canonicalize().is_ok_and(|it| real.starts_with(it))
}
