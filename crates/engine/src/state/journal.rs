//! The only way in which a run changes state: by [`StateChange`]s, which a commit then stores.

use std::sync::Arc;

use parking_lot::Mutex;
use tracing::Instrument;

use super::{
    inventory::{Entry, EntryId},
    snapshot::{State, StateChange},
    store::{Parts, StateStore},
};
use crate::error::Result;

pub(crate) struct Journal {
    store: Arc<dyn StateStore>,
    lineage: String,
    current: Mutex<Current>,
    /// The count of value changes that the store has. Held while a commit is under way.
    committed: tokio::sync::Mutex<u64>,
}

struct Current {
    /// Shared with the state as it was read, until the first change.
    state: Arc<State>,
    value_changes: u64,
}

impl Journal {
    /// Goes on from `state`, as it was read from `store`. It is written with this `lineage`.
    pub(crate) fn new(store: Arc<dyn StateStore>, state: Arc<State>, lineage: &str) -> Self {
        // Values that lack the lineage are new, imported or of an older format, and must
        // be written too.
        let is_current =
            !state.has_values_document() || state.values.lineage.as_deref() == Some(lineage);
        let current = Current {
            state,
            value_changes: u64::from(!is_current),
        };
        Self {
            store,
            lineage: lineage.to_owned(),
            current: Mutex::new(current),
            committed: 0.into(),
        }
    }

    /// Looks at the state with all changes so far, committed or not.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.current.lock().state)
    }

    pub(crate) fn entry(&self, entry_id: &EntryId) -> Option<Entry> {
        self.read(|state| state.inventory.entries.get(entry_id).cloned())
    }

    pub(crate) fn record(&self, changes: impl IntoIterator<Item = StateChange>) {
        self.update(|_| changes);
    }

    /// Makes the changes that `decide` finds for the state as it is, with none coming in between.
    pub(crate) fn update<I: IntoIterator<Item = StateChange>>(
        &self,
        decide: impl FnOnce(&State) -> I,
    ) {
        let mut current = self.current.lock();
        for change in decide(&current.state) {
            let changed_values = Arc::make_mut(&mut current.state).apply(change);
            current.value_changes += u64::from(changed_values);
        }
    }

    /// Edits the entry of `entry_id`, if there is one.
    pub(crate) fn edit_entry(&self, entry_id: &EntryId, edit: impl FnOnce(&mut Entry)) {
        self.update(|state| {
            let mut entry = state.inventory.entries.get(entry_id)?.clone();
            edit(&mut entry);
            Some(StateChange::Entry(entry_id.clone(), Some(entry)))
        });
    }

    /// Commits if a value has changed. No object may be written before the values in it are safe.
    pub(crate) async fn commit_values(&self) -> Result<()> {
        let committed = *self.committed.lock().await;
        let changes = self.current.lock().value_changes;
        if committed == changes {
            Ok(())
        } else {
            self.commit().await
        }
    }

    /// Stores the state with the next serial.
    pub(crate) async fn commit(&self) -> Result<()> {
        let mut committed = self.committed.lock().await;
        let (state, value_changes) = {
            let mut current = self.current.lock();
            let state = Arc::make_mut(&mut current.state);
            state.inventory.lineage = Some(self.lineage.clone());
            state.inventory.serial += 1;
            state.inventory.has_values = !state.values.is_empty();
            state.values.lineage = Some(self.lineage.clone());
            let unlabelled = state.inventory.unlabelled();
            let is_new =
                unlabelled != std::mem::replace(&mut state.values.unlabelled, unlabelled.clone());
            current.value_changes += u64::from(is_new);
            (current.state.clone(), current.value_changes)
        };
        let parts = if value_changes == *committed {
            Parts::Inventory
        } else {
            Parts::Whole
        };
        let span = tracing::debug_span!("step", name = "save state");
        self.store.save(state, parts).instrument(span).await?;
        *committed = value_changes;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::state::{MemoryStore, Section, StoredValue, ValueKey};

    fn password(text: &str) -> StateChange {
        StateChange::Value(
            ValueKey::new(Section::Secrets, "db"),
            Some(StoredValue::new(json!(text), false)),
        )
    }

    #[tokio::test]
    async fn each_commit_has_the_next_serial_and_values_are_written_only_when_they_change() {
        let store = Arc::new(MemoryStore::default());
        let read = Arc::new(State::default());
        let journal = Journal::new(store.clone(), read.clone(), "ours");
        for text in ["one", "one", "two"] {
            journal.record([password(text)]);
            journal.commit().await.unwrap();
        }
        journal.commit_values().await.unwrap();

        let saved = store.0.lock();
        let history: Vec<_> = saved
            .iter()
            .map(|(state, parts)| (state.inventory.serial, *parts))
            .collect();
        assert_eq!(
            history,
            [(1, Parts::Whole), (2, Parts::Inventory), (3, Parts::Whole)]
        );
        assert_eq!(saved[0].0.inventory.lineage.as_deref(), Some("ours"));
        assert!(read.is_empty(), "the state as it was read must not change");
    }
}
