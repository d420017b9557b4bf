//! Carrying out a plan.

mod deferral;
mod farewell;
mod hooks;
mod instance;
mod object;
mod progress;
mod remove;
mod wait;
mod write;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use lodestate_model::{Key, Surface};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::object::Done;
use crate::{
    Change, Error, Event, InstanceReport, Outcome, Report, Result,
    evaluate::{Evaluated, Pass, Wanted},
    kinds,
    memo::Memo,
    plan::{Known, Work},
    run::Run,
    state::{Applied, InstanceRecord, Slot},
    walk::{Visit, walk},
};

/// One apply or destroy under way.
struct Applying {
    work: Arc<Work>,
    run: Arc<Run>,
    /// The evaluation with real values.
    pass: Pass,
    /// Whether the run holds the lease. Without it, it only waits.
    locked: bool,
    /// Whether each instance's stand-ins must become real for some object to be written.
    awaited: Vec<bool>,
    /// Each slot is written once for each manifest, whoever asks.
    writes: Memo<(Slot, String), Result<Done>>,
    /// The last result for each slot.
    settled: Mutex<HashMap<Slot, Done>>,
    written: Mutex<HashSet<Key>>,
    /// Patches of one object take turns, since each builds on what the last one left.
    turns: Memo<Key, Arc<tokio::sync::Mutex<()>>>,
    /// Waits that run on after their instance has let its dependents go.
    deferred: Mutex<HashMap<usize, JoinSet<Result<()>>>>,
    changes: Mutex<Vec<Change>>,
    warnings: Mutex<Vec<String>>,
    outcomes: Mutex<IndexMap<String, Outcome>>,
}

/// Carries out `work`. State is saved however it ends, if the run is `locked`.
pub(crate) async fn carry_out(
    work: Arc<Work>,
    locked: bool,
    interrupt: &CancellationToken,
) -> Result<Report> {
    let run = work.run.clone();
    let applying = Arc::new(Applying {
        pass: Pass::after(&work.pass),
        awaited: awaited(&work),
        run: run.clone(),
        work,
        locked,
        writes: Memo::default(),
        settled: Mutex::default(),
        written: Mutex::default(),
        turns: Memo::default(),
        deferred: Mutex::default(),
        changes: Mutex::default(),
        warnings: Mutex::default(),
        outcomes: Mutex::default(),
    });
    let ended = interrupt.run_until_cancelled(applying.all()).await.unwrap_or(Err(Error::Interrupted));
    applying.deferred.lock().clear();
    let saved = if locked { run.state()?.save().await } else { Ok(()) };
    ended.and(saved)?;
    Ok(applying.report())
}

/// An instance's stand-ins matter if it, or one that follows it, has an object that holds one.
fn awaited(work: &Work) -> Vec<bool> {
    let mut awaited = vec![false; work.selected.len()];
    for (index, instance) in
        work.run.project.instances.iter().enumerate().rev().filter(|(index, _)| work.selected[*index])
    {
        awaited[index] |= work
            .pass
            .result(index)
            .is_some_and(|result| result.objects.iter().chain(&result.hooks).any(|wanted| wanted.pending));
        if awaited[index] {
            let unsettled = instance
                .dependencies
                .iter()
                .filter(|dependency| work.pass.result(**dependency).is_some_and(|result| result.unsettled));
            unsettled.for_each(|dependency| awaited[*dependency] = true);
        }
    }
    awaited
}

impl Applying {
    async fn all(self: &Arc<Self>) -> Result<()> {
        let (run, work) = (&self.run, &self.work);
        if self.locked {
            run.state()?.inventory.lock().applied = Some(Applied::now());
            for (index, planned) in work.pass.results().filter(|(index, _)| work.selected[*index]) {
                self.introduce(index, planned)?;
            }
            let changing = work.steps.values().filter(|step| step.action.is_some() && !step.wanted.pending);
            self.intend(changing.map(|step| &step.wanted).collect()).await?;
            run.expect_inventory();
        }
        let (early, late): (Vec<_>, Vec<_>) =
            work.removals.iter().cloned().partition(|removal| remove::is_in_the_way(work, removal));
        self.remove(early, Vec::new()).await?;
        self.converge().await;
        if run.options.sandbox
            && self.written.lock().iter().any(|key| kinds::pod_template_pointer(key).is_some())
        {
            let message = "The sandbox has no node: workloads are applied, but not running".into();
            run.emit(Event::Notice { message });
        }
        self.prune(late).await?;
        let state = run.state()?;
        let (mut inventory, mut values) = (state.inventory.lock(), state.values.lock());
        if work.destroy {
            // What instances outside the targets share stays theirs.
            let shared = inventory
                .entries
                .values_mut()
                .filter(|entry| !entry.instances.iter().all(|name| work.covers(name)));
            shared.for_each(|entry| entry.instances.retain(|name| !work.covers(name)));
        }
        if self.outcomes.lock().values().all(Outcome::is_success) {
            work.sweep(&mut inventory, &mut values);
        }
        Ok(())
    }

