//! Where state is kept between runs.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::snapshot::State;
use crate::error::Result;

/// Which parts of state are read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parts {
    /// The part that is not secret, and needs no right to Secrets.
    Inventory,
    Whole,
}

pub(crate) trait StateStore: Send + Sync {
    /// The state now; an empty one if there is none.
    fn load(&self, parts: Parts) -> BoxFuture<'_, Result<State>>;

    /// Whether someone else has written since the last load or save.
    fn is_stale(&self) -> BoxFuture<'_, Result<bool>>;

    /// Replaces the state that was last loaded or saved, or removes it if `state` is
    /// empty. Fails if someone else has written since.
    fn save(&self, state: Arc<State>, parts: Parts) -> BoxFuture<'_, Result<()>>;
}

/// A store for tests that need no cluster. It has every state that was saved, oldest first.
#[cfg(test)]
#[derive(Default)]
pub(crate) struct MemoryStore(pub(crate) parking_lot::Mutex<Vec<(State, Parts)>>);

#[cfg(test)]
impl StateStore for MemoryStore {
    fn load(&self, _: Parts) -> BoxFuture<'_, Result<State>> {
        Box::pin(async {
            Ok(self
                .0
                .lock()
                .last()
                .map(|(state, _)| state.clone())
                .unwrap_or_default())
        })
    }

    fn is_stale(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async { Ok(false) })
    }

    fn save(&self, state: Arc<State>, parts: Parts) -> BoxFuture<'_, Result<()>> {
        self.0.lock().push((State::clone(&state), parts));
        Box::pin(async { Ok(()) })
    }
}
