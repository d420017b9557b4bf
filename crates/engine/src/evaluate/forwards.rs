//! The hosts and ports that instances in a cycle know of each other. Each pass takes those
//! that the one before has found.

use lodestate_model::{project::Instance, unknown};
use parking_lot::Mutex;
use serde_json::Value;

use crate::error::Error;

#[derive(Default)]
pub(super) struct Forwards(Mutex<Vec<Option<Value>>>);

impl Forwards {
    pub(super) fn get(&self, index: usize) -> Option<Value> {
        self.0.lock().get(index)?.clone()
    }

    /// Takes in what a pass has `found`. Returns whether any of it is news.
    pub(super) fn learn(&self, found: Vec<Option<Value>>) -> bool {
        let mut known = self.0.lock();
        known.resize(found.len(), None);
        let mut has_news = false;
        for (known, found) in known.iter_mut().zip(found) {
            if found.is_some() && *known != found {
                *known = found;
                has_news = true;
            }
        }
        has_news
    }

    /// An error if `instance` is left with a placeholder once all has settled.
    pub(super) fn unsettled(&self, instance: &Instance) -> Option<Error> {
        let is_open = |index: &usize| self.get(*index).is_none_or(|it| unknown::within(&it));
        instance.forwards.iter().any(is_open).then(|| {
            Error::new("it refers to a host or port that depends on its own in turn: write one of the two out")
        })
    }
}
