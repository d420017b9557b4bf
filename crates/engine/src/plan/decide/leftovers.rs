//! Fields that a server-side apply would leave behind, and that a new object would not have.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{adoption, by_hand, resolved::Resolved};
use crate::{
    kinds,
    kube::fields::{self, MANAGER, NOBODY, Path},
    plan::diff,
};

/// Where most updates are, and no default follows from what is there. That spares them a dry run.
const ROUTINE: &[&str] = &[
    "metadata.",
    ".args",
    ".command",
    ".env",
    ".replicas",
    ".resources.",
    ".configMap.name",
    ".secretName",
];

/// An object before an apply, and the dry run of that apply.
pub(super) struct Leftovers<'a> {
    resolved: &'a Resolved<'a>,
    live: &'a Value,
    merged: &'a Value,
}

impl<'a> Leftovers<'a> {
    pub(super) fn new(resolved: &'a Resolved<'a>, live: &'a Value, merged: &'a Value) -> Self {
        Self {
            resolved,
            live,
            merged,
        }
    }

    pub(super) async fn find(&self) -> BTreeSet<Path> {
        let mut found = self.dropped();
        if !self.is_routine() {
            found.extend(self.stale_defaults(&found).await.unwrap_or_default());
        }
        found
    }

    /// What has left the project, and is no longer its alone in the managed fields: those
    /// have been cleared, or someone has edited or applied the field by hand.
    pub(super) fn dropped(&self) -> BTreeSet<Path> {
        let Self { live, merged, .. } = self;
        let wanted = self.resolved.wanted;
        let lets_go = |it: &str| it != MANAGER && by_hand::is_tool(live, it);
        let mut leaving = fields::owned(merged, lets_go);
        // The server forgets the managers of a version that it no longer serves.
        if fields::entries(live).any(|it| it["apiVersion"] != live["apiVersion"]) {
            leaving.extend(
                fields::unowned(merged)
                    .iter()
                    .flat_map(|it| fields::within(merged, it)),
            );
        }
        leaving.retain(|path| {
            fields::get(wanted.body(), path).is_none() && self.resolved.has_set(path)
        });
        if leaving.is_empty() {
            return leaving;
        }
        let heeded = by_hand::heeded(wanted, live);
        leaving.retain(|path| fields::get(&heeded, path).is_some_and(|it| !it.is_null()));
        let mut staying = &fields::owned(merged, |it| it != NOBODY) - &leaving;
        staying.extend(fields::owned(merged, |it| !lets_go(it)));
        adoption::outermost(&leaving, &staying)
    }

    fn is_routine(&self) -> bool {
        let is_routine = |path: &str| ROUTINE.iter().any(|part| path.contains(part));
        let [before, after] =
            [self.live, self.merged].map(|it| fields::owned(it, |manager| manager == MANAGER));
        let mut moved = before.symmetric_difference(&after);
        moved.all(|path| is_routine(&fields::display(path)))
            && diff::between(self.live, self.merged).iter().all(|change| {
                let [before, after] = [&change.before, &change.after]
                    .map(|it| it.as_ref().map(kinds::pods::is_latest));
                is_routine(&change.path) || (change.path.ends_with(".image") && before == after)
            })
    }

    /// What the server filled in for the old manifest, and fills in otherwise for the new
    /// one. Nobody owns such a field, so no apply removes it.
    pub(super) async fn stale_defaults(&self, dropped: &BTreeSet<Path>) -> Option<BTreeSet<Path>> {
        let Self { live, merged, .. } = self;
        let mut stale = fields::unowned(merged);
        let is_allocated = |path: &Path| path.last().is_some_and(|it| it == "f:nodePort");
        stale.retain(|path| fields::get(live, path).is_some() && !is_allocated(path));
        if stale.is_empty() {
            return None;
        }
        let anew = self.refilled(merged, &(&stale | dropped)).await?;
        stale.retain(|path| fields::get(&anew, path) != fields::get(merged, path));
        if stale.is_empty() {
            return None;
        }
        // What would not come back for the old manifest either is no default. A webhook may
        // have set it at creation.
        let set = fields::owned(live, |it| it != NOBODY);
        let mut filled = &stale | &fields::owned(merged, |it| it == MANAGER);
        filled.retain(|path| {
            fields::is_content(path) && !set.contains(path) && !self.resolved.has_set(path)
        });
        let again = self.refilled(live, &filled).await?;
        stale.retain(|path| fields::get(&again, path) == fields::get(live, path));
        Some(stale)
    }

    async fn refilled(&self, object: &Value, paths: &BTreeSet<Path>) -> Option<Value> {
        adoption::without(self.resolved, self.live, object, paths)
            .await
            .ok()
    }
}
