//! Deciding about stored values: generated secrets, keys, and charts' renders.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    context::Context,
    delete_check::{DeleteCheck, Verdict},
    scope::{self, Scope},
};
use crate::{
    helm::passwords,
    hint::Hint,
    report::Action,
    state::{Holders, InstanceRecord, Section, State, StateChange, StoredValue, ValueKey},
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
        let mut others = state.values.iter();
        let former = others.find(|(other, stored)| {
            other.section == Section::Secrets && other != key && is_same(stored)
        });
        let note = match before {
            _ if let Some((former, _)) = former => {
                Some(format!("it keeps the value of `{}`", former.name))
            }
            Some(before) if is_retired && is_same(before) => {
                Some("it was retired, and comes back".to_owned())
            }
            Some(_) if is_retired && key.section == Section::Charts => {
                Some("it was retired, and comes back".to_owned())
            }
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

    /// If it rotates a generated secret, the retirement of the old value as `NAME~1` or the
    /// like. Data may have been encrypted with that.
    fn predecessor(&self, context: &Context, state: &State) -> Option<Self> {
        let is_rotated = self.key.section == Section::Secrets
            && context.permits.rotated.contains(&self.key.name);
        let before = self.before.clone().filter(|_| is_rotated)?;
        let mut keys = (1..)
            .map(|number| ValueKey::new(Section::Secrets, format!("{}~{number}", self.key.name)));
        Some(Self {
            key: keys.find(|it| state.values.get(it).is_none())?,
            action: Action::Retire,
            before: None,
            after: Some(StoredValue {
                retired: Some(Holders::default()),
                ..StoredValue::new(before, false)
            }),
            note: Some("it is the old value".to_owned()),
            ..self.clone()
        })
    }

    /// What is retired together with it: a rotated secret's old value, or the passwords that
    /// only a chart's last render had.
    pub(crate) fn retirements(&self, context: &Context, state: &State) -> Vec<Self> {
        let (Section::Charts, Some(before), Some(after)) =
            (self.key.section, &self.before, &self.after)
        else {
            return Vec::from_iter(self.predecessor(context, state));
        };
        let staying = passwords::of(&self.key, &after.value);
        let instance = context.desired.instances.get(&self.instance);
        let retire = |(key, value): (ValueKey, Value)| Self {
            key,
            instance: self.instance.clone(),
            action: Action::Retire,
            before: None,
            after: Some(StoredValue {
                retired: Some(Holders {
                    instances: vec![self.instance.clone()],
                    protect: instance.is_some_and(|it| it.settings.protect),
                    ..Holders::default()
                }),
                ..StoredValue::new(value, false)
            }),
            note: Some("the chart no longer renders it".to_owned()),
            hint: None,
            is_bookkeeping: false,
            is_provisional: self.is_provisional,
        };
        let mut leaving = passwords::of(&self.key, before);
        leaving.retain(|(key, value)| {
            staying
                .iter()
                .all(|(place, content)| place != key && content != value)
                && state
                    .values
                    .get(key)
                    .is_none_or(|retired| *retired.value != *value)
        });
        leaving.into_iter().map(retire).collect()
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
            .flat_map(|it| desired.instances.needs(it));
        needed
            .filter_map(|index| desired.result(index))
            .any(|result| result.unknowns.provisional)
    };
    let store = |(key, instance)| {
        let mut operation =
            ValueOperation::store(state, &key, desired.values.get(&key)?, instance)?;
        operation.is_provisional = key.section == Section::Charts && follows_unknown(instance);
        Some(operation)
    };
    let mut operations: Vec<_> = users.into_iter().filter_map(store).collect();
    let retirements: Vec<_> = operations
        .iter()
        .flat_map(|it| it.retirements(context, state))
        .collect();
    operations.extend(retirements);
    operations
}

/// Decides about the values of `current` that are not `used`, and that the run speaks
/// for. `kept` has the instances of which an object is kept.
pub(crate) fn unwanted(
    context: &Context,
    scope: &Scope,
    current: &State,
    used: &HashMap<&ValueKey, &StoredValue>,
    kept: &HashSet<&str>,
) -> Vec<ValueOperation> {
    let mut users = HashMap::<&ValueKey, Holders>::new();
    for (name, record) in &context.state.inventory.instances {
        for key in record.values.iter().filter(|key| !used.contains_key(key)) {
            let holders = users.entry(key).or_default();
            holders.instances.push(name.clone());
            holders.protect |= record.protect == Some(true);
            holders
                .originals
                .extend(Some(record.original.clone()).filter(|it| it != name));
        }
    }
    let check = DeleteCheck::new(context);
    let decide = |(key, stored): (ValueKey, &StoredValue)| {
        let is_secret = key.section == Section::Secrets;
        let recorded = match &stored.retired {
            Some(holders) => holders.clone(),
            None if is_secret => users_of_secret(context, &key, stored, used),
            None => users.remove(&key).unwrap_or_default(),
        };
        let Holders { protect, .. } =
            context.holders(scope, recorded.instances.clone(), recorded.protect);
        let holders = Holders {
            protect,
            ..recorded
        };
        // A generated secret is the whole project's, whoever has used it.
        let owners = Holders {
            instances: if is_secret {
                Vec::new()
            } else {
                holders.instances.clone()
            },
            ..holders.clone()
        };
        let (is_included, may_unlock_kept_data) = match &owners.instances[..] {
            [] => (scope.is_whole(), !kept.is_empty()),
            names => (
                names.iter().all(|name| scope.includes(name)),
                names.iter().any(|name| kept.contains(name.as_str())),
            ),
        };
        let render =
            passwords::render_of(&key).and_then(|render| Some((used.get(&render)?, render)));
        let is_back = render.is_some_and(|(wanted, render)| {
            passwords::of(&render, &wanted.value)
                .contains(&(key.clone(), Value::clone(&stored.value)))
        });
        let verdict = match is_back {
            _ if !is_included => return None,
            true => Verdict::Delete(None),
            false => check.value(stored, &owners, may_unlock_kept_data),
        };
        let mut operation = ValueOperation {
            instance: owners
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
            is_bookkeeping: stored.disposable || is_back,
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
        .filter(|(key, _)| !used.contains_key(key))
        .filter_map(decide)
        .collect()
}

/// The instances that a generated secret stays for: the protected ones that it reaches,
/// or else those that name it.
fn users_of_secret(
    context: &Context,
    key: &ValueKey,
    stored: &StoredValue,
    used: &HashMap<&ValueKey, &StoredValue>,
) -> Holders {
    let inventory = &context.state.inventory;
    let records = || inventory.instances.iter();
    let may_name_it = records().filter(|(_, record)| record.secrets.is_none() || record.uses(key));
    let mut reached = may_name_it.map(|(name, _)| name.clone()).collect();
    scope::add_dependents(&mut reached, inventory);
    let is_protected = |name: &String, record: &InstanceRecord| {
        let successor = context.desired.instances.successor(name);
        record.protect == Some(true) || successor.is_some_and(|it| it.settings.protect)
    };
    let protected =
        records().filter(|(name, record)| reached.contains(*name) && is_protected(name, record));
    let mut instances: Vec<_> = protected.map(|(name, _)| name.clone()).collect();
    let protect = !instances.is_empty();
    if !protect {
        instances.extend(
            records()
                .filter(|(_, it)| it.uses(key))
                .map(|(name, _)| name.clone()),
        );
    }
    let mut same = used
        .iter()
        .filter(|(_, wanted)| wanted.value == stored.value);
    Holders {
        instances,
        protect,
        renamed_to: same.next().map(|(key, _)| key.name.clone()),
        ..Holders::default()
    }
}
