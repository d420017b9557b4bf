//! Keeping state ahead of the writes. An object, and every value that it was made from,
//! is recorded before it is written: that is what keeps a killed run from leaving
//! orphans.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, OnceLock},
};

use lodestate_model::Mode;

use super::outcomes::Outcomes;
use crate::{
    error::Result,
    evaluate::{Evaluated, Pass, Wanted},
    plan::{
        Context, ObservedFacts, Operation, Plan,
        approval::Approval,
        hooks, migrations, records,
        values::{self, ValueOperation},
    },
    report::Action,
    state::{Drafts, Entry, InstanceRecord, Journal, State, StateChange},
};

pub(super) struct Recorder {
    pub(super) context: Arc<Context>,
    pub(super) plan: Arc<Plan>,
    /// A run that only creates, or changes nothing, never needs it.
    pub(super) approval: OnceLock<Approval>,
    pub(super) journal: Arc<Journal>,
    pub(super) outcomes: Outcomes,
    /// Whether the plan has changes. If not, the run holds no lease, and nothing is recorded.
    pub(super) is_writing: bool,
}

impl Recorder {
    pub(super) fn approval(&self) -> &Approval {
        self.approval.get_or_init(|| Approval::of(&self.plan))
    }

    /// Records all that the plan knows it will write.
    pub(super) async fn begin(&self) -> Result<()> {
        self.journal
            .record(self.plan.vars.clone().map(StateChange::Vars));
        for (index, planned) in self
            .context
            .desired
            .results()
            .filter(|(index, _)| self.plan.scope.selected[*index])
        {
            self.journal
                .update(|state| [self.introduction(state, index, planned)]);
        }
        let stores = self.plan.early_stores();
        let retirements = stores.flat_map(|it| it.retirements(&self.context, &self.context.state));
        let retirements: Vec<_> = retirements.collect();
        let early = || self.plan.early_stores().chain(&retirements);
        self.journal.record(early().map(ValueOperation::change));
        let changing = self
            .plan
            .objects
            .values()
            .filter(|it| it.action.is_some() && !it.wanted.pending);
        for decision in changing {
            let entry_id = &decision.wanted.entry_id;
            self.introduce(&decision.wanted);
            if decision.action == Some(Action::Adopt) {
                self.journal
                    .edit_entry(entry_id, |entry| entry.adopted = true);
            }
        }
        self.journal
            .record(self.plan.removals.values().filter_map(|removal| {
                let instance = self
                    .context
                    .desired
                    .instances
                    .successor(removal.instance())?;
                Some(StateChange::Migrated {
                    instance: instance.original.clone(),
                    job: removal.entry_id.key.clone(),
                    image: migrations::version(
                        &self.context,
                        &instance.name,
                        removal.migrated.as_ref()?,
                    ),
                })
            }));
        self.journal.commit().await?;
        early().for_each(|value| self.did(Operation::Value(value)));
        Ok(())
    }

    /// An instance's record before any of its objects: it has its old outputs, and its
    /// old and new values.
    fn introduction(&self, state: &State, index: usize, planned: &Evaluated) -> StateChange {
        let instances = &self.context.desired.instances;
        let new = records::instance(instances, index, planned);
        let instance = &instances[index];
        let old = instance
            .record(&state.inventory)
            .map(|(_, old)| old.clone());
        let old = old.unwrap_or_default();
        let record = InstanceRecord {
            outputs: old.outputs,
            args_digest: old.args_digest,
            surface: old.surface,
            values: union(old.values, new.values),
            secrets: Some(union(
                old.secrets.unwrap_or_default(),
                instance.generated.clone(),
            )),
            releases: union(old.releases, new.releases),
            ..new
        };
        StateChange::Instance(instance.name.clone(), Some(record))
    }

    /// Makes sure that the stored state has these objects, and all the values so far.
    pub(super) async fn intend(&self, objects: &[&Arc<Wanted>]) -> Result<()> {
        if objects.is_empty() || !self.is_writing {
            return Ok(());
        }
        let mut is_news = false;
        for wanted in objects {
            is_news |= self.introduce(wanted);
        }
        if is_news {
            self.journal.commit().await
        } else {
            self.journal.commit_values().await
        }
    }

    /// Gives `wanted` an entry. Returns whether it lacked one.
    fn introduce(&self, wanted: &Wanted) -> bool {
        let has_entry = |state: &State| state.inventory.entries.contains_key(&wanted.entry_id);
        let is_new = !self.journal.read(has_entry);
        if is_new {
            self.enter(wanted, &ObservedFacts::default());
        }
        is_new
    }

    /// Gives a hook's object an entry, unless it has one.
    pub(super) fn introduce_hook(&self, wanted: &Wanted) {
        let instance = self.context.desired.instances.get(&wanted.instance);
        let protect = instance.is_some_and(|it| it.settings.protect);
        let instances = vec![wanted.instance.clone()];
        let new = Entry::new(wanted.object.api_version(), Mode::Own, instances, protect);
        self.put_entry(wanted, |old| Some(old.cloned().unwrap_or(new)));
    }

    /// Brings the inventory's entry up to what is known.
    pub(super) fn enter(&self, wanted: &Wanted, facts: &ObservedFacts) {
        self.put_entry(wanted, |old| {
            (!facts.foreign).then(|| {
                records::entry(&self.context.desired, &self.plan.scope, wanted, facts, old)
            })
        });
    }

