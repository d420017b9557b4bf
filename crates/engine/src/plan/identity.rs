//! Whether the state that was found is this project's, as far as the objects can tell.
//! Many runs have no lock file to pin it.

use std::collections::HashSet;

use lodestate_model::Mode;

use super::{context::Context, decision::Decision, operations::Plan, values::ValueOperation};
use crate::{
    code::Code, error::Error, hint::Hint, kinds, options::Permit, report::Action, state::Section,
};

/// Objects that have the project's marks and are not in its state mean that state was
/// lost, not that the project is new. Taking them back is harmless, unless they were made
/// with a password or key that would now be made anew.
///
/// A run with `--target` may have written some state since the loss. Then only an object
/// that the new value would change counts.
pub(super) fn lost_state(context: &Context, plan: &Plan) -> Option<Error> {
    let Context {
        desired,
        state,
        permits,
        ..
    } = context;
    let is_unrecorded = |decision: &&Decision| {
        let is_ours =
            decision.facts.uid.is_some() || decision.basis.as_ref().is_some_and(|basis| basis.ours);
        let wanted = &decision.wanted;
        is_ours
            && wanted.object.mode == Mode::Own
            && !kinds::is_namespace(wanted.key())
            && !state.inventory.entries.contains_key(&wanted.entry_id)
    };
    let unrecorded: Vec<_> = plan
        .objects
        .values()
        .map(AsRef::as_ref)
        .filter(is_unrecorded)
        .collect();
    if unrecorded.is_empty() || permits.replace == Permit::Everybody {
        return None;
    }
    let made_with = |value: &ValueOperation| {
        let is_user = |index: usize| match value.key.section {
            Section::Secrets => desired.instances[index].secrets.contains(&value.key.name),
            _ => desired
                .result(index)
                .is_some_and(|result| result.values.contains(&value.key)),
        };
        let follows_user = desired.instances.downstream_of(is_user);
        let is_changed = |decision: &Decision| {
            let index = desired.instances.index_of(&decision.wanted.instance);
            decision.action.is_some()
                && index.is_some_and(|index| is_user(index) || follows_user[index])
        };
        let witness = match value.key.section {
            // A render has lost something only if a Secret comes out differently.
            Section::Charts => unrecorded
                .iter()
                .find(|it| is_changed(it) && kinds::of(it.wanted.key()).is_secret),
            _ if value.is_bookkeeping || !(0..desired.instances.len()).any(is_user) => None,
            _ => unrecorded
                .iter()
                .find(|it| is_changed(it))
                .or(unrecorded.first().filter(|_| state.is_empty())),
        };
        Some((witness?.wanted.key(), value.key.clone()))
    };
    let mut new = plan
        .values
        .values()
        .filter(|value| value.action == Action::Store && value.before.is_none());
    let (witness, value) = new.find_map(made_with)?;
    let message = format!(
        "the project's state is lost: {witness} is the project's, but the namespace {} has no state for it, and \
         the {value} would be made anew. Restore a backup with `lodestate state import{}`",
        context.state_namespace.name,
        if state.is_empty() { "" } else { " --replace" }
    );
    Some(Error::of(Code::StateLost, message).hint(Hint::ReplaceValues))
}

/// A checkout that has never seen this state, and wants none of its objects, is most
/// likely another project of the same name. Namespaces do not count, since unrelated
/// projects share those.
pub(super) fn foreign_state(context: &Context, plan: &Plan) -> Option<Error> {
    let entries = context.state.inventory.entries.iter();
    let mut recorded = entries
        .filter(|(entry_id, entry)| entry.kept.is_none() && !kinds::is_namespace(&entry_id.key));
    let (first, _) = recorded.clone().next()?;
    let hooks: HashSet<_> = context
        .desired
        .results()
        .flat_map(|(_, it)| &it.hooks)
        .map(|it| &it.entry_id)
        .collect();
    let is_wanted =
        |entry_id| context.desired.objects.contains_key(entry_id) || hooks.contains(entry_id);
    if plan.scope.destroy || recorded.any(|(entry_id, _)| is_wanted(entry_id)) {
        return None;
    }
    let message = format!(
        "the cluster has state under this project's name, but lodestate.lock does not know it, and the project \
         wants none of its objects, such as {}. If it is another project's, give this one another name",
        first.key
    );
    Some(Error::of(Code::PinMismatch, message).hint(Hint::Repin))
}
