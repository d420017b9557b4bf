//! The write that takes a patch from what it is to what it should be, or undoes it.
//!
//! Each instance patches as a field manager of its own, so the server removes what a
//! patch added. What it overwrote is kept in state and put back, unless someone has
//! changed it since. Say that a ConfigMap has `a: old`, and a patch sets `a: new` and
//! `b: added`:
//!
//! 1. `overwrites` has `a: old`, which goes into state before the patch is applied.
//! 2. To undo it, `body` applies `a: old` alone. The server drops `b`, which nobody else owns.
//! 3. The patch now owns `a`, and would conflict with its first manager. So `restored` lists `a`, to be
//!    taken out of the patch's managed fields.

use std::collections::{BTreeMap, BTreeSet};

use lodestate_model::Key;
use serde_json::{Value, json};

use super::context::Context;
use crate::{
    kinds,
    kube::fields::{self, MANAGER, Path},
    owner,
    state::{EntryId, Overwritten},
};

pub(crate) struct Rewrite {
    /// The patch together with the values to restore.
    pub(crate) body: Value,
    /// The patch alone.
    patch: Value,
    /// The restored fields, which are given up after the write.
    pub(crate) restored: BTreeSet<Path>,
    /// Those of them that go back to the project's own manifest of the object.
    pub(crate) returned: BTreeSet<Path>,
    /// A manifest of the overwritten fields that another project's patch goes on setting.
    /// That project takes them for its own addition and would remove them when it leaves,
    /// so another field manager gets them.
    pub(crate) handed_over: Option<Value>,
    /// What the write finds in the fields that no patch of the project held before.
    pub(crate) overwrites: BTreeMap<Path, Option<Value>>,
    /// The version of the object from which all this was worked out.
    pub(crate) version: Value,
    /// The fields that the patch sets, with their values.
    pub(crate) sets: Overwritten,
}

impl Rewrite {
    /// Makes `patch` the whole of what the patcher of `entry_id` sets in `live`.
    pub(super) fn new(
        context: &Context,
        entry_id: &EntryId,
        overwritten: &Overwritten,
        live: &Value,
        patch: Value,
    ) -> Self {
        let patcher = entry_id.patcher.as_deref().unwrap_or_default();
        let prefix = context.owner.patcher_prefix();
        let held = fields::owned(live, |manager| manager == patcher);
        let of_others = fields::owned(live, |manager| manager != patcher);
        let by_this_project =
            fields::owned(live, |name| name != patcher && name.starts_with(&prefix));
        let by_other_projects = fields::owned(live, |name| {
            owner::is_patcher(name) && !name.starts_with(&prefix)
        });
        // A field that others own too is not restored. Two of them do not count, since
        // they only repeat the live value: the object's owner, and another project in a
        // field that the newest patch decides.
        let mut co_owned = fields::owned(live, |manager| manager != patcher && manager != MANAGER);
        co_owned
            .retain(|path| !is_shared_field(&entry_id.key, path) || by_this_project.contains(path));
        let is_dropped = |path: &[String]| fields::get(&patch, path).is_none();
        let is_given_up =
            |path: &Path| held.contains(path) && !co_owned.contains(path) && is_dropped(path);
        // A list item that only patches have set goes with the last of them, and is not
        // brought back.
        let item_goes = |path: &Path| {
            item_of(path).is_some_and(|item| {
                !of_others.contains(item) && is_dropped(item) && !was_there(overwritten, item)
            })
        };
        let mut restoring = overwritten.clone();
        restoring.retain(|path, _| is_given_up(path) && !item_goes(path));
        // The project's own object gets what its manifest says now, which may not be what
        // was overwritten.
        let own = context
            .desired
            .owner(&entry_id.key)
            .filter(|_| context.owner.has_marked(live));
        let declared =
            |path: &Path| Some((path.clone(), fields::get(own?.wanted.body(), path)?.clone()));
        let returning: Overwritten = fields::leaves(&held)
            .filter(|path| is_given_up(path))
            .filter_map(declared)
            .collect();
        let returned = returning.keys().cloned().collect();
        restoring.extend(returning);

        let mut handed_over = None;
        for path in held
            .intersection(&by_other_projects)
            .filter(|path| !by_this_project.contains(*path))
        {
            let is_original = overwritten.contains_key(path)
                && item_of(path).is_none_or(|item| was_there(overwritten, item));
            if let Some(value) = fields::get(live, path).filter(|_| is_original && is_dropped(path))
            {
                fields::set(
                    handed_over.get_or_insert_with(|| empty_manifest(live)),
                    path,
                    value.clone(),
                );
            }
        }

        let restored = restoring.keys().cloned().collect();
        let mut body = patch.clone();
        restoring
            .into_iter()
            .for_each(|(path, value)| fields::set(&mut body, &path, value));
        body["metadata"]["uid"] = live["metadata"]["uid"].clone();
        Self {
            body,
            patch,
            restored,
            returned,
            handed_over,
            version: live["metadata"]["resourceVersion"].clone(),
            overwrites: BTreeMap::new(),
            sets: Overwritten::new(),
        }
    }

    /// The write that undoes the patch of `entry_id`; `None` if nothing of it is left.
    pub(crate) fn undoing(
        context: &Context,
        entry_id: &EntryId,
        overwritten: &Overwritten,
        live: &Value,
    ) -> Option<Self> {
        let is_left = fields::entries(live)
            .any(|entry| Some(fields::manager(entry)) == entry_id.patcher.as_deref());
        is_left.then(|| Self::new(context, entry_id, overwritten, live, empty_manifest(live)))
    }

    /// Whether the patch itself sets `path`.
    pub(crate) fn wants(&self, path: &[String]) -> bool {
        fields::get(&self.patch, path).is_some()
    }
}

/// Whether projects may set this field differently, and the newest value serves them all.
pub(super) fn is_shared_field(key: &Key, path: &[String]) -> bool {
    kinds::of(key)
        .shared_field
        .is_some_and(|field| path.last().is_some_and(|step| step == field))
}

/// A manifest of `live` that sets nothing.
fn empty_manifest(live: &Value) -> Value {
    json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {"name": live["metadata"]["name"]}})
}

/// The innermost list item that `path` leads through.
fn item_of(path: &[String]) -> Option<&[String]> {
    path.iter()
        .rposition(|step| step.starts_with("k:"))
        .map(|last| &path[..=last])
}

/// Whether a list item was there before any patch, which shows in its key having been
/// overwritten too.
fn was_there(overwritten: &Overwritten, item: &[String]) -> bool {
    let is_key = |path: &Path| match (path.strip_prefix(item), item.last()) {
        (Some([field]), Some(keys)) => field
            .strip_prefix("f:")
            .is_some_and(|name| keys.contains(&format!("\"{name}\":"))),
        _ => false,
    };
    overwritten.keys().any(is_key)
}
