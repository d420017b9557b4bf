//! Deciding about stored values: generated secrets, keys, and charts' renders.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    context::Context,
    delete_check::{DeleteCheck, Verdict},
    scope::Scope,
};
use crate::{
    hint::Hint,
    report::Action,
    state::{Holders, Section, State, StateChange, StoredValue, ValueKey},
};

/// What generated secrets are listed under. No instance can have this name.
pub(super) const SECRETS: &str = "secrets";

#[derive(Clone)]
pub(crate) struct ValueOperation {
    pub(crate) key: ValueKey,
    pub(crate) instance: String,
    /// `Store`, `Retire` or `Drop`; or `Keep` for one that is retired already.
    pub(crate) action: Action,
    pub(crate) before: Option<Arc<Value>>,
    /// What state has afterwards.
    pub(crate) after: Option<StoredValue>,
    pub(super) note: Option<String>,
    pub(super) hint: Option<Hint>,
    /// Whether it risks nothing, and so merely goes along with other changes.
    pub(crate) is_bookkeeping: bool,
    /// Whether it is a render that may get other values at apply. That is stored only in
    /// its instance's turn: what is random in it would be kept though it was never applied.
    pub(crate) is_provisional: bool,
}

impl ValueOperation {
    /// The operation that gives `state` the value that `instance` wants, unless it has that.
    pub(crate) fn store(
        state: &State,
        key: &ValueKey,
        wanted: &StoredValue,
        instance: &str,
    ) -> Option<Self> {
        let before = state.values.get(key);
        let is_retired = before.is_some_and(|before| before.retired.is_some());
        let is_same = |before: &StoredValue| {
            Arc::ptr_eq(&before.value, &wanted.value) || before.value == wanted.value
        };
        if !is_retired && before.is_some_and(is_same) {
            return None;
        }
        let note = match before {
            Some(_) if is_retired => Some("it was retired, and comes back".to_owned()),
            Some(_) => Some("it changes".to_owned()),
            None => None,
        };
        Some(Self {
            key: key.clone(),
            instance: if key.section == Section::Secrets {
                SECRETS
            } else {
                instance
            }
            .to_owned(),
            action: Action::Store,
            before: before.map(|before| before.value.clone()),
            after: Some(wanted.clone()),
            note,
            hint: None,
            // What changes in a render shows in its objects.
            is_bookkeeping: !is_retired && (wanted.disposable || key.section == Section::Charts),
            is_provisional: false,
        })
    }

    /// Whether it is stored before anything else is written.
    pub(crate) fn is_early_store(&self) -> bool {
        self.action == Action::Store && !self.is_provisional
    }

    pub(crate) fn change(&self) -> StateChange {
        StateChange::Value(self.key.clone(), self.after.clone())
    }
}

/// The values that the selected instances want and that state lacks.
pub(super) fn wanted(context: &Context, scope: &Scope) -> Vec<ValueOperation> {
    let Context { desired, state, .. } = context;
    let mut users = indexmap::IndexMap::new();
    if scope.is_whole() {
        let secrets = desired
            .values
            .keys()
            .filter(|key| key.section == Section::Secrets);
        users.extend(secrets.map(|key| (key.clone(), SECRETS)));
    }
    for (index, result) in desired
        .results()
        .filter(|(index, _)| scope.selected[*index])
    {
        let instance = &desired.instances[index];
        let secrets = instance
            .secrets
            .iter()
            .map(|name| ValueKey::new(Section::Secrets, name));
        for key in secrets.chain(result.values.iter().cloned()) {
            users.entry(key).or_insert(&instance.name);
        }
    }
    let follows_unknown = |instance: &str| {
        let needed = desired
            .instances
            .get(instance)
            .into_iter()
            .flat_map(|it| &it.dependencies);
        needed
            .filter_map(|index| desired.result(*index))
            .any(|result| result.unknowns.provisional)
    };
    let store = |(key, instance)| {
        let mut operation =
            ValueOperation::store(state, &key, desired.values.get(&key)?, instance)?;
        operation.is_provisional = key.section == Section::Charts && follows_unknown(instance);
        Some(operation)
    };
    users.into_iter().filter_map(store).collect()
}

/// Decides about the values of `current` that are not `used`, and that the run speaks
/// for. `kept` has the instances of which an object is kept.
pub(crate) fn unwanted(
    context: &Context,
    scope: &Scope,
    current: &State,
    used: &HashSet<&ValueKey>,
    kept: &HashSet<&str>,
) -> Vec<ValueOperation> {
    let mut users = HashMap::<&ValueKey, Holders>::new();
    for (name, record) in &context.state.inventory.instances {
        for key in record.values.iter().filter(|key| !used.contains(key)) {
            let holders = users.entry(key).or_default();
            holders.instances.push(name.clone());
            holders.protect |= record.protect == Some(true);
        }
    }
    let check = DeleteCheck::new(context);
    let decide = |(key, stored): (ValueKey, &StoredValue)| {
        let recorded = stored
            .retired
            .clone()
            .or_else(|| users.remove(&key))
            .unwrap_or_default();
        let holders = context.holders(scope, recorded.instances, recorded.protect);
        let is_included = match &holders.instances[..] {
            [] => scope.is_whole(),
            names => names.iter().all(|name| scope.includes(name)),
        };
        // State does not say who used a generated secret.
        let may_unlock_kept_data = match &holders.instances[..] {
            [] => !kept.is_empty(),
            names => names.iter().any(|name| kept.contains(name.as_str())),
        };
        let verdict = is_included.then(|| check.value(stored, &holders, may_unlock_kept_data))?;
        let mut operation = ValueOperation {
            instance: holders
                .instances
                .first()
                .map_or(SECRETS, String::as_str)
                .to_owned(),
            key,
            action: Action::Drop,
            before: Some(stored.value.clone()),
            after: None,
            note: None,
            hint: None,
            is_bookkeeping: stored.disposable,
            is_provisional: false,
        };
        match verdict {
            Verdict::Delete(loss) => operation.note = loss.map(|loss| loss.text),
            Verdict::Keep(reason) => {
                operation.action = if stored.retired.is_some() {
                    Action::Keep
                } else {
                    Action::Retire
                };
                operation.after = Some(StoredValue {
                    retired: Some(holders),
                    ..stored.clone()
                });
                operation.hint = (!reason.firm).then_some(Hint::DeleteData);
                operation.note = Some(reason.text);
            }
        }
        Some(operation)
    };
    current
        .values
        .iter()
        .filter(|(key, _)| !used.contains(key))
        .filter_map(decide)
        .collect()
}
