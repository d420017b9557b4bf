//! What the inventory should say once a plan is carried out, and how that differs from
//! what it says.

use std::collections::{BTreeSet, HashSet};

use lodestate_model::{Mode, Role, Surface};
use serde_json::Value;

use super::{
    decision::{Decision, ObservedFacts},
    scope::Scope,
};
use crate::{
    evaluate::{Desired, Evaluated, Instances, Wanted},
    kinds,
    state::{Entry, EntryId, InstanceRecord, Inventory, Outputs, StateChange},
};

const OTHER_RULES: &str = "what is waited for changes";

/// A change to the inventory alone.
#[derive(Clone)]
pub(crate) struct RecordOperation {
    pub(crate) instance: String,
    /// The object that it is about; none for the instance's own record.
    pub(crate) entry_id: Option<EntryId>,
    pub(crate) note: String,
    /// Whether it risks nothing, and so merely goes along with other changes.
    pub(crate) is_bookkeeping: bool,
    /// Whether nothing is amiss until it is made, so that it waits for a run with other changes.
    pub(crate) can_wait: bool,
}

impl RecordOperation {
    pub(crate) fn of_instance(instance: &str, note: &str) -> Self {
        let instance = instance.to_owned();
        Self {
            instance,
            entry_id: None,
            note: note.to_owned(),
            is_bookkeeping: true,
            can_wait: false,
        }
    }

    pub(super) fn waiting_if(self, can_wait: bool) -> Self {
        Self { can_wait, ..self }
    }
}

/// The entry for `wanted`, in place of `old`.
pub(crate) fn entry(
    desired: &Desired,
    scope: &Scope,
    wanted: &Wanted,
    facts: &ObservedFacts,
    old: Option<&Entry>,
) -> Entry {
    let own = desired.instances.index_of(&wanted.instance);
    let indices = desired
        .objects
        .get(&wanted.entry_id)
        .map_or(own.as_slice(), |declared| &declared.instances);
    // A run with targets does not speak for the other instances.
    let inside = || {
        indices
            .iter()
            .filter(|index| scope.selected[**index])
            .map(|index| &desired.instances[*index])
    };
    let mut names: Vec<_> = inside().map(|instance| instance.name.clone()).collect();
    let recorded = old.iter().flat_map(|old| &old.instances);
    let outside: Vec<_> = recorded
        .filter(|name| !scope.includes(name) && !names.contains(name))
        .collect();
    let stays_protected = !outside.is_empty() && old.is_some_and(|old| old.protect);
    names.extend(outside.into_iter().cloned());
    // A namespace that is merely ensured stays for as long as anything protected is in it.
    let protect = wanted.object.mode == Mode::Own
        && (stays_protected || inside().any(|instance| instance.settings.protect));
    Entry {
        uid: facts.uid.clone(),
        sync_digest: facts.sync_digest.clone(),
        done_digest: facts.done_digest.clone(),
        fields: facts.fields.clone().or_else(|| old?.fields.clone()),
        wait_for: wanted.wait_for.clone(),
        derived: wanted.stem().is_some(),
        shared: wanted.object.role == Some(Role::SharedCrd)
            || (wanted.object.mode == Mode::Ensure && kinds::is_crd(wanted.key())),
        adopted: old.is_some_and(|old| old.adopted),
        size: kinds::of(wanted.key())
            .size
            .and_then(|it| wanted.body().pointer(it))
            .cloned(),
        ..Entry::new(
            wanted.object.api_version(),
            wanted.object.mode,
            names,
            protect,
        )
    }
}

