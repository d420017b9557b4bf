//! What the planner has to know when the project is that of an earlier revision.

use std::collections::{BTreeSet, HashSet};

#[derive(Default)]
pub(crate) struct Rollback {
    /// The revision that it goes back to.
    pub(crate) revision: u64,
    /// Whether that succeeded, so that its Jobs are known to have finished.
    pub(crate) is_good: bool,
    /// The objects, as a plan names them, that may be replaced with no permit.
    pub(crate) replaceable: HashSet<String>,
    /// The images of the databases that later revisions have brought up.
    pub(crate) database_images: BTreeSet<String>,
    /// What it cannot undo.
    pub(crate) warnings: Vec<String>,
}
