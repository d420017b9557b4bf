//! The decision about one object or patch that is no longer wanted.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use lodestate_model::{Key, Mode, Target};
use serde_json::Value;

use super::delete_check::{Candidate, DeleteCheck, Neighbours, Purpose, Verdict};
use crate::{
    error::Result,
    hint::Hint,
    kinds,
    kube::Resource,
    object,
    owner::{self, Owner},
    report::{Action, FieldChange},
    state::{Entry, EntryId, Holders, Inventory},
};

#[derive(Clone)]
pub(crate) struct Removal {
    pub(crate) entry_id: EntryId,
    pub(crate) entry: Entry,
    pub(crate) target: Target,
    pub(crate) holders: Holders,
    /// The depth of the shallowest instance that had it.
    pub(super) depth: usize,
    /// `Delete`, `Unpatch` or `Keep`. With `Record` or none, there is only the entry to drop.
    pub(crate) action: Option<Action>,
    /// With no action, a warning about an object that is left alone.
    pub(crate) note: Option<String>,
    pub(super) hint: Option<Hint>,
    pub(super) fields: Vec<FieldChange>,
    /// The objects with data that deleting it deletes.
    pub(super) at_stake: Vec<Key>,
    /// The object that it was decided for, if that is in a cluster.
    pub(crate) found: Option<Found>,
    /// Whether it is a Secret or ConfigMap that a workload had before its present one.
    /// That goes once no pod needs it, which risks nothing.
    pub(crate) is_superseded: bool,
    /// Whether another takes its place, which is how the plan tells of it.
    pub(super) has_successor: bool,
    /// Whether it is kept because it serves other people's routes or databases.
    pub(super) is_serving: bool,
    /// Whether it is a workload whose pods have to be gone before another mounts their claim.
    pub(crate) frees_claim: bool,
    /// For a migration that has succeeded unobserved, its image.
    pub(crate) migrated: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) resource: Resource,
    /// Without the parts that no check looks at.
    pub(crate) live: Arc<Value>,
}

impl Removal {
    pub(super) fn new(
        entry_id: EntryId,
        entry: Entry,
        target: Target,
        holders: Holders,
        depth: usize,
    ) -> Self {
        Self {
            entry_id,
            entry,
            target,
            holders,
            depth,
            action: None,
            note: None,
            hint: None,
            fields: Vec::new(),
            at_stake: Vec::new(),
            found: None,
            is_superseded: false,
            has_successor: false,
            is_serving: false,
            frees_claim: false,
            migrated: None,
        }
    }

    /// Whether it is a PersistentVolumeClaim that a StatefulSet made, and that so has
    /// none of our marks.
    pub(crate) fn is_templated_pvc(&self) -> bool {
        self.entry.mode == Mode::Ensure && kinds::is_pvc(&self.entry_id.key)
    }

    pub(crate) fn instance(&self) -> &str {
        self.entry.instances.first().map_or("", String::as_str)
    }

    pub(crate) fn uid(&self) -> Option<String> {
        object::uid(&self.found.as_ref()?.live)
    }

    pub(crate) fn is_container(&self) -> bool {
        kinds::of(&self.entry_id.key).is_container()
    }

    /// Whether this is more than an object that was kept before and still is.
    pub(crate) fn is_change(&self) -> bool {
        self.action != Some(Action::Keep) || self.entry.kept.is_none()
    }

    /// Removal goes by rising wave: dependents before what they need, and what holds
    /// other objects last.
    pub(crate) fn wave(&self) -> (bool, Reverse<usize>, Reverse<u8>) {
        let live = self.found.as_ref().map_or(&Value::Null, |it| &it.live);
        let depth = if self.is_container() { 0 } else { self.depth };
        (
            self.is_container(),
            Reverse(depth),
            Reverse(kinds::rank(&self.entry_id.key, live)),
        )
    }

    pub(crate) fn set(&mut self, action: Action, note: impl Into<String>) {
        self.action = Some(action);
        self.note = Some(note.into());
    }

    /// Whether `live` is the project's to delete. If not, it is left alone.
    pub(crate) fn confirm_ownership(&mut self, owner: &Owner, live: &Value) -> bool {
        if !owner.owns(live, self.entry.uid.as_deref()) {
            self.leave(live);
            return false;
        }
        // Whoever strips or changes our marks has taken the object, even if its uid is the same.
        if !owner.has_marked(live) && !self.is_templated_pvc() {
            let key = &self.entry_id.key;
            self.action = None;
            self.note = Some(format!(
                "{key} is left alone: it no longer has this project's label and annotation"
            ));
            return false;
        }
        true
    }

    /// Leaves alone the object of someone else that now has the name.
    pub(crate) fn leave(&mut self, live: &Value) {
        let note = format!(
            "{} is left alone: the one there now {}",
            self.entry_id.key,
            owner::describe_other(live)
        );
        self.action = None;
        self.note = self.entry.uid.is_some().then_some(note);
    }

    /// Deletes or keeps the object that was found, as `check` says.
    pub(crate) async fn submit(&mut self, check: &DeleteCheck<'_>) -> Result<()> {
        let Self {
            entry_id,
            target,
            holders,
            found: Some(Found { live, .. }),
            ..
        } = &*self
        else {
            return Ok(());
        };
        let key = &entry_id.key;
        let candidate = Candidate {
            purpose: Purpose::Prune,
            target,
            key,
            live,
            holders,
        };
        match check
            .object(&candidate)
            .await
            .map_err(|error| error.about(key))?
        {
            Verdict::Delete(loss) => {
                self.action = Some(Action::Delete);
                self.note = loss.as_ref().map(|loss| loss.text.clone());
                self.at_stake = loss.map(|loss| loss.at_stake).unwrap_or_default();
            }
            Verdict::Keep(reason) => {
                self.hint = (!reason.firm).then_some(Hint::DeleteData);
                self.is_serving = reason.is_traffic;
                self.set(Action::Keep, reason.text);
            }
        }
        Ok(())
    }

    /// What goes and stays if `removals` go as decided, and the rest of `inventory` stays
    /// with the `wanted`.
    pub(crate) fn neighbours(
        removals: &[&Self],
        inventory: &Inventory,
        mut wanted: Vec<Key>,
    ) -> Neighbours {
        let objects = || {
            removals
                .iter()
                .filter(|removal| removal.entry_id.patcher.is_none())
        };
        let deleted = objects().filter(|removal| removal.action == Some(Action::Delete));
        let going = deleted
            .map(|removal| (removal.entry_id.key.clone(), removal.uid()))
            .collect();
        let leaving = objects().filter(|removal| removal.action != Some(Action::Keep));
        let leaving: HashSet<_> = leaving.map(|removal| &removal.entry_id).collect();
        let entry_ids = inventory
            .entries
            .keys()
            .chain(removals.iter().map(|removal| &removal.entry_id));
        let staying =
            entry_ids.filter(|entry_id| entry_id.patcher.is_none() && !leaving.contains(entry_id));
        wanted.extend(staying.map(|entry_id| entry_id.key.clone()));
        Neighbours {
            going,
            staying: wanted,
        }
    }
}
