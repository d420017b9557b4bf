//! What the inventory should say once a plan is carried out.

use std::collections::{BTreeSet, HashSet};

use lodestate_model::{Mode, Surface};

use super::{Known, Work};
use crate::{
    evaluate::{Evaluated, Wanted},
    secrets,
    state::{Entry, InstanceRecord, Inventory, Values},
};

impl Work {
    /// The entry for `wanted`, in place of `old`.
    pub(crate) fn entry(&self, wanted: &Wanted, known: &Known, old: Option<&Entry>) -> Entry {
        let instances = &self.run.project.instances;
        let claimants = self
            .claims
            .slots
            .get(&wanted.slot)
            .map_or(std::slice::from_ref(&wanted.instance), |claim| &claim.instances);
        // A run with targets does not speak for the other instances.
        let claimants =
            || claimants.iter().filter(|index| self.selected[**index]).map(|index| &instances[*index]);
        let mut names: Vec<_> = claimants().map(|instance| instance.name.clone()).collect();
        let outside: Vec<_> = old
            .iter()
            .flat_map(|old| &old.instances)
            .filter(|name| !self.covers(name) && !names.contains(name))
            .collect();
        let was_protected = !outside.is_empty() && old.is_some_and(|old| old.protect);
        names.extend(outside.into_iter().cloned());
        Entry {
            api_version: wanted.object.api_version().to_owned(),
            mode: wanted.object.mode,
            instances: names,
            uid: known.uid.clone(),
            seal: known.seal.clone(),
            done: known.done.clone(),
            // A namespace that is merely ensured stays for as long as anything protected is in it.
            protect: wanted.object.mode == Mode::Own
                && (was_protected || claimants().any(|instance| instance.settings.protect)),
            kept: None,
        }
    }

    /// The record of the instance with this index.
    pub(crate) fn record(&self, index: usize, evaluated: &Evaluated) -> InstanceRecord {
        let (run, instance) = (&self.run, &self.run.project.instances[index]);
        InstanceRecord {
            component: instance.component.meta.id.to_owned(),
            original: run.identity(index).original,
            dependencies: instance
                .dependencies
                .iter()
                .map(|dependency| run.name(*dependency).to_owned())
                .collect(),
            depth: self.depths[index],
            outputs: Some(evaluated.stored_outputs.clone()),
            surface: evaluated.surface.clone(),
            values: evaluated.remembered.clone(),
        }
    }

    /// The recorded instances that this run ends and that have no objects left.
    pub(crate) fn ended(&self, inventory: &Inventory) -> Vec<String> {
        let in_use: HashSet<_> = inventory.entries.values().flat_map(|entry| &entry.instances).collect();
        let is_over = |name: &&String| {
            self.covers(name) && (self.destroy || !self.names.contains(*name)) && !in_use.contains(name)
        };
        inventory.instances.keys().filter(is_over).cloned().collect()
    }

    /// Drops the records and stored values that nothing needs any more.
    pub(crate) fn sweep(&self, inventory: &mut Inventory, values: &mut Values) {
        let ended: HashSet<_> = self.ended(inventory).into_iter().collect();
        inventory.instances.retain(|name, _| !ended.contains(name));
        self.retire(inventory);
        let declared =
            self.run.project.secrets.keys().map(|name| format!("{}{name}", secrets::STORED_PREFIX));
        let declared: BTreeSet<_> = declared.filter(|_| !inventory.is_empty()).collect();
        // Data that was kept is of no use without the passwords that it was made with.
        let spare_secrets = inventory.entries.values().any(|entry| entry.kept.is_some())
            || (self.destroy && !inventory.is_empty())
            || !self.run.options.targets.is_empty() && !inventory.is_empty();
        sweep_values(inventory, values, |name| declared.contains(name) || spare_secrets);
    }

    /// An instance that is recorded only for what was kept of it is no longer applied, and serves no URL.
    fn retire(&self, inventory: &mut Inventory) {
        let wanted = inventory.entries.values().filter(|entry| entry.kept.is_none());
        let running: HashSet<_> = wanted.flat_map(|entry| &entry.instances).collect();
        for (name, record) in &mut inventory.instances {
            if self.covers(name) && (self.destroy || !self.names.contains(name)) && !running.contains(name) {
                record.surface = Surface::default();
                // One that has left the project must not count as missing for as long as its data stays.
                if self.names.contains(name) {
                    record.outputs = None;
                }
            }
        }
    }
}

/// Drops the names of unused targets, and the stored values of instances and patches that are gone.
pub(crate) fn sweep_values(
    inventory: &mut Inventory,
    values: &mut Values,
    keeps_secret: impl Fn(&str) -> bool,
) {
    let targets: HashSet<_> = inventory.entries.keys().map(|slot| &slot.key.target).collect();
    inventory.targets.retain(|id, _| targets.contains(id));
    let patches =
        inventory.entries.keys().filter(|slot| slot.patcher.is_some()).map(crate::state::Slot::overwritten);
    let used: HashSet<_> = inventory
        .instances
        .values()
        .flat_map(|record| record.values.iter().cloned())
        .chain(patches)
        .collect();
    values.retain(|name, _| {
        used.contains(name) || (name.starts_with(secrets::STORED_PREFIX) && keeps_secret(name))
    });
}

/// What differs between two entries in ways that the user should be told about.
pub(super) fn news(old: Option<&Entry>, new: &Entry) -> Option<String> {
    let sorted = |entry: &Entry| entry.instances.iter().cloned().collect::<BTreeSet<_>>();
    match old {
        None => Some("it is ours, and is taken back into state".into()),
        Some(old) if old.kept.is_some() => Some("it was kept, and is taken back".into()),
        Some(old) if sorted(old).is_disjoint(&sorted(new)) => {
            Some(format!("moved from `{}`", old.instances.join("`, `")))
        }
        Some(old) if old.protect != new.protect => {
            Some(if new.protect { "now protected" } else { "no longer protected" }.into())
        }
        Some(_) => None,
    }
}

/// Whether the inventory must be written even though no object is.
pub(super) fn is_outdated(old: Option<&Entry>, new: &Entry) -> bool {
    // A seal only saves a dry run, which is not worth a write.
    old.is_none_or(|old| {
        *new != Entry {
            seal: new.seal.clone(),
            done: new.done.clone().filter(|_| old.done.is_some()),
            ..old.clone()
        }
    })
}
