//! Which instances a run speaks for, given its `--target`s: it may change and remove only
//! what is theirs.

use std::collections::HashSet;

use crate::{
    error::Result,
    evaluate::{Desired, Instances},
    options::{Permits, is_within, require_known},
    state::{Inventory, State},
};

#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub(crate) destroy: bool,
    /// The names that it is narrowed to.
    pub(crate) targets: Vec<String>,
    /// For each instance of the project, whether it is applied.
    pub(crate) selected: Vec<bool>,
    /// With targets, the names that it speaks for, those that only state knows included.
    included: Option<HashSet<String>>,
}

impl Scope {
    /// An apply is of the targets and their dependencies, and a destroy of them and their
    /// dependents.
    pub(crate) fn new(
        instances: &Instances,
        state: &State,
        targets: &[String],
        permits: &Permits,
        destroy: bool,
    ) -> Result<Self> {
        let inventory = &state.inventory;
        let retired = || {
            state
                .values
                .iter()
                .filter_map(|(_, value)| value.retired.as_ref())
                .flat_map(|holders| &holders.instances)
        };
        let known = || {
            instances
                .iter()
                .map(|instance| &instance.name)
                .chain(inventory.instances.keys())
                .chain(retired())
        };
        let members = instances.members(inventory, targets);
        for name in members.iter().chain(permits.names()) {
            require_known(name, known())?;
        }
        let is_target =
            |name: &str| targets.is_empty() || members.iter().any(|it| is_within(name, it));
        let selected =
            instances.with_dependencies(|instance| !destroy && is_target(&instance.name));
        if targets.is_empty() {
            return Ok(Self {
                destroy,
                targets: Vec::new(),
                selected,
                included: None,
            });
        }
        let mut included: HashSet<_> = known().filter(|name| is_target(name)).cloned().collect();
        for (instance, selected) in instances.iter().zip(&selected) {
            if *selected || included.contains(&instance.name) {
                included.insert(instance.name.clone());
                included.extend(
                    instance
                        .former
                        .iter()
                        .chain(&instance.settings.renamed_from)
                        .cloned(),
                );
            }
        }
        if destroy {
            add_dependents(&mut included, inventory);
        }
        Ok(Self {
            destroy,
            targets: targets.to_vec(),
            selected,
            included: Some(included),
        })
    }

    /// Widens it to the instances that write what the pods of its own use. Those would
    /// otherwise roll for a change that is not made.
    pub(crate) fn widen(&mut self, desired: &Desired) {
        let Some(included) = &mut self.included else {
            return;
        };
        let selected = (0..self.selected.len()).filter(|index| self.selected[*index]);
        for index in desired.order.with_earlier(selected) {
            let instance = &desired.instances[index];
            self.selected[index] = true;
            included.extend(
                [&instance.name]
                    .into_iter()
                    .chain(&instance.former)
                    .cloned(),
            );
        }
    }

    pub(crate) fn includes(&self, instance: &str) -> bool {
        self.included
            .as_ref()
            .is_none_or(|included| included.contains(instance))
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.included.is_none()
    }
}

pub(super) fn add_dependents(included: &mut HashSet<String>, inventory: &Inventory) {
    let records = &inventory.instances;
    // An instance may have left state while others still name it.
    let is_start = |index: &usize| {
        let named = records.get_index(*index).into_iter();
        let mut names = named.flat_map(|(name, it)| it.dependencies.iter().chain([name]));
        names.any(|name| included.contains(name))
    };
    let starts = (0..records.len()).filter(is_start);
    let later = inventory.graph().with_later(starts);
    let names = later.into_iter().filter_map(|it| records.get_index(it));
    included.extend(names.map(|(name, _)| name.clone()));
}
