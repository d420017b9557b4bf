//! Backups with restic. [`lodestate_model::backups`] says how the commands use what is declared here.

mod repository;
mod schedule;
mod unit;

pub use repository::Repository;
pub(crate) use schedule::{BackupArgs, BackupSource, volume_name};
pub(crate) use unit::RepositoryUnit;
