//! What the library and the engine agree on about backups.
//!
//! An instance with backups has a CronJob with the label [`LABEL`]. Its pod has the container
//! [`RESTIC`], and for a database the init container [`SOURCE`]. Each takes its action as its
//! arguments, so the commands make their Jobs from that template, as it was applied.
//!
//! | Command | A database | Volumes |
//! |---|---|---|
//! | `backup` | source `dump`, restic `backup` | restic `backup` |
//! | `backup --list` | restic `list` | the same |
//! | `restore` | restic `fetch ID`, source `load`, [`AFTER_RESTORE`] | restic `stage ID`; the workload [`STOPS`]; restic `swap` |

/// On the CronJob and its pods, with its name.
pub const LABEL: &str = "lodestate.dev/backup";
/// The container that has restic.
pub const RESTIC: &str = "restic";
/// The container that has the database's client.
pub const SOURCE: &str = "source";
/// The folder that a snapshot is of. Each volume is mounted in it.
pub const FOLDER: &str = "/backup";
/// An annotation of the CronJob: the workload that has the volumes, as `Kind/name`.
pub const STOPS: &str = "lodestate.dev/restore-stops";
/// Another: the label selector of the Jobs whose containers run again after a restore.
pub const AFTER_RESTORE: &str = "lodestate.dev/after-restore";
/// Starts the tag that says which life of the data a snapshot is of.
pub const ORIGIN_TAG: &str = "origin=";
/// The tag of a snapshot that lacks files which could not be read.
pub const INCOMPLETE_TAG: &str = "incomplete";
/// An annotation of a workload that a restore has stopped: the replicas that it had.
pub const STOPPED_FROM: &str = "lodestate.dev/stopped-for-restore";
/// What a `swap` prints if it has failed, and has put all files back.
pub const UNDONE: &str = "The swap is undone.";
