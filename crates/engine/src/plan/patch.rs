//! Deciding about a patch of someone else's object, and about undoing one.
//!
//! Each instance patches as a field manager of its own, so the server removes what a patch added. What it
//! overwrote is kept in state and put back, unless someone has changed it since.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    Claims, diff,
    step::{How, Known, Step, Subject, UNCHECKED},
};
use crate::{
    Action, Result,
    kube::{
        Write,
        fields::{self, Path},
    },
    owner::{self, MANAGER},
    run::Run,
    state::Slot,
};

type Overwritten = BTreeMap<Path, Value>;

/// One write that takes a patch from what it is to what it should be.
pub(crate) struct Rewrite {
    /// The patch together with the values to restore.
    pub(crate) body: Value,
    /// The patch alone.
    patch: Value,
    /// The restored fields, which are given up after the write.
    pub(crate) restored: BTreeSet<Path>,
    /// Those of them that go back to the project's own manifest of the object.
    pub(crate) returned: BTreeSet<Path>,
    /// A manifest of the overwritten fields that another project's patch goes on setting. That project takes
    /// them for its own addition, so unless someone else holds them they would go when it does.
    pub(crate) bequest: Option<Value>,
    /// What the write finds in the fields that no patch of the project held before.
    pub(crate) overwrites: BTreeMap<Path, Option<Value>>,
    /// The version of the object from which all this was worked out.
    pub(crate) version: Value,
    /// The fields that the patch sets, with their values.
    pub(crate) sets: Overwritten,
}

/// What the project's patches have overwritten in the object of `slot`.
pub(crate) fn overwritten(run: &Run, slot: &Slot) -> Overwritten {
    let stored = run.values().lock().get(&slot.overwritten()).cloned();
    let pairs =
        stored.and_then(|stored| serde_json::from_value::<Vec<(Path, Value)>>((*stored).clone()).ok());
    pairs.into_iter().flatten().collect()
}

pub(crate) fn store_overwritten(run: &Run, slot: &Slot, values: Overwritten) {
    let mut stored = run.values().lock();
    if values.is_empty() {
        stored.remove(&slot.overwritten());
    } else {
        stored.insert(slot.overwritten(), json!(values.into_iter().collect::<Vec<_>>()).into());
    }
}

impl Rewrite {
    /// Makes `patch` the whole of what the patcher of `slot` sets in `live`.
    fn new(run: &Run, claims: &Claims, slot: &Slot, live: &Value, patch: Value) -> Self {
        let patcher = slot.patcher.as_deref().unwrap_or_default();
        let held = fields::owned(live, |manager| manager == patcher);
        let others = fields::owned(live, |manager| manager != patcher);
        let ours = run.owner.patcher_prefix();
        let patched_by = |us: bool| {
            fields::owned(live, |name| {
                name != patcher && owner::is_patcher(name) && name.starts_with(&ours) == us
            })
        };
        // An owner that gives way to a patch applies the patched value too, without wanting it.
        let mut insisted = fields::owned(live, |manager| manager != patcher && manager != MANAGER);
        // So does a project that gives way to our certificate, which goes when we do.
        let by_siblings = patched_by(true);
        insisted.retain(|path| !is_certificate(path) || by_siblings.contains(path));
        let given_up = |path: &Path| {
            held.contains(path) && !insisted.contains(path) && fields::get(&patch, path).is_none()
        };
        let overwritten = overwritten(run, slot);
        // A list item that only patches have set goes with the last of them, and is not brought back.
        let item_goes = |path: &Path| {
            item_of(path).is_some_and(|item| {
                !others.contains(item)
                    && fields::get(&patch, item).is_none()
                    && !was_there(&overwritten, item)
            })
        };
        let mut restoring = overwritten.clone();
        restoring.retain(|path, _| given_up(path) && !item_goes(path));
        // The project's own object gets what its manifest says now, which may not be what was overwritten.
        let own = claims.owner(&slot.key).filter(|_| run.owner.has_marked(live));
        let declared = |path: &Path| Some((path.clone(), fields::get(own?.wanted.body(), path)?.clone()));
        let returning: Overwritten =
            fields::leaves(&held).filter(|path| given_up(path)).filter_map(declared).collect();
        let returned = returning.keys().cloned().collect();
        restoring.extend(returning);

        let mut bequest = None;
        for path in &(&(&held & &patched_by(false)) - &by_siblings) {
            let is_original = overwritten.contains_key(path)
                && item_of(path).is_none_or(|item| was_there(&overwritten, item));
            if let Some(value) =
                fields::get(live, path).filter(|_| is_original && fields::get(&patch, path).is_none())
            {
                fields::set(bequest.get_or_insert_with(|| identity(live)), path, value.clone());
            }
        }

        let restored = restoring.keys().cloned().collect();
        let mut body = patch.clone();
        restoring.into_iter().for_each(|(path, value)| fields::set(&mut body, &path, value));
        body["metadata"]["uid"] = live["metadata"]["uid"].clone();
        let version = live["metadata"]["resourceVersion"].clone();
        Self {
            body,
            patch,
            restored,
            returned,
            bequest,
            version,
            overwrites: BTreeMap::new(),
            sets: Overwritten::new(),
        }
    }

