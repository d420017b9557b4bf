//! One plan from its first write to its report.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use lodestate_model::Key;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    delete_hooks::DeleteHooks,
    instance::{Converged, InstanceRun},
    objects::Objects,
    outcomes::Outcomes,
    progress::Waiting,
    recorder::Recorder,
    remove::{self, Remover},
    users::Users,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Desired, Pass},
    interrupt::unless_interrupted,
    kinds,
    plan::{Context, Plan, Removal, approval::beyond},
    report::{Action, Outcome, Report},
    state::{EntryId, Journal, StateChange},
    walk::{Visit, walk},
};

/// A plan, and what it was made with.
#[derive(Clone)]
pub(crate) struct Prepared {
    pub(crate) plan: Arc<Plan>,
    pub(crate) context: Arc<Context>,
    /// The evaluation that it was made from.
    pub(crate) pass: Arc<Pass>,
}

pub(crate) struct Executed {
    pub(crate) report: Report,
    /// What would have gone beyond the plan, if nothing else is wrong. A new plan can
    /// then finish the work.
    pub(crate) excess: Option<Error>,
}

struct Execution {
    objects: Arc<Objects>,
    /// The evaluation with real values.
    pass: Arc<Pass>,
    waiting: Waiting,
    /// For each instance, whether its unknown values must become known for some object to
    /// be written.
    awaits_values: Vec<bool>,
    /// The instances that have let their dependents go, and whose workloads have yet to stay ready.
    holding: Mutex<JoinSet<()>>,
    /// By instance, the waits that run on after it has let its dependents go.
    deferred: Mutex<HashMap<usize, JoinSet<Result<()>>>>,
}

/// Carries out a plan. If it has changes, the caller holds the lease, and commits the
/// `journal` however it ends. `on_begin` then runs once state has the intent, and before
/// any other write.
pub(crate) async fn execute(
    Prepared {
        plan,
        context,
        pass,
    }: Prepared,
    journal: Arc<Journal>,
    waiting: Waiting,
    interrupt: &CancellationToken,
    on_begin: impl Future<Output = Result<()>>,
) -> Executed {
    let outcomes = Outcomes::new(context.clone(), waiting.reporter.clone());
    let targets = pass.evaluator.sources.targets.clone();
    let execution = Arc::new(Execution {
        pass: Arc::new(pass.for_apply(context.desired.clone())),
        awaits_values: awaits_values(&context.desired, &plan),
        objects: Arc::new(Objects::new(
            Recorder {
                is_writing: plan.has_changes(),
                context,
                plan,
                approval: Default::default(),
                journal,
                outcomes,
            },
            targets,
        )),
        waiting,
        holding: Mutex::default(),
        deferred: Mutex::default(),
    });
    let ended = unless_interrupted(interrupt, execution.run(on_begin)).await;
    execution.holding.lock().abort_all();
    execution.deferred.lock().clear();
    let recorder = &execution.objects.recorder;
    let error = ended.err();
    let excess = recorder.outcomes.excess().filter(|_| error.is_none());
    Executed {
        report: execution.report(error),
        excess,
    }
}

/// An instance's unknown values matter if it, or one that follows it, has an object that holds one.
fn awaits_values(desired: &Desired, plan: &Plan) -> Vec<bool> {
    let mut awaits = vec![false; desired.instances.len()];
    let mut seen_groups = HashSet::new();
    for (index, instance) in desired.instances.iter().enumerate().rev() {
        let Some(result) = desired.result(index).filter(|_| plan.scope.selected[index]) else {
            continue;
        };
        awaits[index] |= result
            .objects
            .iter()
            .chain(&result.hooks)
            .chain(&result.migrations)
            .any(|wanted| wanted.pending);
        if !awaits[index] {
            continue;
        }
        let groups = instance.groups.iter().filter(|it| seen_groups.insert(**it));
        let members = groups.flat_map(|it| &desired.instances.groups()[*it].members);
        for dependency in instance.dependencies.iter().chain(members) {
            awaits[*dependency] |= desired
                .result(*dependency)
                .is_some_and(|it| it.unknowns.in_outputs);
        }
    }
    awaits
}

impl Execution {
    fn recorder(&self) -> &Recorder {
        &self.objects.recorder
    }

