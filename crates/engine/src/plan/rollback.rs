//! What the planner has to know when the project is that of an earlier revision.

use std::collections::{BTreeSet, HashSet};

use lodestate_model::Key;

#[derive(Default)]
pub(crate) struct Rollback {
    /// The revision that it goes back to.
    pub(crate) revision: u64,
    /// Whether that succeeded, so that its Jobs are known to have finished.
    pub(crate) is_good: bool,
    /// The objects, as a plan names them, that may be replaced with no permit.
    pub(crate) replaceable: HashSet<String>,
    /// The databases that later revisions have brought up, each as its workload and its image.
    pub(crate) databases: BTreeSet<(Key, String)>,
    /// The instances whose live credentials have never been seen to work.
    pub(crate) unproven: HashSet<String>,
    /// What it cannot undo.
    pub(crate) warnings: Vec<String>,
}

impl Rollback {
    /// The images that later revisions have brought up in the workload `key`.
    pub(super) fn images_of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a str> {
        let own = self.databases.iter().filter(move |(it, _)| it == key);
        own.map(|(_, image)| image.as_str())
    }
}
