//! Whether the state that was found is this project's, and all of it, as far as the
//! objects can tell. Many runs have no lock file to pin it.

use std::collections::HashSet;

use crate::{
    code::Code,
    error::Error,
    evaluate::Desired,
    hint::Hint,
    kinds,
    options::Permit,
    plan::{context::Context, operations::Plan, values::ValueOperation},
    report::Action,
    state::{Entry, EntryId, Section},
};

/// A password or key that is about to be made, though the inventory says that an instance
/// has been applied with it, was lost.
pub(super) fn lost_state(context: &Context, plan: &Plan) -> Option<Error> {
    let Context { state, permits, .. } = context;
    if permits.replace == Permit::Everybody {
        return None;
    }
    let was_used = |value: &&ValueOperation| {
        let mut records = state.inventory.instances.iter();
        match value.key.section {
            // A chart's password is read from its Secret. It is lost only if that is gone
            // too, and matters only while a volume is not.
            Section::Charts => records.any(|(name, record)| {
                record.uses(&value.key)
                    && value.after.as_ref().is_some_and(|it| !it.disposable)
                    && has_volume_and_no_secret(context, plan, name)
            }),
            _ => !value.is_bookkeeping && records.any(|(_, record)| record.uses(&value.key)),
        }
    };
    let values = plan.values.values();
    let mut new = values.filter(|value| value.action == Action::Store && value.before.is_none());
    let lost = new.find(was_used)?;
    let message = format!(
        "the project's state is lost: it has objects, but the namespace {} no longer has the {}, which would \
         be made anew. Restore a backup with `lodestate state import{}`",
        context.state_namespace.name,
        lost.key,
        if state.inventory.serial == 0 {
            ""
        } else {
            " --replace"
        }
    );
    Some(Error::of(Code::StateLost, message).hint(Hint::ReplaceValues))
}

fn has_volume_and_no_secret(context: &Context, plan: &Plan, instance: &String) -> bool {
    let mut entries = context.state.inventory.entries.iter();
    entries.any(|(entry_id, entry)| {
        kinds::is_pvc(&entry_id.key) && entry.uid.is_some() && entry.instances.contains(instance)
    }) && plan.objects.values().any(|decision| {
        decision.wanted.instance == *instance
            && decision.action == Some(Action::Create)
            && kinds::of(decision.wanted.key()).is_secret
    })
}

/// A checkout that has never seen this state, and `wants` nothing that is in it, is most
/// likely another project of the same name. Namespaces do not count, since unrelated
/// projects share those.
pub(super) fn foreign_state(context: &Context, plan: &Plan, wants: &Desired) -> Option<Error> {
    let state = &context.state;
    // A project that is cut down to its clusters is there to destroy what it once had.
    if plan.scope.destroy && wants.instances.iter().all(|instance| instance.connects) {
        return None;
    }
    let hooks = wants
        .results()
        .flat_map(|(_, result)| result.hooks.iter().chain(&result.migrations));
    let hooks: HashSet<_> = hooks.map(|hook| &hook.entry_id).collect();
    let is_wanted = |(entry_id, entry): (&EntryId, &Entry)| {
        // No manifest has a kept StatefulSet's claims, and an instance that cannot be
        // evaluated has no manifests at all. Its name has to do then.
        let is_namesake = |name: &String| {
            let index = wants
                .instances
                .successor(name)
                .and_then(|it| wants.instances.index_of(&it.name));
            index.is_some_and(|index| entry.kept.is_some() || wants.result(index).is_none())
        };
        wants.objects.contains_key(entry_id)
            || hooks.contains(entry_id)
            || entry.instances.iter().any(is_namesake)
    };
    let entries = state.inventory.entries.iter();
    let mut objects = entries.filter(|(entry_id, _)| !kinds::is_namespace(&entry_id.key));
    let example = match objects.clone().next() {
        Some((first, _)) if !objects.any(is_wanted) => first.key.to_string(),
        Some(_) => return None,
        None if wants
            .values
            .keys()
            .any(|key| state.values.get(key).is_some()) =>
        {
            return None;
        }
        None => {
            let mut values = plan.values.values();
            let dropped = values.find(|it| it.action == Action::Drop && !it.is_bookkeeping)?;
            format!("the {}", dropped.key)
        }
    };
    let message = format!(
        "the cluster has state under this project's name, but lodestate.lock does not know it, and the project \
         wants none of its objects, such as {example}. If it is another project's, give this one another name"
    );
    Some(Error::of(Code::PinMismatch, message).hint(Hint::Repin))
}