    async fn run(self: &Arc<Self>, on_begin: impl Future<Output = Result<()>>) -> Result<()> {
        let Recorder {
            plan,
            journal,
            outcomes,
            is_writing,
            ..
        } = self.recorder();
        if *is_writing {
            let digest_key = self.pass.evaluator.digest_key.to_string();
            journal.record([StateChange::DigestKey(digest_key)]);
            self.recorder().begin().await?;
            on_begin.await?;
            let clusters = &self.objects.targets.clusters;
            journal.read(|state| {
                clusters.expect(state.inventory.entries.keys().map(|entry_id| &entry_id.key))
            });
        }
        let (early, late) = remove::in_the_way_and_others(plan);
        if !early.is_empty() {
            let frees_claim = early.iter().any(|it| it.frees_claim);
            self.remover().remove(early, DeleteHooks::default()).await?;
            if frees_claim && !outcomes.all_succeeded() {
                let message =
                    "nothing is started while an old pod may still run on its claim: apply again";
                return Err(Error::of(Code::NotReady, message));
            }
        }
        let has_deferred = self
            .converge()
            .instrument(tracing::debug_span!("step", name = "write and wait"))
            .await;
        let has_nodes = self.objects.targets.access.clusters().has_nodes;
        if !has_nodes
            && self
                .objects
                .has_written(|key| kinds::of(key).pod_template.is_some())
        {
            outcomes
                .reporter
                .notice("The sandbox has no node: workloads are applied, but not running");
        }
        self.prune(late)
            .instrument(tracing::debug_span!("step", name = "remove"))
            .await?;
        if outcomes.all_succeeded() {
            self.record_final_outputs(has_deferred).await?;
            self.recorder().conclude(&self.pass);
        }
        Ok(())
    }

    /// Applies every selected instance. Returns whether one was waited for after its dependents.
    async fn converge(self: &Arc<Self>) -> bool {
        let Recorder {
            context,
            plan,
            outcomes,
            ..
        } = self.recorder();
        let instances = &context.desired.instances;
        let execution = self.clone();
        let visit = move |index| execution.clone().apply_instance(index);
        let visits = walk(context.desired.order.clone(), &plan.scope.selected, visit).await;
        let mut let_down = HashSet::new();
        for (instance, visit) in instances.iter().zip(visits) {
            match visit {
                Visit::Failed(error) => outcomes.fail(&instance.name, error),
                Visit::Skipped(cause) => {
                    let cause = &instances[cause].name;
                    outcomes.skip(&instance.name, cause, &format!("`{cause}` failed"));
                }
                Visit::Done | Visit::Outside => continue,
            }
            let_down.extend(instances.needs(instance));
        }
        let holding = std::mem::take(&mut *self.holding.lock());
        holding.join_all().await;
        let deferred = std::mem::take(&mut *self.deferred.lock());
        let has_deferred = !deferred.is_empty();
        for (index, waits) in deferred {
            let name = &instances[index].name;
            // What waits for the pods of a dependent that has failed would wait until its timeout.
            if let_down.contains(&index) {
                outcomes.end(name, Outcome::Applied);
                continue;
            }
            match waits.join_all().await.into_iter().find_map(Result::err) {
                Some(error) => outcomes.fail(name, error),
                None => outcomes.end(name, Outcome::Ready),
            }
        }
        has_deferred
    }

    async fn apply_instance(self: Arc<Self>, index: usize) -> Result<()> {
        let Recorder {
            context, outcomes, ..
        } = self.recorder();
        let name = &context.desired.instances[index].name;
        let progress = self.waiting.progress(name, &context.desired.instances);
        let run = InstanceRun::new(self.objects.clone(), self.pass.clone(), index, progress);
        outcomes.begin(name);
        match run
            .run(self.awaits_values[index])
            .instrument(tracing::debug_span!("instance", name))
            .await
        {
            Ok(converged) if converged.holds.is_empty() => {
                self.clone().conclude(index, converged).await
            }
            Ok(converged) => {
                self.holding
                    .lock()
                    .spawn(self.clone().conclude(index, converged));
            }
            Err(error) => {
                outcomes.fail(name, error.clone());
                return Err(error);
            }
        }
        Ok(())
    }

    /// Ends an instance once its workloads have held, unless more is waited for at the end.
    async fn conclude(self: Arc<Self>, index: usize, converged: Converged) {
        let Recorder {
            context, outcomes, ..
        } = self.recorder();
        let name = &context.desired.instances[index].name;
        let Converged {
            outcome,
            holds,
            deferred,
        } = converged;
        match holds.join_all().await.into_iter().find_map(Result::err) {
            Some(error) => outcomes.fail(name, error),
            None if deferred.is_empty() => outcomes.end(name, outcome),
            None => drop(self.deferred.lock().insert(index, deferred)),
        }
    }

