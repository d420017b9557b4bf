//! A plan: every effect of a run, as data.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use lodestate_model::Key;

use super::{
    decision::Decision,
    hooks::{HookRun, PendingHooks},
    records::RecordOperation,
    removal::Removal,
    scope::Scope,
    steps::{Procedure, Step},
    takeover::Takeover,
    values::ValueOperation,
};
use crate::{
    error::Error,
    evaluate::Desired,
    report::Action,
    state::{EntryId, RecordedVars, State, StoredValue, ValueKey},
};

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) scope: Scope,
    /// The lineage of the state that it was made from.
    pub(crate) lineage: Option<String>,
    /// A digest of the files that it was made from.
    pub(crate) inputs: String,
    /// A decision about each wanted object, whether or not that is a change.
    pub(crate) objects: IndexMap<EntryId, Arc<Decision>>,
    /// One for each cluster that the project makes.
    pub(crate) procedures: Vec<Procedure>,
    pub(crate) hooks: Vec<HookRun>,
    pub(crate) takeovers: Vec<Takeover>,
    /// In the order of removal.
    pub(crate) removals: IndexMap<EntryId, Removal>,
    /// The releases that it removes.
    pub(crate) removed_releases: Vec<PendingHooks>,
    /// Whether it is known what is unwanted. If not, nothing is removed from clusters or
    /// from state.
    pub(crate) prunes: bool,
    pub(crate) values: IndexMap<ValueKey, ValueOperation>,
    pub(crate) records: Vec<RecordOperation>,
    /// The `--var` values that state is to have, if it has others. One of the `records` says so.
    pub(crate) vars: Option<RecordedVars>,
    /// Whether the user has asked for new pins, and there are some.
    pub(crate) repins: bool,
    /// The instances whose objects may come out differently at apply: they are downstream
    /// of an unknown value, or look up what the run is about to change.
    pub(crate) provisional: HashSet<String>,
    pub(crate) warnings: Vec<String>,
    /// Why it cannot be applied.
    pub(crate) refusals: Vec<Error>,
}

/// One effect.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// Something on a cluster's servers.
    Step(&'a Step),
    Write(&'a Decision),
    Hook(&'a HookRun),
    /// Taking objects out of Helm's record.
    Takeover(&'a Takeover),
    Remove(&'a Removal),
    Value(&'a ValueOperation),
    Record(&'a RecordOperation),
    /// Rewriting the lock file.
    Repin,
}

impl Plan {
    /// Everything that it does. With none of these, applying it writes nothing anywhere.
    pub(crate) fn operations(&self) -> impl Iterator<Item = Operation<'_>> {
        let writes = self
            .objects
            .values()
            .filter(|decision| decision.action.is_some());
        let removals = self.removals.values().filter(|removal| removal.is_change());
        let values = self
            .values
            .values()
            .filter(|value| value.action != Action::Keep);
        let steps = self.steps().filter(|it| it.is_change());
        (steps.map(Operation::Step))
            .chain(writes.map(|decision| Operation::Write(decision)))
            .chain(self.hooks.iter().map(Operation::Hook))
            .chain(self.takeovers.iter().map(Operation::Takeover))
            .chain(removals.map(Operation::Remove))
            .chain(values.map(Operation::Value))
            .chain(self.records.iter().map(Operation::Record))
            .chain(self.repins.then_some(Operation::Repin))
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.procedures.iter().flat_map(Procedure::steps)
    }

    pub(crate) fn add_procedure(&mut self, mut procedure: Procedure) {
        self.warnings.append(&mut procedure.warnings);
        self.refusals.append(&mut procedure.refusals);
        self.procedures.push(procedure);
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.operations().next().is_some()
    }

    /// Whether it does nothing but bring state up to date. Otherwise bookkeeping is not
    /// worth showing.
    pub(crate) fn is_only_bookkeeping(&self) -> bool {
        self.operations().all(Operation::is_bookkeeping)
    }

    /// Leaves out the operations that can wait, if there are no others.
    pub(super) fn put_off_what_can_wait(&mut self) {
        let can_wait = |operation| match operation {
            Operation::Record(record) => record.can_wait,
            Operation::Remove(removal) => removal.is_superseded,
            Operation::Value(value) => value.is_bookkeeping && value.action == Action::Drop,
            _ => false,
        };
        if !self.scope.destroy && self.operations().all(can_wait) {
            self.records.clear();
            self.removals.retain(|_, removal| !removal.is_superseded);
            self.values.retain(|_, value| value.action == Action::Keep);
        }
    }

    /// Whether it changes the CustomResourceDefinition of the kind of `key`.
    pub(crate) fn changes_crd(&self, desired: &Desired, key: &Key) -> bool {
        let decision = desired
            .crd(key)
            .and_then(|crd| self.objects.get(&crd.wanted.entry_id));
        decision.is_some_and(|decision| decision.action.is_some())
    }

    /// The values that it stores before anything else.
    pub(crate) fn early_stores(&self) -> impl Iterator<Item = &ValueOperation> {
        self.values.values().filter(|value| value.is_early_store())
    }

    /// The new values that it would store, as far as `state` still has the ones that they follow.
    pub(crate) fn proposed_values(&self, state: &State) -> BTreeMap<ValueKey, StoredValue> {
        let still_holds = |it: &&ValueOperation| {
            state.values.get(&it.key).map(|stored| &stored.value) == it.before.as_ref()
        };
        self.early_stores()
            .filter(still_holds)
            .filter_map(|it| Some((it.key.clone(), it.after.clone()?)))
            .collect()
    }
}

impl Operation<'_> {
    /// Whether it only brings state up to date, and risks nothing.
    pub(crate) fn is_bookkeeping(self) -> bool {
        match self {
            Self::Remove(removal) => removal.action.is_none() || removal.has_successor,
            Self::Value(value) => value.is_bookkeeping,
            Self::Record(record) => record.is_bookkeeping,
            Self::Step(_) | Self::Write(_) | Self::Hook(_) | Self::Takeover(_) | Self::Repin => {
                false
            }
        }
    }
}