/// The record of the instance with this index.
pub(crate) fn instance(
    instances: &Instances,
    index: usize,
    evaluated: &Evaluated,
) -> InstanceRecord {
    let instance = &instances[index];
    let entry = |wanted: &Wanted| Entry {
        wait_for: wanted.wait_for.clone(),
        ..Entry::new(
            wanted.object.api_version(),
            Mode::Read,
            vec![instance.name.clone()],
            false,
        )
    };
    let awaited = evaluated.reads.iter().filter(|it| it.is_awaited());
    let groups = instance.groups.iter();
    InstanceRecord {
        awaited: awaited.map(|it| (it.key().clone(), entry(it))).collect(),
        component: instance.component.to_owned(),
        original: instance.original.clone(),
        item_suffixes: Some(&instance.settings.item_suffixes)
            .filter(|all| all.iter().any(|it| !it.is_empty()))
            .cloned()
            .unwrap_or_default(),
        dependencies: instance
            .dependencies
            .iter()
            .map(|needed| &instances[*needed].name)
            .chain(groups.map(|group| &instances.groups()[*group].name))
            .cloned()
            .collect(),
        depth: instances.depth(index),
        outputs: evaluated
            .stored
            .as_ref()
            .map(|stored| stored.outputs.clone()),
        surface: evaluated.surface.clone(),
        values: evaluated.values.clone(),
        secrets: Some(instance.generated.clone()),
        releases: evaluated
            .release
            .iter()
            .map(|release| release.name.clone())
            .collect(),
        protect: Some(instance.settings.protect),
        args_digest: evaluated
            .stored
            .as_ref()
            .and_then(|stored| stored.args_digest.clone()),
    }
}

/// What the inventory has to learn about an object that needs no write.
pub(super) fn of_unchanged(
    desired: &Desired,
    scope: &Scope,
    decision: &Decision,
    old: Option<&Entry>,
) -> Option<RecordOperation> {
    let wanted = &decision.wanted;
    let operation = |note: &str, is_bookkeeping| RecordOperation {
        instance: wanted.instance.clone(),
        entry_id: Some(wanted.entry_id.clone()),
        note: note.to_owned(),
        is_bookkeeping,
        can_wait: false,
    };
    if decision.facts.foreign {
        return old.map(|_| {
            operation("it is someone else's now, and leaves state", true).waiting_if(true)
        });
    }
    if decision.facts.done_digest != old.and_then(|it| it.done_digest.clone())
        && !decision.spared.is_empty()
    {
        return Some(operation("it counts as done", true));
    }
    let Some(old) = old else {
        return Some(operation("it is ours, and is taken back into state", false));
    };
    let new = entry(desired, scope, wanted, &decision.facts, Some(old));
    if old.kept.is_some() {
        return Some(operation("it was kept, and is taken back", false));
    }
    if !old
        .instances
        .iter()
        .any(|name| new.instances.contains(name))
    {
        return Some(operation(
            &format!("moved from `{}`", old.instances.join("`, `")),
            false,
        ));
    }
    if old.protect != new.protect {
        return Some(operation(protection(new.protect), false));
    }
    if old.wait_for != new.wait_for {
        return Some(operation(OTHER_RULES, true));
    }
    if old.done_digest.is_some()
        && old.done_digest != new.done_digest
        && !wanted.is_fully_recorded_in(old)
    {
        return Some(operation("how it last ran is recorded", true));
    }
    if old.mode != new.mode
        || BTreeSet::from_iter(&old.instances) != BTreeSet::from_iter(&new.instances)
    {
        return Some(operation(
            "other instances want it, or want it otherwise",
            true,
        ));
    }
    // Every decision goes by the live object's uid and version. A sync digest only saves a dry run.
    let is_new = old.uid != new.uid || old.api_version != new.api_version;
    is_new.then(|| operation("its uid or API version is new", true).waiting_if(true))
}

pub(super) fn protection(protect: bool) -> &'static str {
    if protect {
        "now protected"
    } else {
        "no longer protected"
    }
}