    /// Replaces the entry of `wanted` by what `make` makes of the old one.
    pub(super) fn put_entry(
        &self,
        wanted: &Wanted,
        make: impl FnOnce(Option<&Entry>) -> Option<Entry>,
    ) {
        if !self.is_writing {
            return;
        }
        let id = &wanted.key().target;
        let name = self.context.desired.target_name(id).to_owned();
        self.journal.update(|state| {
            let entry = make(state.inventory.entries.get(&wanted.entry_id));
            [
                StateChange::TargetName {
                    id: id.clone(),
                    name,
                },
                StateChange::Entry(wanted.entry_id.clone(), entry),
            ]
        });
    }

    /// Records the values that an instance wants as its turn comes, and that are not stored yet.
    pub(super) fn store_values(
        &self,
        instance: &str,
        evaluated: &Evaluated,
        drafts: &Drafts,
    ) -> Result<()> {
        for key in &evaluated.values {
            let Some(wanted) = drafts.get(key) else {
                continue;
            };
            let store = self
                .journal
                .read(|state| ValueOperation::store(state, key, &wanted, instance));
            if let Some(store) = store {
                self.approval().covers(Operation::Value(&store))?;
                let retirements = self
                    .journal
                    .read(|state| store.retirements(&self.context, state));
                self.journal.record(
                    retirements
                        .iter()
                        .chain([&store])
                        .map(ValueOperation::change),
                );
                retirements
                    .iter()
                    .for_each(|it| self.did(Operation::Value(it)));
                if !self
                    .plan
                    .values
                    .get(key)
                    .is_some_and(ValueOperation::is_early_store)
                {
                    self.did(Operation::Value(&store));
                }
            }
        }
        Ok(())
    }

    /// Keeps the entries of an instance's hook objects in step with its name and settings.
    pub(super) fn claim_hook_objects(&self, index: usize, evaluated: &Evaluated) {
        let desired = &self.context.desired;
        let instance = &desired.instances[index];
        let entry_ids = hooks::entry_ids(&self.context, evaluated);
        for entry_id in entry_ids
            .iter()
            .filter(|entry_id| self.is_writing && !desired.objects.contains_key(*entry_id))
        {
            self.journal.edit_entry(entry_id, |entry| {
                entry.instances = vec![instance.name.clone()];
                entry.protect = instance.settings.protect;
                entry.kept = None;
            });
        }
    }

    /// Records an instance that has been applied to its end.
    pub(super) fn complete(&self, index: usize, evaluated: &Arc<Evaluated>) -> Result<()> {
        let Context { desired, state, .. } = &*self.context;
        if !self.is_writing
            && desired
                .result(index)
                .is_some_and(|planned| Arc::ptr_eq(planned, evaluated))
        {
            return Ok(());
        }
        let name = &desired.instances[index].name;
        let record = records::instance(&desired.instances, index, evaluated);
        if self.is_writing {
            self.journal
                .record([StateChange::Instance(name.clone(), Some(record))]);
        } else if let Some(news) =
            records::of_instance(name, state.inventory.instances.get(name), &record)
        {
            self.approval().covers(Operation::Record(&news))?;
        }
        Ok(())
    }

    /// Once every instance has succeeded, takes out of state what nothing needs any more.
    pub(super) fn conclude(&self, applied: &Pass) {
        if !self.is_writing {
            return;
        }
        let Plan {
            scope,
            records,
            prunes,
            ..
        } = &*self.plan;
        let desired = &self.context.desired;
        if *prunes {
            self.journal
                .update(|state| records::wind_up(&state.inventory, &desired.instances, scope));
            self.drop_or_retire_values(applied);
            self.journal.record([StateChange::Tidy]);
        }
        records
            .iter()
            .for_each(|record| self.did(Operation::Record(record)));
    }

    /// It is decided again, since real values may want other ones, and more may have been
    /// kept than planned.
    fn drop_or_retire_values(&self, applied: &Pass) {
        let desired = &self.context.desired;
        let mut used: HashSet<_> = applied.evaluator.secrets.generated.iter().collect();
        for (index, planned) in desired.results() {
            used.extend(&applied.result(index).unwrap_or(planned).values);
        }
        used.retain(|_| !self.plan.scope.destroy);
        let drafts = &applied.evaluator.drafts;
        let used: Vec<_> = used
            .into_iter()
            .filter_map(|key| Some((key, drafts.get(key)?)))
            .collect();
        let used = used.iter().map(|(key, value)| (*key, value)).collect();
        let mut unwanted = self.journal.read(|state| {
            let kept = state
                .inventory
                .entries
                .values()
                .filter(|entry| entry.kept.is_some());
            let kept = kept
                .flat_map(|entry| &entry.instances)
                .map(String::as_str)
                .collect();
            values::unwanted(&self.context, &self.plan.scope, state, &used, &kept)
        });
        let is_reminder =
            |value: &ValueOperation| value.action == Action::Keep && self.plan.scope.destroy;
        unwanted.retain(|value| {
            is_reminder(value) || self.approval().covers(Operation::Value(value)).is_ok()
        });
        self.journal
            .record(unwanted.iter().map(ValueOperation::change));
        unwanted
            .iter()
            .for_each(|value| self.did(Operation::Value(value)));
    }

    /// Reports an operation. Bookkeeping is reported only where the plan has shown it,
    /// for want of other changes.
    pub(super) fn did(&self, operation: Operation<'_>) {
        if !operation.is_bookkeeping() || self.plan.is_only_bookkeeping() {
            self.outcomes.did(operation);
        }
    }
}

fn union<T: Ord>(old: Vec<T>, new: Vec<T>) -> Vec<T> {
    BTreeSet::from_iter(old.into_iter().chain(new))
        .into_iter()
        .collect()
}
