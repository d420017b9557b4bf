//! Commands that act on what has been applied, and leave it as the project describes it.

mod backups;
mod context;
mod one_off;
mod restart;
mod restore;

pub(crate) use backups::Backups;
pub use backups::Snapshot;
pub(crate) use context::CommandContext;
pub use one_off::RunOptions;
pub(crate) use one_off::run;
pub(crate) use restart::restart;
pub(crate) use restore::restore;
