//! Which names cannot have objects yet, so that a rename need not keep them.

use std::collections::HashSet;

/// It only ever learns, so it holds whatever is undone or redone.
#[derive(Clone, Default)]
pub(super) struct Newcomers {
    /// Those that were made up here, and have not been applied since.
    new: HashSet<String>,
    /// All others that the project or its state has had.
    old: HashSet<String>,
}

impl Newcomers {
    pub(super) fn has(&self, name: &str) -> bool {
        self.new.contains(name)
    }

    pub(super) fn add(&mut self, name: &str) {
        if !self.old.contains(name) {
            self.new.insert(name.to_owned());
        }
    }

    /// Notes that the project has an instance of this name.
    pub(super) fn see(&mut self, name: &str) {
        if !self.has(name) {
            self.settle(name);
        }
    }

    /// Notes that an instance of this name may have objects.
    pub(super) fn settle(&mut self, name: &str) {
        self.new.remove(name);
        self.old.insert(name.to_owned());
    }
}
