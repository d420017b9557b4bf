//! What a run reads from this machine and from downloads: files, manifests and the lock file.

mod bundle;
mod checkouts;
pub(crate) mod documents;
mod files;
pub(crate) mod folders;
pub(crate) mod git;
mod lockfile;
pub(crate) mod references;
pub(crate) mod seal;
pub(crate) mod secrets;
pub(crate) mod sops;

pub(crate) use bundle::Bundle;
pub use checkouts::Checkouts;
pub(crate) use files::{InputFiles, glob};
pub(crate) use lockfile::{LockFile, Pinned, Pinning};
