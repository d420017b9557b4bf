//! What a plan can tell about the project as it stands, for the history.

use std::collections::HashSet;

use lodestate_model::Mode;

use super::{
    context::Context,
    decision::{Writes, is_asked_as_in, is_untouched_since, sync_digest},
    hooks,
    operations::Plan,
};
use crate::kinds;

/// Whether `plan` has found all the project's objects ready, and as the last run has left
/// them. One that someone has repaired by hand says nothing about that run.
pub(crate) fn finds_all_ready(context: &Context, plan: &Plan) -> bool {
    let entries = context.state.inventory.entries.iter();
    let mut in_use = entries.filter(|(_, entry)| entry.kept.is_none() && !entry.derived);
    in_use.all(|(entry_id, entry)| {
        plan.objects.get(entry_id).is_some_and(|decision| {
            match (&decision.writes, decision.live()) {
                (_, Some(live)) => {
                    kinds::assess(live, live) == kinds::Readiness::Ready
                        && is_untouched_since(&sync_digest(&decision.wanted, live), entry)
                }
                (Writes::Provider { before, .. }, _) => before.is_some(),
                _ => {
                    let found = decision.facts.sync_digest.as_ref();
                    decision.facts.ready && found.is_none_or(|it| is_untouched_since(it, entry))
                }
            }
        })
    })
}

/// Whether what lies outside the plan's targets was last applied as the project has it now.
pub(crate) fn finds_rest_applied(context: &Context, plan: &Plan) -> bool {
    let Context { desired, state, .. } = context;
    let entries = &state.inventory.entries;
    let results = desired.results();
    let hooked = results.flat_map(|(_, result)| hooks::entry_ids(context, result));
    let hooked: HashSet<_> = hooked.collect();
    desired.results().count() == desired.instances.len()
        && desired.objects.iter().all(|(entry_id, declared)| {
            let wanted = &declared.wanted;
            plan.objects.contains_key(entry_id)
                || entries
                    .get(entry_id)
                    .map_or(wanted.object.mode == Mode::Ensure, |entry| {
                        is_asked_as_in(wanted, entry) || wanted.is_done_in(entry)
                    })
        })
        && entries.iter().all(|(entry_id, entry)| {
            entry.kept.is_some()
                || entry.derived
                || desired.objects.contains_key(entry_id)
                || plan.removals.contains_key(entry_id)
                || hooked.contains(entry_id)
        })
}
