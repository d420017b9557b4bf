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
//!
//! [`handover`] has what happens when another project patches `a` too. A project that takes
//! `a` from another's patch finds `new`, not `old`. It records that as [`second_hand`], and
//! puts it back only while it holds the field itself.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{context::Context, handover};
use crate::{
    kube::fields::{self, MANAGER, Path},
    owner,
    state::{EntryId, Overwritten},
};

/// No step of a field's path is spelt like this.
const SECOND_HAND: &str = "second-hand";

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
    /// so another field manager gets them, with a note of what was there.
    pub(crate) handed_over: Option<Value>,
    /// The places of the notes that no patch needs after the write.
    pub(crate) spent_notes: Vec<Path>,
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
        recorded: &Overwritten,
        live: &Value,
        patch: Value,
    ) -> Self {
        let key = &entry_id.key;
        let patcher = entry_id.patcher.as_deref().unwrap_or_default();
        let prefix = context.owner.patcher_prefix();
        let held = fields::owned(live, |manager| manager == patcher);
        let of_others = fields::owned(live, |manager| manager != patcher);
        let by_this_project =
            fields::owned(live, |name| name != patcher && name.starts_with(&prefix));
        let by_other_projects = fields::owned(live, |name| {
            owner::is_patcher(name) && !name.starts_with(&prefix)
        });
        let is_dropped = |path: &[String]| fields::get(&patch, path).is_none();
        let is_undone = patch == empty_manifest(live);
        let by_other_patches = &by_this_project | &by_other_projects;
        let mut noted = Overwritten::new();
        let mut spent_notes = Vec::new();
        for note in handover::notes(key, live) {
            let is_patched_on = |path: &Path| {
                let path = field(path);
                by_other_patches.contains(path) || (held.contains(path) && !is_dropped(path))
            };
            spent_notes.extend((!note.overwritten.keys().any(is_patched_on)).then_some(note.place));
            noted.extend(note.overwritten);
        }
        noted
            .retain(|path, _| held.contains(field(path)) || by_other_patches.contains(field(path)));
        let is_noted =
            |path: &Path| noted.contains_key(path) || noted.contains_key(&second_hand(path));
        let (taken, original): (Vec<_>, Vec<_>) = recorded
            .iter()
            .chain(&noted)
            .partition(|(path, _)| field(path) != *path);
        let taken = taken
            .into_iter()
            .filter(|(path, _)| held.contains(field(path)));
        let overwritten = &taken
            .chain(original)
            .map(|(path, value)| (field(path).to_vec(), value.clone()))
            .collect::<Overwritten>();

        // A field that others own too is not restored. Some of them do not count, since
        // they only repeat the live value: the object's owner, and whoever has left a note.
        let has_left = |manager: &str| manager.starts_with(handover::MANAGER_PREFIX);
        let mut co_owned =
            fields::owned(live, |it| it != patcher && it != MANAGER && !has_left(it));
        co_owned.extend(
            fields::owned(live, has_left)
                .into_iter()
                .filter(|it| !is_noted(it)),
        );
        // A project that had overwritten our value has put it back, and left it to nobody.
        let is_abandoned = |path: &Path| {
            is_undone && !of_others.contains(path) && fields::get(live, path).is_some()
        };
        let is_given_up = |path: &Path| {
            (held.contains(path) || is_abandoned(path))
                && !co_owned.contains(path)
                && is_dropped(path)
        };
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

        let mut leaving = recorded.clone();
        leaving.retain(|place, _| {
            let path = field(place);
            by_other_projects.contains(path)
                && !by_this_project.contains(path)
                && !noted.contains_key(path)
                && !noted.contains_key(place)
                && if held.contains(path) {
                    is_dropped(path)
                } else {
                    is_undone && path == place
                }
                && item_of(path).is_none_or(|item| was_there(overwritten, item))
        });
        let handed_over = (!leaving.is_empty()).then(|| {
            let mut manifest = empty_manifest(live);
            for path in leaving.keys().map(|place| field(place)) {
                if let Some(value) = fields::get(live, path) {
                    fields::set(&mut manifest, path, value.clone());
                }
            }
            handover::write(key, &leaving, &mut manifest);
            manifest
        });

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
            spent_notes,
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
        let rewrite = Self::new(context, entry_id, overwritten, live, empty_manifest(live));
        (is_left || rewrite.handed_over.is_some() || !rewrite.restored.is_empty())
            .then_some(rewrite)
    }

    /// Whether the patch itself sets `path`.
    pub(crate) fn wants(&self, path: &[String]) -> bool {
        fields::get(&self.patch, path).is_some()
    }
}

/// Where state has the value at `path` if that came from another project's patch.
pub(crate) fn second_hand(path: &[String]) -> Path {
    [path, &[SECOND_HAND.to_owned()]].concat()
}

/// The field that a record at `place` is about.
fn field(place: &[String]) -> &[String] {
    match place {
        [path @ .., last] if last == SECOND_HAND => path,
        path => path,
    }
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
