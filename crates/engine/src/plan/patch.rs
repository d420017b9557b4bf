//! Deciding about a patch of someone else's object, and about undoing one.
//!
//! Each instance patches as a field manager of its own, so the server removes what a patch added. What it
//! overwrote is kept in state and put back, unless someone has changed it since.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    diff,
    step::{How, Known, Step, Subject, UNCHECKED},
};
use crate::{
    Action, Result,
    kube::{
        Write,
        fields::{self, Path},
    },
    owner,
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
    /// What the write overwrites for the first time.
    pub(crate) overwrites: Overwritten,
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
    fn new(run: &Run, slot: &Slot, live: &Value, patch: Value) -> Self {
        let (patcher, ours) = (slot.patcher.as_deref().unwrap_or_default(), run.owner.patcher_prefix());
        let held = fields::owned(live, |manager| manager == patcher);
        let siblings = fields::owned(live, |manager| manager != patcher && manager.starts_with(&ours));
        let others = fields::owned(live, |manager| manager != patcher);
        let mut restoring = overwritten(run, slot);
        restoring.retain(|path, _| {
            // A list item that only patches have set goes with the last of them, and is not brought back.
            let item = path.iter().rposition(|step| step.starts_with("k:")).map(|last| &path[..=last]);
            let item_goes = item
                .is_some_and(|item| !others.contains(item) && fields::get(&patch, item).is_none())
                && item.is_some_and(|item| !overwritten_item(run, slot, item));
            held.contains(path)
                && !siblings.contains(path)
                && fields::get(&patch, path).is_none()
                && !item_goes
        });
        let restored = restoring.keys().cloned().collect();
        let mut body = patch.clone();
        restoring.into_iter().for_each(|(path, value)| fields::set(&mut body, &path, value));
        body["metadata"]["uid"] = live["metadata"]["uid"].clone();
        Self { body, patch, restored, overwrites: Overwritten::new(), sets: Overwritten::new() }
    }

    /// Whether the patch itself sets `path`.
    pub(crate) fn wants(&self, path: &[String]) -> bool {
        fields::get(&self.patch, path).is_some()
    }

    /// The write that undoes the patch of `slot`; `None` if nothing of it is left.
    pub(crate) fn undoing(run: &Run, slot: &Slot, live: &Value) -> Option<Self> {
        let identity = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {"name": slot.key.name}});
        let is_left =
            fields::entries(live).any(|entry| Some(fields::manager(entry)) == slot.patcher.as_deref());
        is_left.then(|| Self::new(run, slot, live, identity))
    }
}

/// Whether a list item was there before any patch, which shows in its key having been overwritten too.
fn overwritten_item(run: &Run, slot: &Slot, item: &[String]) -> bool {
    let is_key = |path: &Path| match (path.strip_prefix(item), item.last()) {
        (Some([field]), Some(keys)) => {
            field.strip_prefix("f:").is_some_and(|name| keys.contains(&format!("\"{name}\":")))
        }
        _ => false,
    };
    overwritten(run, slot).keys().any(is_key)
}

pub(super) async fn decide(subject: &Subject<'_>, live: Value) -> Result<Step> {
    if let Some(step) = subject.still_sealed(&live) {
        return Ok(step);
    }
    let (run, wanted) = (subject.outlook.run, subject.wanted);
    let patcher = wanted.slot.patcher.as_deref().unwrap_or_default();
    let mut rewrite = Rewrite::new(run, &wanted.slot, &live, wanted.body().clone());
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
        fields::owned(&live, |manager| manager == patcher),
        fields::owned(&after, |manager| manager == patcher),
    );
    let changes = diff::between(&live, &after);
    // Setting what another patch has set changes nothing now, and keeps it there when that one goes.
    if changes.is_empty() && held == holds && rewrite.restored.is_empty() {
        return Ok(Step::settled(wanted, Known::of(run, wanted, &live)));
    }
    let ours = run.owner.patcher_prefix();
    let by_siblings = fields::owned(&live, |manager| manager.starts_with(&ours));
    let by_strangers =
        fields::owned(&live, |manager| owner::is_patcher(manager) && !manager.starts_with(&ours));
    let mut taken = Vec::new();
    for path in fields::leaves(&holds).filter(|path| !rewrite.restored.contains(*path)) {
        let (old, Some(new)) = (fields::get(&live, path), fields::get(wanted.body(), path)) else { continue };
        rewrite.sets.insert(path.clone(), new.clone());
        let shared = by_strangers.contains(path) && old == fields::get(&after, path);
        if let Some(old) = old.filter(|_| !by_siblings.contains(path) && !shared && *new != json!({})) {
            rewrite.overwrites.insert(path.clone(), old.clone());
        }
        // Projects that share a listener each bring a certificate, and the newest serves them all.
        if by_strangers.contains(path)
            && !shared
            && path.last().is_some_and(|step| step != "f:certificateRefs")
        {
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
        _ => edited.and_then(|_| super::owned::editors(&live, &after)),
    };
    Ok(Step {
        refusal,
        notes: note.into_iter().collect(),
        ..Step::new(wanted, Action::Patch, How::Patch(rewrite), changes)
    })
}
