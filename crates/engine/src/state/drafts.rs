//! The stored values as an evaluation would like them. Only a plan's operations put them
//! into state.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use super::{snapshot::State, value_key::ValueKey, values::StoredValue};

pub(crate) struct Drafts {
    pub(crate) state: Arc<State>,
    changed: Mutex<BTreeMap<ValueKey, StoredValue>>,
}

impl Drafts {
    /// Starts from `state`, and from the values that an approved plan has `proposed`
    /// beyond it. Making those anew would give other random passwords, and so a plan that
    /// nobody has approved.
    pub(crate) fn new(state: Arc<State>, proposed: BTreeMap<ValueKey, StoredValue>) -> Self {
        Self {
            state,
            changed: Mutex::new(proposed),
        }
    }

    /// The value as it would be in use. A retired one comes back under its name.
    pub(crate) fn get(&self, key: &ValueKey) -> Option<StoredValue> {
        self.find(&self.changed.lock(), key)
    }

    pub(crate) fn set(&self, key: ValueKey, value: StoredValue) {
        self.changed.lock().insert(key, value);
    }

    /// Goes back to the value that state has, if any.
    pub(crate) fn discard(&self, key: &ValueKey) {
        self.changed.lock().remove(key);
    }

    /// Replaces a value by what `update` makes of it, with no other update in between.
    pub(crate) fn update<E>(
        &self,
        key: &ValueKey,
        disposable: bool,
        update: impl FnOnce(Option<&Value>) -> Result<Value, E>,
    ) -> Result<Value, E> {
        let mut changed = self.changed.lock();
        let before = self.find(&changed, key);
        let after = update(before.as_ref().map(|before| &*before.value))?;
        if before.is_none_or(|before| *before.value != after) {
            changed.insert(key.clone(), StoredValue::new(after.clone(), disposable));
        }
        Ok(after)
    }

    fn find(
        &self,
        changed: &BTreeMap<ValueKey, StoredValue>,
        key: &ValueKey,
    ) -> Option<StoredValue> {
        let value = changed.get(key).or_else(|| self.state.values.get(key))?;
        Some(StoredValue::new(value.value.clone(), value.disposable))
    }
}
