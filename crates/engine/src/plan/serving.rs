//! A Gateway that is kept for other people's routes serves nothing without its controller.

use std::collections::HashSet;

use super::{context::Context, removal::Removal, scope::Scope};
use crate::report::Action;

/// Keeps all that goes of an instance whose Gateway or GatewayClass is kept, and of the
/// instances that it needs and that would go too.
pub(super) fn keep_controllers(context: &Context, scope: &Scope, removals: &mut [Removal]) {
    let serving = removals.iter().filter(|removal| removal.is_serving);
    let causes: Vec<_> = serving
        .map(|it| {
            (
                it.entry_id.key.clone(),
                it.entry.instances.clone(),
                it.hint.clone(),
            )
        })
        .collect();
    for (key, mut unvisited, hint) in causes {
        let mut needed = HashSet::new();
        while let Some(name) = unvisited.pop() {
            let record = context.state.inventory.instances.get(&name);
            if needed.insert(name) {
                let goes = |name: &&String| {
                    scope.destroy || context.desired.instances.successor(name).is_none()
                };
                unvisited.extend(
                    record
                        .iter()
                        .flat_map(|it| &it.dependencies)
                        .filter(goes)
                        .cloned(),
                );
            }
        }
        for removal in removals.iter_mut().filter(|it| {
            it.action == Some(Action::Delete)
                && it.entry.instances.iter().any(|name| needed.contains(name))
        }) {
            removal.set(Action::Keep, format!("{key} needs it"));
            removal.hint.clone_from(&hint);
            removal.is_serving = true;
        }
    }
}