/// What the inventory has to learn about the instance `name`, whose record should be `new`.
pub(crate) fn of_instance(
    name: &str,
    old: Option<&InstanceRecord>,
    new: &InstanceRecord,
) -> Option<RecordOperation> {
    let note = match old {
        None => "it is new",
        Some(old) if old.outputs.is_none() => "it has not been applied to its end",
        Some(old) if old.component != new.component || old.original != new.original => {
            "its type or name changes"
        }
        Some(old) if old.protect.is_some() && old.protect != new.protect => {
            protection(new.protect == Some(true))
        }
        Some(old) if outputs_change(old, new) || old.surface != new.surface => "its outputs change",
        Some(old) if old.depth != new.depth || old.dependencies != new.dependencies => {
            "its dependencies change"
        }
        Some(old)
            if BTreeSet::from_iter(&old.values) != BTreeSet::from_iter(&new.values)
                || old.releases != new.releases =>
        {
            "it uses other stored values"
        }
        Some(old) if old.awaited != new.awaited => OTHER_RULES,
        Some(_) => return None,
    };
    Some(RecordOperation::of_instance(name, note))
}

/// How a cluster is reached differs from one user to the next, and its nodes come and go.
/// That is no change to the project, so the outputs that describe a connection count only
/// if their instance's args changed.
fn outputs_change(old: &InstanceRecord, new: &InstanceRecord) -> bool {
    if old.outputs == new.outputs {
        return false;
    }
    if new.args_digest.is_some() {
        return old.args_digest.is_some() && old.args_digest != new.args_digest;
    }
    let comparable = |outputs: &Option<Outputs>| {
        let mut outputs = outputs.as_ref()?.masked().ok()?;
        reduce_clusters(&mut outputs);
        Some(outputs)
    };
    comparable(&old.outputs) != comparable(&new.outputs)
}

/// Cuts each cluster entity down to its id. Every entity of an object has one.
fn reduce_clusters(value: &mut Value) {
    match value {
        Value::Object(fields) if fields.contains_key("kubeconfig") && fields.contains_key("id") => {
            fields.retain(|name, _| name == "id");
        }
        Value::Object(fields) => fields.values_mut().for_each(reduce_clusters),
        Value::Array(items) => items.iter_mut().for_each(reduce_clusters),
        _ => {}
    }
}

/// What becomes of the instances that this run ends, given the entries that are left in
/// `inventory`. One that has no object leaves state. One whose objects are all kept is no
/// longer applied, and serves no URL.
pub(crate) fn wind_up(
    inventory: &Inventory,
    instances: &Instances,
    scope: &Scope,
) -> Vec<StateChange> {
    let is_ended =
        |name: &str| scope.includes(name) && (scope.destroy || instances.get(name).is_none());
    let mut changes = Vec::new();
    let mut holding = HashSet::new();
    let mut running = HashSet::new();
    for (entry_id, entry) in &inventory.entries {
        let mut names: Vec<_> = entry.instances.iter().collect();
        // What a destroy with targets shares with other instances stays theirs.
        if scope.destroy
            && names.iter().any(|name| is_ended(name))
            && !names.iter().all(|name| is_ended(name))
        {
            names.retain(|name| !is_ended(name));
            let instances = names.iter().copied().cloned().collect();
            changes.push(StateChange::Entry(
                entry_id.clone(),
                Some(Entry {
                    instances,
                    ..entry.clone()
                }),
            ));
        }
        if entry.kept.is_none() {
            running.extend(names.iter().copied());
        }
        holding.extend(names);
    }
    for (name, record) in inventory
        .instances
        .iter()
        .filter(|(name, _)| is_ended(name))
    {
        if !holding.contains(name) {
            changes.push(StateChange::Instance(name.clone(), None));
        } else if !running.contains(name) {
            // One that has left the project must not count as missing for as long as its
            // data stays.
            let outputs = record
                .outputs
                .clone()
                .filter(|_| instances.get(name).is_none());
            let idle = InstanceRecord {
                surface: Surface::default(),
                awaited: Vec::new(),
                outputs,
                ..record.clone()
            };
            changes
                .extend((idle != *record).then(|| StateChange::Instance(name.clone(), Some(idle))));
        }
    }
    changes
}
