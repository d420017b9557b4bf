//! A project's whole state at one moment, and the verbs that lead from one state to the next.

use std::collections::HashSet;

use lodestate_model::Key;

use super::{
    inventory::{Applied, Entry, EntryId, InstanceRecord, Inventory},
    value_key::ValueKey,
    values::{self, HookState, Overwritten, StoredValue, Values},
    vars::RecordedVars,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct State {
    pub(crate) inventory: Inventory,
    pub(crate) values: Values,
}

/// One change to state. `None` removes what the key names.
pub(crate) enum StateChange {
    Applied(Applied),
    TargetName {
        id: String,
        name: String,
    },
    Entry(EntryId, Option<Entry>),
    Instance(String, Option<InstanceRecord>),
    Value(ValueKey, Option<StoredValue>),
    Hooks(String, Option<HookState>),
    Overwritten(Key, Overwritten),
    /// The `job` of the instance with this first name has succeeded with `image`.
    Migrated {
        instance: String,
        job: Key,
        image: String,
    },
    DigestKey(String),
    Vars(RecordedVars),
    /// Drops the target names, migrations, hook states and overwritten fields that nothing refers to.
    Tidy,
}

impl State {
    /// Whether there is nothing to keep. Such a state is not stored.
    pub(crate) fn is_empty(&self) -> bool {
        self.inventory.is_empty() && self.values.is_empty()
    }

    /// Whether an inventory was found, even one with nothing in it.
    pub(crate) fn has_inventory(&self) -> bool {
        self.inventory.serial > 0 || !self.inventory.is_empty()
    }

    /// Whether the Secret with the values was found.
    pub(crate) fn has_values_document(&self) -> bool {
        self.values != Values::default()
    }

    pub(crate) fn vars(&self) -> RecordedVars {
        RecordedVars {
            open: self.inventory.vars.clone(),
            private: self.values.vars.clone(),
        }
    }

    /// Makes `change`. Returns whether that has changed the values, which are stored apart.
    pub(crate) fn apply(&mut self, change: StateChange) -> bool {
        let Self { inventory, values } = self;
        match change {
            StateChange::Applied(applied) => inventory.applied = Some(applied),
            StateChange::TargetName { id, name } => drop(inventory.targets.insert(id, name)),
            StateChange::Entry(entry_id, Some(entry)) => {
                drop(inventory.entries.insert(entry_id, entry))
            }
            StateChange::Entry(entry_id, None) => drop(inventory.entries.remove(&entry_id)),
            StateChange::Instance(name, Some(record)) => {
                drop(inventory.instances.insert(name, record))
            }
            StateChange::Instance(name, None) => drop(inventory.instances.shift_remove(&name)),
            StateChange::Value(key, value) => {
                // A value that a record names, and that is not there, counts as lost.
                for record in inventory.instances.values_mut().filter(|_| value.is_none()) {
                    record.values.retain(|used| *used != key);
                }
                let section = values.stored.entry(key.section).or_default();
                let changed = set(section, key.name, value);
                values.stored.retain(|_, section| !section.is_empty());
                return changed;
            }
            StateChange::Hooks(release, state) => return set(&mut values.hooks, release, state),
            StateChange::Overwritten(key, fields) => {
                let fields = (!fields.is_empty()).then(|| fields.into_iter().collect());
                return set(&mut values.overwritten, values::patched(&key), fields);
            }
            StateChange::Migrated {
                instance,
                job,
                image,
            } => inventory.migrations.add(instance, job, &image),
            StateChange::DigestKey(key) => {
                return values.digest_key.replace(key.clone()) != Some(key);
            }
            StateChange::Vars(RecordedVars { open, private }) => {
                inventory.vars = open;
                return std::mem::replace(&mut values.vars, private) != values.vars;
            }
            StateChange::Tidy => return self.tidy(),
        }
        false
    }

    fn tidy(&mut self) -> bool {
        let Self { inventory, values } = self;
        let targets: HashSet<_> = inventory
            .entries
            .keys()
            .map(|entry_id| &entry_id.key.target)
            .collect();
        inventory.targets.retain(|id, _| targets.contains(id));
        // After a destroy, the database may be a new one.
        let applied = || {
            inventory
                .instances
                .values()
                .filter(|it| it.outputs.is_some())
        };
        inventory
            .migrations
            .retain(|instance| applied().any(|it| it.original == instance));

        let before = values.hooks.len() + values.overwritten.len();
        let releases: HashSet<_> = inventory
            .instances
            .values()
            .flat_map(|it| &it.releases)
            .collect();
        values.hooks.retain(|release, _| releases.contains(release));
        let patches = inventory
            .entries
            .keys()
            .filter(|entry_id| entry_id.patcher.is_some());
        let patched: HashSet<_> = patches
            .map(|entry_id| values::patched(&entry_id.key))
            .collect();
        values
            .overwritten
            .retain(|object, _| patched.contains(object));
        values.hooks.len() + values.overwritten.len() < before
    }

    /// Makes what state says about the cluster with the id `old` hold for `new`.
    pub(crate) fn move_cluster(&mut self, old: &str, new: &str) {
        self.move_releases(old, new);
        if let Some(name) = self.inventory.targets.remove(old) {
            self.inventory.targets.insert(new.to_owned(), name);
        }
        for (mut entry_id, entry) in std::mem::take(&mut self.inventory.entries) {
            if entry_id.key.target == old {
                let fields = self
                    .values
                    .overwritten
                    .remove(&values::patched(&entry_id.key));
                new.clone_into(&mut entry_id.key.target);
                self.values
                    .overwritten
                    .extend(fields.map(|fields| (values::patched(&entry_id.key), fields)));
            }
            self.inventory.entries.insert(entry_id, entry);
        }
    }

    /// A release's name starts with the id of its cluster, and its passwords are kept under it.
    fn move_releases(&mut self, old: &str, new: &str) {
        let moved = |name: &String| match name.strip_prefix(old).filter(|it| it.starts_with('/')) {
            Some(rest) => format!("{new}{rest}"),
            None => name.clone(),
        };
        for section in self.values.stored.values_mut() {
            *section = std::mem::take(section)
                .into_iter()
                .map(|(name, it)| (moved(&name), it))
                .collect();
        }
        for record in self.inventory.instances.values_mut() {
            record
                .values
                .iter_mut()
                .for_each(|key| key.name = moved(&key.name));
        }
    }
}

/// Returns whether the map has changed.
fn set<T: PartialEq>(
    map: &mut std::collections::BTreeMap<String, T>,
    name: String,
    value: Option<T>,
) -> bool {
    if map.get(&name) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => map.insert(name, value),
        None => map.remove(&name),
    };
    true
}
