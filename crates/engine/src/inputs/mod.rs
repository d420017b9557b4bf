//! What a run reads from this machine and from downloads: files, manifests and the lock file.

mod bundle;
pub(crate) mod documents;
mod files;
pub(crate) mod folders;
pub(crate) mod git;
mod lockfile;
pub(crate) mod secrets;
pub(crate) mod sops;

pub(crate) use bundle::Bundle;
pub(crate) use files::{InputFiles, glob, is_under};
pub(crate) use lockfile::{LockFile, Pinned, Pinning};
