//! Warnings for what looks like a rename that the project does not declare.

use std::collections::BTreeSet;

use super::names;
use crate::{
    kinds,
    plan::{context::Context, operations::Plan},
    report::Action,
    state::InstanceRecord,
};

/// So many instances that have gone are looked at. Each is compared with all the new ones.
const MOST_INSTANCES: usize = 20;

pub(super) fn warnings(context: &Context, plan: &Plan) -> BTreeSet<String> {
    if plan.scope.destroy {
        return BTreeSet::new();
    }
    let recorded = context.state.inventory.instances.iter();
    let gone = recorded.filter(|(name, _)| {
        context.desired.instances.successor(name).is_none() && plan.scope.includes(name)
    });
    gone.take(MOST_INSTANCES)
        .filter_map(|(name, record)| instance(context, plan, name, record))
        .collect()
}

/// Suggests `renamedFrom` if a new instance of the same type creates the same kinds as
/// `old` had, or takes over its objects without its stored values.
fn instance(
    context: &Context,
    plan: &Plan,
    old: &String,
    record: &InstanceRecord,
) -> Option<String> {
    let Context { desired, state, .. } = context;
    let removed = plan.removals.values().filter(|removal| {
        removal.instance() == old && matches!(removal.action, Some(Action::Delete | Action::Keep))
    });
    let removed = removed
        .map(|removal| &removal.entry_id.key)
        .filter(|key| !kinds::is_namespace(key));
    // A StatefulSet's PersistentVolumeClaims are removed by name, but not created.
    let required: BTreeSet<_> = removed
        .clone()
        .filter(|key| !kinds::is_pvc(key))
        .map(|key| &key.kind)
        .collect();
    let removed: BTreeSet<_> = removed.map(|key| &key.kind).collect();
    let (index, _) = desired.results().find(|(index, result)| {
        let new = &desired.instances[*index];
        if new.component != record.component || state.inventory.instances.contains_key(&new.name) {
            return false;
        }
        let objects = || {
            result
                .objects
                .iter()
                .filter(|wanted| !kinds::is_namespace(wanted.key()))
        };
        let created = objects().filter(|wanted| {
            plan.objects
                .get(&wanted.entry_id)
                .is_some_and(|decision| decision.action == Some(Action::Create))
        });
        let created: BTreeSet<_> = created.map(|wanted| &wanted.key().kind).collect();
        let is_alike =
            !created.is_empty() && created.is_subset(&removed) && required.is_subset(&created);
        let loses_values = record.values.iter().any(|key| !result.values.contains(key));
        let takes_over = objects().any(|wanted| {
            state
                .inventory
                .entries
                .get(&wanted.entry_id)
                .is_some_and(|it| it.instances.contains(old))
        });
        is_alike || (loses_values && takes_over)
    })?;
    let (setting, declaration) = names::rename(old, &desired.instances[index])?;
    let mut steps = old.split('/').zip(desired.instances[index].name.split('/'));
    let (old, new) = steps.find(|(old, new)| old != new)?;
    Some(format!(
        "`{old}` goes and `{new}` is new. If that is a rename, set `renamedFrom: {setting}` on `{declaration}` to keep its \
         objects and stored values"
    ))
}
