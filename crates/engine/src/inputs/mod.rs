//! What a run reads from this machine and from downloads: files, manifests and the lock file.

pub(crate) mod documents;
mod files;
mod lockfile;

pub(crate) use files::InputFiles;
pub(crate) use lockfile::{LockFile, Pinning};
