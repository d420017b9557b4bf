//! A Gateway that is kept for other people's routes serves nothing without its controller, nor
//! a server that is kept for their databases without its Service and volume.

use std::collections::HashSet;

use super::{context::Context, removal::Removal, scope::Scope};
use crate::report::Action;

/// Keeps all that goes of an instance whose Gateway, GatewayClass or server is kept, and of the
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
    if causes.is_empty() {
        return;
    }
    let records = &context.state.inventory.instances;
    let graph = context.state.inventory.graph();
    let name_of = |node: usize| records.get_index(node).map(|(name, _)| name);
    let goes = |name: &String| scope.destroy || context.desired.instances.successor(name).is_none();
    for (key, users, hint) in causes {
        let mut unvisited = Vec::from_iter(users.iter().filter_map(|it| records.get_index_of(it)));
        let mut visited = HashSet::new();
        while let Some(node) = unvisited.pop() {
            if visited.insert(node) {
                let needs = graph.needs(node).iter();
                unvisited.extend(needs.filter(|it| name_of(**it).is_none_or(goes)));
            }
        }
        let needed = visited.into_iter().filter_map(name_of);
        let needed = HashSet::<String>::from_iter(needed.cloned().chain(users));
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
