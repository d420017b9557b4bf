//! Whether the plan frees what its blocked objects need, and what it takes to get there.
//!
//! | The holder | Before the blocked object is written |
//! |---|---|
//! | Is pruned | It is deleted |
//! | Gives up a node port | It moves to a spare one |
//! | Gives up anything else | It is written. If it waits for the other in turn, it is replaced |

use std::{collections::HashSet, sync::Arc};

use lodestate_model::Key;

use super::{
    context::Context,
    decision::{Decision, KubernetesWrite, Writes},
    operations::Plan,
};
use crate::{
    code::Code,
    error::Error,
    hint::Hint,
    kinds::{self, Holds},
    object::has_keep_policy,
    report::Action,
    state::EntryId,
};

pub(super) fn resolve(context: &Context, plan: &mut Plan) {
    for index in 0..plan.objects.len() {
        let decision = &plan.objects[index];
        let Some(blocked) = decision.blocked.clone() else {
            continue;
        };
        let wanted = decision.wanted.clone();
        let key = wanted.key();
        let is_in_circle = blocked.is_by_admission && waits_for_itself(plan, key);
        let mut sharers = context
            .desired
            .owner(key)
            .into_iter()
            .flat_map(|it| &it.instances);
        let is_irreplaceable = sharers.any(|it| context.desired.instances[*it].settings.protect)
            || decision.live().is_some_and(has_keep_policy)
            || kinds::of(key).holds != Holds::Nothing;
        // Such a one cannot be written ahead of its turn.
        let is_pending = |holder| {
            context
                .desired
                .owner(holder)
                .is_some_and(|it| it.wanted.pending)
        };
        if (is_in_circle && is_irreplaceable)
            || (blocked.is_by_admission && blocked.by.iter().any(is_pending))
            || !blocked.by.iter().all(|it| lets_go(plan, it, decision))
        {
            plan.refusals.push(blocked.refusal);
            continue;
        }
        let pruned = blocked
            .by
            .iter()
            .find(|it| context.desired.owner(it).is_none());
        let deleted = pruned
            .filter(|_| blocked.is_by_admission)
            .or(is_in_circle.then_some(key));
        if let Some(deleted) = deleted.filter(|_| !context.permits.replace.allows(&wanted.instance))
        {
            let message = format!("{}\n{deleted} has to be deleted first", blocked.refusal);
            let hint = Hint::Accept {
                instance: wanted.instance.clone(),
                what: "the gap",
            };
            plan.refusals
                .push(Error::of(Code::NeedsReplace, message).hint(hint));
        }
        let Some(decision) = Arc::get_mut(&mut plan.objects[index]) else {
            continue;
        };
        decision
            .notes
            .extend(blocked.by.iter().map(|it| format!("{it} makes way first")));
        if let (true, Writes::Kubernetes(KubernetesWrite::Update { live, .. })) =
            (is_in_circle, &decision.writes)
        {
            decision.writes = Writes::Kubernetes(KubernetesWrite::Replace { live: live.clone() });
            decision.action = Some(Action::Replace);
        }
    }
}

/// Whether `holder` no longer has what `blocked` needs, once the plan is applied.
fn lets_go(plan: &Plan, holder: &Key, blocked: &Decision) -> bool {
    let entry_id = EntryId::owned(holder);
    let claims = kinds::of(holder).claims;
    match plan.objects.get(&entry_id) {
        Some(decision) => {
            let needed = claims(blocked.wanted.body());
            decision.action.is_some()
                && !claims(decision.wanted.body())
                    .iter()
                    .any(|it| needed.contains(it))
        }
        None => plan
            .removals
            .get(&entry_id)
            .is_some_and(|it| it.action == Some(Action::Delete)),
    }
}

fn waits_for_itself(plan: &Plan, start: &Key) -> bool {
    let holders = |key: &Key| {
        let decision = plan
            .objects
            .get(&EntryId::owned(key))
            .filter(|it| it.action == Some(Action::Update));
        decision
            .into_iter()
            .flat_map(|it| &it.blocked)
            .flat_map(|it| &it.by)
    };
    let mut open = Vec::from_iter(holders(start));
    let mut seen = HashSet::new();
    while let Some(key) = open.pop() {
        if seen.insert(key) {
            open.extend(holders(key));
        }
    }
    seen.contains(start)
}
