//! Doing a piece of async work once, however many tasks want its result.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// The result for `key`; `work` runs only if nobody has produced one.
    pub(crate) fn get(&self, key: K, work: impl Future<Output = V>) -> impl Future<Output = V> {
        // Each `async` layer that a future passes through keeps room for a copy of it.
        let work = Box::pin(work);
        async move {
            let cell = self.0.lock().entry(key).or_default().clone();
            cell.get_or_init(|| work).await.clone()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(crate) fn peek(&self, key: &K) -> Option<V> {
        self.0.lock().get(key)?.get().cloned()
    }

    pub(crate) fn set(&self, key: K, value: V) {
        self.0.lock().insert(key, Arc::new(OnceCell::from(value)));
    }
}
