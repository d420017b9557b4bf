//! What a run reads from this machine and from downloads: files, manifests and the lock file.

mod bundle;
pub(crate) mod documents;
mod files;
mod lockfile;

pub(crate) use bundle::Bundle;
pub(crate) use files::{InputFiles, glob};
pub(crate) use lockfile::{LockFile, Pinned, Pinning};