    /// Whether the patch itself sets `path`.
    pub(crate) fn wants(&self, path: &[String]) -> bool {
        fields::get(&self.patch, path).is_some()
    }

    /// The write that undoes the patch of `slot`; `None` if nothing of it is left.
    pub(crate) fn undoing(run: &Run, claims: &Claims, slot: &Slot, live: &Value) -> Option<Self> {
        let is_left =
            fields::entries(live).any(|entry| Some(fields::manager(entry)) == slot.patcher.as_deref());
        is_left.then(|| Self::new(run, claims, slot, live, identity(live)))
    }
}

/// Projects that share a listener each bring a certificate, and the newest serves them all.
fn is_certificate(path: &[String]) -> bool {
    path.last().is_some_and(|step| step == "f:certificateRefs")
}

/// A manifest of `live` that sets nothing.
fn identity(live: &Value) -> Value {
    json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {"name": live["metadata"]["name"]}})
}

/// The innermost list item that `path` leads through.
fn item_of(path: &[String]) -> Option<&[String]> {
    path.iter().rposition(|step| step.starts_with("k:")).map(|last| &path[..=last])
}

/// Whether a list item was there before any patch, which shows in its key having been overwritten too.
fn was_there(overwritten: &Overwritten, item: &[String]) -> bool {
    let is_key = |path: &Path| match (path.strip_prefix(item), item.last()) {
        (Some([field]), Some(keys)) => {
            field.strip_prefix("f:").is_some_and(|name| keys.contains(&format!("\"{name}\":")))
        }
        _ => false,
    };
    overwritten.keys().any(is_key)
}

pub(super) async fn decide(subject: &Subject<'_>, live: &Value) -> Result<Step> {
    if let Some(step) = subject.still_sealed(live) {
        return Ok(step);
    }
    let (run, wanted) = (subject.outlook.run, subject.wanted);
    let patcher = wanted.slot.patcher.as_deref().unwrap_or_default();
    let mut rewrite = Rewrite::new(run, subject.outlook.claims, &wanted.slot, live, wanted.body().clone());
    let after = match subject
        .api
        .apply(&subject.resource, wanted.key(), &rewrite.body, patcher, Write::DryRun)
        .await
    {
        Ok(after) => after,
        Err(error) if subject.may_pass_later(&error) => {
            return Ok(Step::new(wanted, Action::Patch, How::Patch(rewrite), diff::created(wanted.body()))
                .noting(UNCHECKED));
        }
        Err(error) => return Err(error.into()),
    };
    let (held, holds) = (
        fields::owned(live, |manager| manager == patcher),
        fields::owned(&after, |manager| manager == patcher),
    );
    let changes = diff::between(live, &after);
    // Setting what another patch has set changes nothing now, and keeps it there when that one goes.
    if changes.is_empty() && held == holds && rewrite.restored.is_empty() {
        return Ok(Step::settled(wanted, Known::of(run, wanted, live)));
    }
    let ours = run.owner.patcher_prefix();
    let by_siblings = fields::owned(live, |manager| manager.starts_with(&ours));
    let by_strangers =
        fields::owned(live, |manager| owner::is_patcher(manager) && !manager.starts_with(&ours));
    let mut taken = Vec::new();
    for path in fields::leaves(&holds).filter(|path| !rewrite.restored.contains(*path)) {
        let (old, Some(new)) = (fields::get(live, path), fields::get(wanted.body(), path)) else { continue };
        rewrite.sets.insert(path.clone(), new.clone());
        let shared = by_strangers.contains(path) && old == fields::get(&after, path);
        if !by_siblings.contains(path) {
            rewrite.overwrites.insert(path.clone(), old.filter(|_| !shared && *new != json!({})).cloned());
        }
        if by_strangers.contains(path) && !shared && !is_certificate(path) {
            taken.push(fields::display(path));
        }
    }
    let name = run.name(wanted.instance);
    let refusal = (!taken.is_empty() && !run.options.adopt.covers(name)).then(|| {
        format!("{}: another project's patch sets {} differently. Agree on a value, or pass --adopt={name} to overwrite it", wanted.key(), taken.join(", "))
    });
    let edited = subject
        .entry
        .as_ref()
        .filter(|entry| entry.uid.is_some() && entry.done.as_ref() == Some(&wanted.digest));
    let note = match changes.as_slice() {
        [] => Some("its values are there already".to_owned()),
        _ => edited.and_then(|_| super::owned::editors(live, &after)),
    };
    Ok(Step {
        refusal,
        notes: note.into_iter().collect(),
        ..Step::new(wanted, Action::Patch, How::Patch(rewrite), changes)
    })
}