    /// Applies every selected instance.
    async fn converge(self: &Arc<Self>) {
        let applying = self.clone();
        let visits =
            walk(&self.run.project, &self.work.selected, move |index| applying.clone().instance(index)).await;
        let unmet = visits
            .iter()
            .zip(&self.run.project.instances)
            .filter(|(visit, _)| matches!(visit, Visit::Failed(_) | Visit::Skipped(_)));
        let let_down: HashSet<_> = unmet.flat_map(|(_, instance)| instance.dependencies.clone()).collect();
        for (index, visit) in visits.into_iter().enumerate() {
            match visit {
                Visit::Failed(error) => self.finish(self.run.name(index), Outcome::failed(&error)),
                Visit::Skipped(cause) => {
                    self.finish(
                        self.run.name(index),
                        Outcome::Skipped { reason: format!("`{}` failed", self.run.name(cause)) },
                    );
                }
                Visit::Done | Visit::Outside => {}
            }
        }
        let deferred = std::mem::take(&mut *self.deferred.lock());
        for (index, waits) in deferred {
            // What waits for the pods of a dependent that has failed would wait until its timeout.
            let outcome = if let_down.contains(&index) {
                Outcome::Applied
            } else {
                let failure = waits.join_all().await.into_iter().find_map(Result::err);
                failure.as_ref().map_or(Outcome::Ready, Outcome::failed)
            };
            self.finish(self.run.name(index), outcome);
        }
    }

    /// Records an instance before any of its objects, with the outputs that it had so far.
    fn introduce(&self, index: usize, planned: &Evaluated) -> Result<()> {
        let (new, instance) = (self.work.record(index, planned), &self.run.project.instances[index]);
        let mut inventory = self.run.state()?.inventory.lock();
        let former =
            instance.settings.renamed_from.as_ref().and_then(|former| inventory.instances.get(former));
        let old = inventory.instances.get(&instance.name).or(former).cloned().unwrap_or_default();
        let values = old.values.iter().chain(&new.values).cloned().collect::<std::collections::BTreeSet<_>>();
        let record = InstanceRecord {
            outputs: old.outputs,
            surface: old.surface,
            values: values.into_iter().collect(),
            ..new
        };
        inventory.instances.insert(instance.name.clone(), record);
        Ok(())
    }

    /// Makes sure that state has these objects, and every value that they were made from, before any of
    /// them is written. That is what keeps a killed run from leaving orphans.
    async fn intend(&self, objects: Vec<&Arc<Wanted>>) -> Result<()> {
        let state = self.run.state()?;
        if objects.is_empty() || !self.locked {
            return Ok(());
        }
        let mut news = false;
        for wanted in objects {
            let (mut inventory, target) = (state.inventory.lock(), &wanted.object.target);
            inventory.targets.insert(target.id.clone(), self.run.masker.text(&target.name));
            if !inventory.entries.contains_key(&wanted.slot) {
                inventory
                    .entries
                    .insert(wanted.slot.clone(), self.work.entry(wanted, &Known::default(), None));
                news = true;
            }
        }
        if news || state.has_unsaved_values().await { state.save().await } else { Ok(()) }
    }

    /// Notes how an instance ended. A failure is never overwritten.
    fn finish(&self, instance: &str, outcome: Outcome) {
        let mut outcomes = self.outcomes.lock();
        if outcomes.get(instance).is_none_or(|known| known.is_success() && *known != outcome) {
            outcomes.insert(instance.to_owned(), outcome.clone());
            self.run.emit(Event::Finished { instance: instance.to_owned(), outcome });
        }
    }

    fn wrote(&self, change: Option<Change>) {
        if let Some(change) = change {
            self.run.emit(Event::Wrote {
                instance: change.instance.clone(),
                object: change.object.clone(),
                action: change.action,
            });
            self.changes.lock().push(change);
        }
    }

    fn report(&self) -> Report {
        let (run, mut outcomes) = (&self.run, self.outcomes.lock());
        let mut instances = Vec::new();
        for (index, instance) in
            run.project.instances.iter().enumerate().filter(|(index, _)| self.work.selected[*index])
        {
            let surface = self.pass.result(index).map(|result| result.surface.clone()).unwrap_or_default();
            instances.extend(outcomes.swap_remove(&instance.name).map(|outcome| InstanceReport {
                name: instance.name.clone(),
                outcome,
                surface,
            }));
        }
        instances.extend(outcomes.drain(..).map(|(name, outcome)| InstanceReport {
            name,
            outcome,
            surface: Surface::default(),
        }));
        for instance in &mut instances {
            if let Outcome::Failed { reason } = &mut instance.outcome {
                *reason = run.mask(reason);
            }
        }
        let warnings = self.warnings.lock().iter().map(|warning| run.mask(warning)).collect();
        Report { instances, changes: std::mem::take(&mut self.changes.lock()), warnings }
    }
}