    /// Outputs can change after their instance is done: a load balancer that was waited
    /// for last has an address by now, and an object that an instance looks at may have
    /// been patched or unpatched by another.
    async fn record_final_outputs(&self, has_deferred: bool) -> Result<()> {
        let Recorder {
            context,
            plan,
            outcomes,
            ..
        } = self.recorder();
        let patched = plan
            .objects
            .values()
            .filter(|it| it.action == Some(Action::Patch))
            .map(|it| it.wanted.key());
        let unpatched = plan
            .removals
            .values()
            .filter(|it| it.action == Some(Action::Unpatch));
        let shared: HashSet<_> = patched
            .chain(unpatched.map(|it| &it.entry_id.key))
            .collect();
        if !has_deferred && shared.is_empty() {
            return Ok(());
        }
        let pass = self.pass.for_apply(context.desired.clone());
        let mut has_new_outputs = HashSet::new();
        for (index, applied) in self.pass.results() {
            let instance = &context.desired.instances[index];
            let is_outdated = (has_deferred && applied.unknowns.provisional)
                || applied
                    .observed
                    .iter()
                    .any(|(target, it)| shared.contains(&Key::of(&target.id, it)))
                || instance
                    .dependencies
                    .iter()
                    .any(|needed| has_new_outputs.contains(needed));
            let again = if is_outdated {
                pass.evaluate(index).await?
            } else {
                None
            };
            if let Some(again) = &again {
                has_new_outputs.extend((again.outputs != applied.outputs).then_some(index));
                if let Err(error) = self.recorder().complete(index, again) {
                    outcomes.fail(&instance.name, error);
                }
            }
            pass.publish(index, again.unwrap_or_else(|| applied.clone()));
        }
        Ok(())
    }

    fn remover(&self) -> Remover<'_> {
        let Recorder { context, plan, .. } = self.recorder();
        let mut wanted = Vec::new();
        if plan.removals.values().any(Removal::is_container) {
            let applied = self
                .pass
                .results()
                .flat_map(|(_, result)| &result.objects)
                .map(|it| it.key());
            wanted.extend(applied.chain(context.desired.owned_keys()).cloned());
        }
        Remover {
            objects: &self.objects,
            waiting: &self.waiting,
            wanted,
            users: Users::default(),
        }
    }

    /// Carries out the planned `removals` that still stand now that real values are known.
    async fn prune(&self, mut removals: Vec<&Removal>) -> Result<()> {
        let Recorder { plan, outcomes, .. } = self.recorder();
        let wanted: HashSet<_> = self
            .pass
            .results()
            .flat_map(|(_, it)| &it.objects)
            .map(|it| &it.entry_id)
            .collect();
        removals.retain(|removal| !wanted.contains(&removal.entry_id));
        self.stop_at_unplanned_removals(&wanted);
        if outcomes.all_succeeded() {
            let hooks = DeleteHooks(plan.removed_releases.clone());
            removals.retain(|removal| !hooks.will_remove(removal));
            return self.remover().remove(removals, hooks).await;
        }
        // The old objects may be all that still works. Those of an instance that succeeded are not.
        let has_succeeded = |name: &String| {
            outcomes
                .of(name)
                .is_some_and(|outcome| outcome.is_success())
        };
        let (going, held): (Vec<_>, Vec<_>) = removals
            .into_iter()
            .partition(|it| !it.is_container() && it.entry.instances.iter().all(has_succeeded));
        let held = held
            .iter()
            .filter(|it| !it.is_superseded)
            .filter(|it| matches!(it.action, Some(Action::Delete | Action::Unpatch)))
            .count();
        if held > 0 {
            outcomes.warn(&format!(
                "{held} of the planned removals will wait for an apply that succeeds"
            ));
        }
        self.remover().remove(going, DeleteHooks::default()).await
    }

    /// Stops the instances that, with real values, no longer want an object that the plan
    /// let them have.
    fn stop_at_unplanned_removals(&self, wanted: &HashSet<&EntryId>) {
        let Recorder {
            context,
            journal,
            outcomes,
            ..
        } = self.recorder();
        let dropped = context
            .desired
            .objects
            .iter()
            .filter(|(entry_id, declared)| {
                !wanted.contains(entry_id)
                    && declared
                        .instances
                        .iter()
                        .all(|index| self.pass.result(*index).is_some())
            });
        for (entry_id, declared) in dropped {
            if journal
                .entry(entry_id)
                .is_some_and(|entry| entry.uid.is_some() || entry.done_digest.is_some())
            {
                outcomes.fail(
                    &declared.wanted.instance,
                    beyond(&entry_id.key, "it is no longer wanted"),
                );
            }
        }
    }

    fn report(&self, error: Option<Error>) -> Report {
        let Recorder {
            context,
            plan,
            outcomes,
            ..
        } = self.recorder();
        let selected = context
            .desired
            .instances
            .iter()
            .enumerate()
            .filter(|(index, _)| plan.scope.selected[*index]);
        let surface = |index| {
            self.pass
                .result(index)
                .map(|it| it.surface.clone())
                .unwrap_or_default()
        };
        let applied = selected.map(|(index, instance)| (instance.name.clone(), surface(index)));
        let removed = plan
            .removals
            .values()
            .filter(|removal| removal.action != Some(Action::Keep));
        outcomes.report(
            applied.collect(),
            &Vec::from_iter(removed.map(Removal::instance)),
            error,
        )
    }
}
