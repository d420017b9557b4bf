//! The decision about one object or patch that is no longer wanted.

use std::{cmp::Reverse, sync::Arc};

use lodestate_model::{Mode, Target, project::Instance};
use serde_json::Value;

use super::keep::{Reason, has_keep_policy};
use crate::{
    Action, FieldChange, kinds,
    kube::Resource,
    owner,
    run::Run,
    state::{Entry, Slot},
};

#[derive(Clone)]
pub(crate) struct Removal {
    pub(crate) slot: Slot,
    pub(crate) entry: Entry,
    pub(crate) target: Target,
    /// `Delete`, `Unpatch` or `Keep`. With `Record` or none, there is only the entry to drop.
    pub(crate) action: Option<Action>,
    pub(crate) note: Option<String>,
    pub(crate) fields: Vec<FieldChange>,
    /// The object's kind and its state when it was decided about, if it is in a cluster.
    pub(crate) live: Option<(Resource, Arc<Value>)>,
    /// The depth of the shallowest instance that had it.
    depth: usize,
}

/// The instance of the project that state knows as `name`.
pub(super) fn successor<'a>(run: &'a Run, name: &str) -> Option<&'a Instance> {
    let is_it = |it: &&Instance| it.name == name || it.settings.renamed_from.as_deref() == Some(name);
    run.project.instances.iter().find(is_it)
}

impl Removal {
    pub(super) fn new(slot: Slot, entry: Entry, target: Target, depth: usize) -> Self {
        Self { slot, entry, target, depth, action: None, note: None, fields: Vec::new(), live: None }
    }

    /// The removal of a claim that was made for this StatefulSet. Its entry has the mode `Ensure`.
    pub(super) fn of_claim(&self, resource: Resource, claim: Value) -> Self {
        let entry = Entry {
            api_version: resource.api_version.clone(),
            mode: Mode::Ensure,
            uid: kinds::uid(&claim),
            seal: None,
            kept: None,
            ..self.entry.clone()
        };
        let slot = Slot::owned(&lodestate_model::Key::of(&self.target.id, &claim));
        Self {
            live: Some((resource, Arc::new(claim))),
            ..Self::new(slot, entry, self.target.clone(), self.depth)
        }
    }

    /// Whether it is a claim that a StatefulSet made, and that therefore has none of our marks.
    pub(crate) fn is_claim_of_set(&self) -> bool {
        self.entry.mode == Mode::Ensure && kinds::is_claim(&self.slot.key)
    }

    pub(crate) fn instance(&self) -> &str {
        self.entry.instances.first().map_or("", String::as_str)
    }

    /// Whether this is more than an object that was kept before and still is.
    pub(crate) fn is_news(&self) -> bool {
        self.action != Some(Action::Keep) || self.entry.kept.is_none()
    }

    /// Removal goes by rising wave: dependents before what they need, and what holds other objects last.
    pub(crate) fn wave(&self) -> (bool, Reverse<usize>, Reverse<u8>) {
        let is_container = kinds::is_container(&self.slot.key);
        (
            is_container,
            Reverse(if is_container { 0 } else { self.depth }),
            Reverse(kinds::rank(&self.slot.key)),
        )
    }

    pub(super) fn set(&mut self, action: Action, note: impl Into<String>) {
        (self.action, self.note) = (Some(action), Some(note.into()));
    }

    /// Decides by what the object itself says: whether it is ours, and whether it must stay.
    pub(crate) fn judge(&mut self, run: &Run, live: &Value) {
        if !run.owner.owns(live, self.entry.uid.as_deref()) {
            return self.leave(live);
        }
        let key = &self.slot.key;
        // Whoever strips or changes our marks has taken the object, even if its uid is the same.
        if !run.owner.has_marked(live) && !self.is_claim_of_set() {
            let note = format!("{key} is left alone: it no longer has this project's label and annotation");
            (self.action, self.note) = (None, Some(note));
            return;
        }
        self.action = Some(Action::Delete);
        if has_keep_policy(live) {
            self.keep(run, Some(Reason::firm("it has the resource policy `keep`")));
        } else if kinds::is_storage(key) {
            self.keep(run, Some(Reason::data("it holds data")));
        }
    }

    /// Drops a workload's spec and status, once its volumes have been looked at. They are most of what a destroy holds.
    pub(super) fn lighten(&mut self) {
        let live = self.live.as_mut().and_then(|(_, live)| Arc::get_mut(live)?.as_object_mut());
        if let Some(live) = live.filter(|_| kinds::pod_template_pointer(&self.slot.key).is_some()) {
            live.retain(|field, _| field != "spec" && field != "status");
        }
    }

    /// Leaves alone the object of someone else that now has the name.
    pub(crate) fn leave(&mut self, live: &Value) {
        let note =
            format!("{} is left alone: the one there now {}", self.slot.key, owner::describe_other(live));
        (self.action, self.note) = (None, self.entry.uid.is_some().then_some(note));
    }

    /// Keeps the object for `reason`, unless that yields to `--delete-data` and the flag covers all the
    /// instances that had it.
    pub(super) fn keep(&mut self, run: &Run, reason: Option<Reason>) {
        let Some(Reason { text, firm }) = reason else { return };
        let permit = &run.options.delete_data;
        let permitted = |name: &String| {
            permit.covers(name) || successor(run, name).is_some_and(|it| permit.covers(&it.name))
        };
        if firm {
            self.set(Action::Keep, text);
        } else if self.entry.instances.iter().all(permitted) {
            self.note = Some(text);
        } else {
            self.set(Action::Keep, format!("{text}; --delete-data deletes it"));
        }
    }
}
