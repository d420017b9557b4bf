//! An instance's first name decides what its objects and stored values are called. So it
//! must not change by accident, and no other instance may have it.

use std::collections::HashMap;

use crate::{
    code::Code,
    error::Error,
    evaluate::{Evaluated, Instance},
    hint::Hint,
    plan::{context::Context, operations::Plan},
    report::Action,
    state::{Section, ValueKey},
};

pub(super) fn refusals(context: &Context, plan: &Plan) -> Vec<Error> {
    let desired = &context.desired;
    let mut refusals = Vec::new();
    // By the default name of their objects, in which `app/ca` and `app-ca` are alike.
    let mut users = HashMap::new();
    for (index, result) in desired.results() {
        let instance = &desired.instances[index];
        if plan.scope.selected[index] {
            refusals.extend(loses_name(context, plan, instance, result));
            refusals.extend(inherits(context, instance, result));
        }
        for key in keys(context, result) {
            let name = instance.original.replace('/', "-");
            if let Some(other) = users.insert((name, key), &instance.name) {
                let message = format!(
                    "`{other}` and `{}` would share the {key}: give one of them another name",
                    instance.name
                );
                refusals.push(Error::of(Code::InvalidProject, message));
            }
        }
    }
    refusals
}

/// The stored values of a unit that are data.
fn keys<'a>(context: &'a Context, result: &'a Evaluated) -> impl Iterator<Item = &'a ValueKey> {
    result.values.iter().filter(|key| {
        matches!(key.section, Section::Instances | Section::Shared)
            && context
                .desired
                .values
                .get(key)
                .is_some_and(|it| !it.disposable)
    })
}

/// For an instance whose `renamedFrom` has been dropped or changed, if something that it
/// has would get another name.
fn loses_name(
    context: &Context,
    plan: &Plan,
    instance: &Instance,
    result: &Evaluated,
) -> Option<Error> {
    let Context {
        desired,
        state,
        permits,
        ..
    } = context;
    let name = &instance.name;
    let renamed_from = instance.settings.renamed_from.as_ref();
    let former = renamed_from.and_then(|former| state.inventory.instances.get_key_value(former));
    let (recorded_name, record) = former.or(instance.record(&state.inventory))?;
    let first = &record.original;
    if first.is_empty() || *first == instance.original {
        return None;
    }
    let mut entries = state.inventory.entries.iter();
    let creates = result
        .objects
        .iter()
        .any(|it| !state.inventory.entries.contains_key(&it.entry_id));
    let object = entries.find(|(entry_id, entry)| {
        creates
            && entry_id.patcher.is_none()
            && entry.instances.contains(recorded_name)
            && !desired.objects.contains_key(*entry_id)
    });
    let makes_value = result
        .values
        .iter()
        .any(|key| plan.values.contains_key(key));
    let value = record.values.iter().find(|key| {
        makes_value
            && !result.values.contains(key)
            && state.values.get(key).is_some_and(|it| !it.disposable)
    });
    let named = object.map(|(entry_id, _)| entry_id.key.to_string());
    let named = named.or(value.map(|key| format!("the {key}")))?;
    let message = if first == name {
        format!(
            "{named} has its name from `{name}` itself, and `renamedFrom` would give it another. Remove that"
        )
    } else {
        format!(
            "{named} has its name from `{first}`, and `{name}` would give it another. Set `renamedFrom: {}` on it",
            rename(first, instance).map_or(first.clone(), |(old, _)| old)
        )
    };
    // Another instance that now has the first name would inherit the stored value.
    let is_taken = value.is_some_and(|key| desired.values.contains_key(key))
        && desired
            .instances
            .iter()
            .any(|other| other.original == *first);
    if is_taken {
        let advice = format!("Give the new instance another name than `{first}`");
        return Some(Error::of(Code::InvalidProject, message).advise(advice));
    }
    let hint = Hint::Accept {
        instance: name.clone(),
        what: "new names",
    };
    (!permits.replace.allows(name)).then(|| Error::of(Code::NeedsReplace, message).hint(hint))
}

/// The `renamedFrom` that makes `instance` the successor of `former`, and the declaration
/// that takes it: its own, a parent's, or that of its `forEach`. None if there is no such
/// thing.
pub(super) fn rename<'a>(former: &'a str, instance: &'a Instance) -> Option<(String, &'a str)> {
    let [old, new] = [former, &instance.name].map(|name| Vec::from_iter(name.split('/')));
    let (step, old) = if new.len() == 1 {
        (0, former)
    } else {
        let step = old.iter().zip(&new).position(|(old, new)| old != new)?;
        (old[step + 1..] == new[step + 1..]).then(|| (step, old[step]))?
    };
    let suffix = instance.settings.item_suffixes.get(step)?;
    let declaration = new[step].strip_suffix(suffix)?;
    let setting = match old.strip_suffix(suffix) {
        Some(old) => old.to_owned(),
        None => format!("{{{}: {old}}}", &suffix[1..]),
    };
    Some((setting, declaration))
}

/// For a new instance that has the first name of another, whose retired value it would get.
fn inherits(context: &Context, instance: &Instance, result: &Evaluated) -> Option<Error> {
    let name = &instance.name;
    let (key, holders) = keys(context, result).find_map(|key| {
        let holders = context.state.values.get(key)?.retired.as_ref()?;
        let is_anothers = holders.originals.contains(name) && !holders.instances.contains(name);
        is_anothers.then_some((key, holders))
    })?;
    let message = format!(
        "the retired {key} is that of `{}`, which was once called `{name}`. If this `{name}` is another \
         instance, give it another name",
        holders.instances.first()?
    );
    let refusal = Error::of(Code::NotOwned, message).hint(Hint::Adopt(name.clone()));
    (!context.permits.adopt.allows(name)).then_some(refusal)
}

/// Whether `plan` makes a value under `key` that state has never had.
pub(super) fn is_new(plan: &Plan, key: &ValueKey) -> bool {
    let operation = plan.values.get(key);
    operation.is_some_and(|it| it.action == Action::Store && it.before.is_none())
}
