//! A rollback to before a cluster or provider was added cannot reach what is in that.

use std::collections::BTreeSet;

use crate::plan::context::Context;

/// A warning for each of them. Any other run is refused instead.
pub(super) fn warnings(context: &Context) -> Vec<String> {
    let inventory = &context.state.inventory;
    let keys = inventory
        .entries
        .keys()
        .filter(|_| context.rollback.is_some());
    let unreached = keys
        .map(|it| &it.key.target)
        .filter(|it| !context.desired.targets.contains_key(*it));
    let warning = |id: &String| {
        let name = inventory.targets.get(id).unwrap_or(id);
        format!(
            "what the project has in `{name}` stays, since this revision does not connect to it"
        )
    };
    BTreeSet::from_iter(unreached)
        .into_iter()
        .map(warning)
        .collect()
}
