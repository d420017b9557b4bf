//! Pods go on running when a Secret or ConfigMap that they use is deleted, and the next one
//! cannot start.

use std::collections::HashSet;

use lodestate_model::{Mode, pods::uses};

use crate::{
    code::Code,
    error::Error,
    hint::Hint,
    kinds::{self, Lifetime, pods},
    kube::Resource,
    plan::{context::Context, operations::Plan},
    report::Action,
};

/// A refusal for each workload that needs something which `plan` deletes.
pub(super) fn refusals(context: &Context, plan: &Plan) -> Vec<Error> {
    let removals = plan.removals.values();
    let deleted = removals.filter(|it| it.action == Some(Action::Delete) && !it.is_superseded);
    let deleted = deleted.map(|it| &it.entry_id.key);
    let deleted: HashSet<_> = deleted.filter(|key| kinds::has_content(key)).collect();
    if deleted.is_empty() || plan.scope.destroy {
        return Vec::new();
    }
    let mut refusals = Vec::new();
    for wanted in context.desired.objects.values().map(|it| &it.wanted) {
        let key = wanted.key();
        if wanted.object.mode == Mode::Read
            || kinds::of(key).lifetime == Lifetime::Job
            || context.permits.replace.allows(&wanted.instance)
        {
            continue;
        }
        let needed = uses(pods::spec(key, wanted.body())).into_iter();
        let mut needed = needed
            .filter(|it| !it.is_optional)
            .map(|it| Resource::builtin("v1", it.kind).key(&key.target, &key.namespace, it.name));
        refusals.extend(needed.find(|it| deleted.contains(it)).map(|content| {
            let message = format!(
                "{content} would be deleted, and no new pod of {key} can start without it. Put it back, or stop using it"
            );
            Error::of(Code::NeedsReplace, message).hint(Hint::Accept {
                instance: wanted.instance.clone(),
                what: "that something else makes it",
            })
        }));
    }
    refusals
}
