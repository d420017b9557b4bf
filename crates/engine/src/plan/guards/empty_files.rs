//! An empty file is what a failed build leaves behind, and so no evidence that an object
//! is unwanted.

use std::collections::HashSet;

use crate::{
    code::Code,
    error::Error,
    plan::{context::Context, operations::Plan},
    report::Action,
};

/// A refusal for each empty file that may be why something is pruned.
pub(super) fn refusals(context: &Context, plan: &Plan) -> Vec<Error> {
    let desired = &context.desired;
    let pruned = plan.removals.values();
    let pruned = pruned.filter(|it| matches!(it.action, Some(Action::Delete | Action::Unpatch)));
    let mut named = HashSet::new();
    let mut refusals = Vec::new();
    for removal in pruned.filter(|_| !plan.scope.destroy) {
        let successor = desired.instances.successor(removal.instance());
        let index = successor.and_then(|it| desired.instances.index_of(&it.name));
        let files = match index.and_then(|index| desired.result(index)) {
            Some(result) => &result.empty_files,
            None => &desired.empty_files,
        };
        for file in files.iter().filter(|file| named.insert(*file)) {
            let message = format!(
                "{file} is empty, as after a failed build, and {} would be pruned. If that is meant, delete \
                 what is empty and take it out of the project",
                removal.entry_id.key
            );
            refusals.push(Error::of(Code::File, message));
        }
    }
    refusals
}
