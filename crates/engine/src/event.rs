//! Progress, for whoever shows it.

use std::sync::Arc;

use serde::Serialize;

use crate::report::{Action, Outcome};

/// Receives a run's events, from any thread. Their text is already masked.
pub type Events = Arc<dyn Fn(Event) + Send + Sync>;

/// Something that has just happened.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// Something that concerns the whole run, such as waiting for the lock.
    Notice {
        /// What to tell the user.
        message: String,
    },
    /// A download has advanced.
    Download {
        /// What is downloaded.
        what: String,
        /// The bytes so far.
        done: u64,
        /// The bytes in all, if known.
        total: Option<u64>,
    },
    /// Work on an instance has begun: it has something to write or to wait for.
    Started {
        /// The instance.
        instance: String,
    },
    /// An object has been written or deleted.
    Wrote {
        /// The instance.
        instance: String,
        /// The object, as `Kind namespace/name`.
        object: String,
        /// What was done.
        action: Action,
    },
    /// An instance waits, for a new reason.
    Waiting {
        /// The instance.
        instance: String,
        /// The object and what it lacks, on one line.
        reason: String,
    },
    /// It is now known why an instance is not coming up. It may still recover.
    Trouble {
        /// The instance.
        instance: String,
        /// The cause; further lines hold the container's last log lines.
        cause: String,
    },
    /// Work on an instance has ended, or will never begin.
    Finished {
        /// The instance.
        instance: String,
        /// How it ended.
        outcome: Outcome,
    },
}
