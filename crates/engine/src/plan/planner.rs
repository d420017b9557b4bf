//! Making a plan: the decisions about single objects, and those that take the whole project.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::future::join_all;
use lodestate_model::{HookPhase, Key, Mode};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::{
    blocked,
    context::{Context, Recorded},
    decide::{Phase, check_hook, decide},
    decision::{Decision, KubernetesWrite, Writes},
    diff, guards,
    hooks::{HookRun, PendingHooks},
    migrations,
    operations::{Operation, Plan},
    prune,
    records::{self, RecordOperation},
    scope::Scope,
    servers, succession, takeover, values,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Desired, Evaluated, Wanted},
    exposure, kinds,
    kube::{fields, with_warnings},
    report::Action,
    state::StateChange,
};

/// Errors, each with the index of its instance.
type Failures = Vec<(usize, Error)>;

/// The plan that makes the world match `context.desired`. It is void if there are failures.
///
/// Where the lock file pins no state, `unpinned` is what the checkout wants: a guard tells by
/// that whether the state is this project's.
pub(crate) async fn plan(
    context: &Arc<Context>,
    scope: Scope,
    unpinned: Option<&Desired>,
) -> Result<(Plan, Failures)> {
    let lineage = context.state.inventory.lineage.clone();
    let plan = Plan {
        scope,
        lineage,
        ..Plan::default()
    };
    let mut planner = Planner {
        context,
        plan,
        failures: Vec::new(),
    };
    planner.decide_wanted().await;
    if planner.failures.is_empty() {
        succession::compare(context, &mut planner.plan).await?;
        planner.decide_hooks().await?;
        (planner.plan.takeovers, planner.plan.warnings) =
            takeover::decide(context, &planner.plan.objects).await?;
        planner.check_hooks().await;
        planner.decide_unwanted().await?;
        blocked::resolve(context, &mut planner.plan);
        guards::hand_over_claims(context, &mut planner.plan).await?;
        planner.decide_state();
        for site in &context.sites {
            let procedure = servers::decide(context, &planner.plan, site).await?;
            planner.plan.add_procedure(procedure);
        }
        planner.plan.put_off_what_can_wait();
        planner.add_warnings_and_refusals(unpinned).await?;
    }
    Ok((planner.plan, planner.failures))
}

struct Planner<'a> {
    context: &'a Arc<Context>,
    plan: Plan,
    failures: Failures,
}

impl Planner<'_> {
    async fn decide_wanted(&mut self) {
        let desired = &self.context.desired;
        let selected = self.plan.scope.selected.clone();
        let active = desired
            .objects
            .values()
            .filter(|it| it.instances.iter().any(|index| selected[*index]));
        let (crds, rest) = active
            .map(|it| it.wanted.clone())
            .partition(|wanted| kinds::is_crd(wanted.key()));
        for batch in [crds, rest] {
            let decisions = self.decide_all(batch).await.into_iter();
            self.plan
                .objects
                .extend(decisions.map(|it| (it.wanted.entry_id.clone(), Arc::new(it))));
        }
        self.patch_replaced_objects();
        let reads = desired
            .results()
            .filter(|(index, _)| selected[*index])
            .flat_map(|(_, it)| it.reads.clone());
        let reads = self.decide_all(reads.collect()).await;

        let changing = self
            .plan
            .objects
            .values()
            .filter(|decision| decision.action.is_some());
        let changing: HashSet<_> = changing
            .map(|decision| self.index_of(&decision.wanted))
            .collect();
        let hooked = |index| {
            desired
                .result(index)
                .is_some_and(|it| self.pending_hooks(index, it).is_some())
        };
        let follows_change = desired
            .instances
            .downstream_of(|index| changing.contains(&index) || hooked(index));
        let looks_up_change = |index: usize| {
            follows_change[index] && desired.result(index).is_some_and(|it| it.looks_up)
        };
        let follows_lookup = desired.instances.downstream_of(looks_up_change);
        for (index, result) in desired.results() {
            if result.unknowns.provisional || looks_up_change(index) || follows_lookup[index] {
                self.plan
                    .provisional
                    .insert(desired.instances[index].name.clone());
            }
        }
        // What an instance needs may be made by a controller that one of its dependencies
        // sets going.
        for Decision { wanted, writes, .. } in
            self.plan.objects.values().map(AsRef::as_ref).chain(&reads)
        {
            let index = self.index_of(wanted);
            let may_come = desired.owner(wanted.key()).is_some()
                || follows_change[index]
                || wanted.pending
                || wanted.is_awaited()
                || self.context.lacks_cluster(wanted.key());
            if matches!(writes, Writes::Missing) && !may_come {
                let message = format!(
                    "{} does not exist, and no instance creates it",
                    wanted.key()
                );
                self.failures
                    .push((index, Error::of(Code::NotFound, message)));
            }
        }
        self.failures.extend(self.patch_clashes());
    }

    /// Decides about all of `wanted` in parallel, and leaves out those that fail.
    async fn decide_all(&mut self, wanted: Vec<Arc<Wanted>>) -> Vec<Decision> {
        let mut tasks = JoinSet::new();
        for (order, wanted) in wanted.into_iter().enumerate() {
            let context = self.context.clone();
            let phase = Phase::Plan {
                crd_changes: self.plan.changes_crd(&context.desired, wanted.key()),
            };
            let span = tracing::debug_span!("instance", name = wanted.instance);
            let index = self.index_of(&wanted);
            let task = async move {
                let recorded = Recorded::of(&context.state, &wanted.entry_id);
                (
                    order,
                    index,
                    Box::pin(decide(&context, &wanted, &recorded, phase)).await,
                )
            };
            tasks.spawn(task.instrument(span));
        }
        let mut decided = tasks.join_all().await;
        decided.sort_by_key(|(order, ..)| *order);
        let keep = |(_, index, decision): (_, _, Result<_>)| {
            decision
                .map_err(|error| self.failures.push((index, error)))
                .ok()
        };
        decided.into_iter().filter_map(keep).collect()
    }

    fn index_of(&self, wanted: &Wanted) -> usize {
        self.context
            .desired
            .instances
            .index_of(&wanted.instance)
            .unwrap_or_default()
    }

    /// An object that is created again has lost its patches.
    fn patch_replaced_objects(&mut self) {
        let replaced = self
            .plan
            .objects
            .values()
            .filter(|decision| decision.action == Some(Action::Replace));
        let replaced: HashSet<_> = replaced
            .map(|decision| decision.wanted.key().clone())
            .collect();
        for decision in self.plan.objects.values_mut() {
            let wanted = &decision.wanted;
            if wanted.object.mode == Mode::Patch && replaced.contains(wanted.key()) {
                let again = Decision::new(
                    wanted,
                    Action::Patch,
                    Writes::Missing,
                    diff::created(wanted.body()),
                );
                *decision = Arc::new(again.noting("its object is replaced"));
            }
        }
    }

    /// Two patches that set one field differently would undo each other on every run.
    fn patch_clashes(&self) -> Failures {
        let mut patches: HashMap<&Key, Vec<&Wanted>> = HashMap::new();
        for declared in self
            .context
            .desired
            .objects
            .values()
            .filter(|it| it.wanted.entry_id.patcher.is_some())
        {
            patches
                .entry(declared.wanted.key())
                .or_default()
                .push(&declared.wanted);
        }
        let clash = |decision: &Arc<Decision>| {
            let Writes::Kubernetes(KubernetesWrite::Patch(rewrite)) = &decision.writes else {
                return None;
            };
            let wanted = &decision.wanted;
            let (other, path) = patches.get(wanted.key())?.iter().find_map(|other| {
                let differs = |(path, value): &(&Vec<String>, &_)| {
                    fields::get(other.body(), path).is_some_and(|it| it != *value)
                };
                Some((other, rewrite.sets.iter().find(differs)?.0))
            })?;
            let message = format!(
                "`{}` and `{}` both patch {} of {}, differently",
                wanted.instance,
                other.instance,
                fields::display(path),
                wanted.key()
            );
            Some((
                self.index_of(wanted),
                Error::of(Code::InvalidProject, message),
            ))
        };
        self.plan.objects.values().filter_map(clash).collect()
    }

    fn pending_hooks(&self, index: usize, result: &Evaluated) -> Option<PendingHooks> {
        PendingHooks::of(
            self.context,
            &self.context.state,
            &self.context.desired.instances[index].name,
            result,
        )
    }

    async fn decide_hooks(&mut self) -> Result<()> {
        for (index, result) in self.context.desired.results() {
            if let Some(pending) = self
                .pending_hooks(index, result)
                .filter(|_| self.plan.scope.selected[index])
            {
                self.add_hooks(&pending).await?;
            }
            for job in
                migrations::due(self.context, result).filter(|_| self.plan.scope.selected[index])
            {
                let run = HookRun::plan(self.context, job, HookPhase::BeforeRollout).await?;
                self.plan.hooks.push(run);
            }
        }
        Ok(())
    }

    async fn check_hooks(&mut self) {
        let mut seen = HashSet::new();
        let mut hooks = Vec::from_iter(self.plan.hooks.iter().map(|run| run.wanted.clone()));
        hooks.retain(|it| seen.insert(it.entry_id.clone()));
        let mut checks = Vec::new();
        for wanted in &hooks {
            let crd_changes = self.plan.changes_crd(&self.context.desired, wanted.key());
            checks.push(with_warnings(Box::pin(check_hook(
                self.context,
                wanted,
                crd_changes,
            ))));
        }
        for (wanted, (verdict, warnings)) in hooks.iter().zip(join_all(checks).await) {
            self.plan.warnings.extend(
                warnings
                    .iter()
                    .map(|it| exposure::warning(wanted.key(), wanted.body(), it)),
            );
            self.failures
                .extend(verdict.err().map(|it| (self.index_of(wanted), it)));
        }
    }

    async fn add_hooks(&mut self, pending: &PendingHooks) -> Result<()> {
        self.plan.hooks.extend(pending.runs(self.context).await?);
        self.plan.records.push(pending.record());
        Ok(())
    }

    async fn decide_unwanted(&mut self) -> Result<()> {
        let Context { desired, .. } = &**self.context;
        let unknown = (0..desired.instances.len()).find(|index| desired.result(*index).is_none());
        if let Some(index) = unknown.filter(|_| !self.plan.scope.destroy) {
            let name = &desired.instances[index].name;
            self.plan.warnings.push(format!(
                "nothing is pruned, because it is not known what `{name}` wants"
            ));
            return Ok(());
        }
        self.plan.prunes = true;
        let mut refusals = Vec::new();
        let removals = prune::decide(self.context, &self.plan, &mut refusals).await?;
        self.plan.refusals.extend(refusals);
        let releases =
            PendingHooks::of_removed(self.context, &self.plan.scope, &Vec::from_iter(&removals));
        for release in &releases {
            self.add_hooks(release).await?;
        }
        self.plan.removed_releases = releases;
        self.plan.removals = removals
            .into_iter()
            .map(|removal| (removal.entry_id.clone(), removal))
            .collect();
        Ok(())
    }

    /// Adds the operations on state alone.
    fn decide_state(&mut self) {
        let Context { desired, state, .. } = &**self.context;
        let Plan {
            scope,
            objects,
            records,
            removals,
            values,
            prunes,
            ..
        } = &mut self.plan;
        for decision in objects
            .values()
            .filter(|decision| decision.action.is_none())
        {
            let entry_id = &decision.wanted.entry_id;
            let old = state.inventory.entries.get(entry_id);
            let old = old.filter(|_| !self.context.recovered.entries.contains(entry_id));
            records.extend(records::of_unchanged(desired, scope, decision, old));
        }
        for (index, result) in desired
            .results()
            .filter(|(index, _)| scope.selected[*index])
        {
            let name = &desired.instances[index].name;
            let new = records::instance(&desired.instances, index, result);
            records.extend(records::of_instance(
                name,
                state.inventory.instances.get(name),
                &new,
            ));
        }
        values.extend(
            values::wanted(self.context, scope)
                .into_iter()
                .map(|it| (it.key.clone(), it)),
        );
        if !*prunes {
            return;
        }
        for change in records::wind_up(&state.inventory, &desired.instances, scope) {
            records.push(match change {
                StateChange::Instance(name, _) => {
                    // One that was forgotten, or never applied to its end, shows nowhere.
                    let is_idle = state.inventory.instances[&name].outputs.is_none();
                    RecordOperation::of_instance(&name, "it leaves state")
                        .waiting_if(is_idle && !scope.destroy)
                }
                _ => RecordOperation::of_instance(
                    &scope.targets.join(", "),
                    "what it shares stays the others'",
                ),
            });
        }
        let kept = removals
            .values()
            .filter(|removal| removal.action == Some(Action::Keep));
        let kept = kept
            .flat_map(|removal| &removal.entry.instances)
            .map(String::as_str)
            .collect();
        let mut unwanted = values::unwanted(
            self.context,
            scope,
            state,
            &desired.values.iter().collect(),
            &kept,
        );
        // While something is kept, so are the values. Marking them is not worth a write of its own.
        if !kept.is_empty() && !self.plan.has_changes() {
            unwanted.retain(|it| {
                it.action == Action::Keep || (it.action == Action::Drop && !it.is_bookkeeping)
            });
        }
        for operation in unwanted {
            self.plan
                .values
                .entry(operation.key.clone())
                .or_insert(operation);
        }
    }

    /// Gathers the warnings and refusals.
    async fn add_warnings_and_refusals(&mut self, unpinned: Option<&Desired>) -> Result<()> {
        let context = &**self.context;
        let plan = &self.plan;
        let mut warnings = [&context.recovered.warnings[..], &context.desired.warnings].concat();
        warnings.extend(context.rollback.iter().flat_map(|it| it.warnings.clone()));
        for (index, result) in context
            .desired
            .results()
            .filter(|(index, _)| plan.scope.selected[*index])
        {
            let name = &context.desired.instances[index].name;
            warnings.extend(
                result
                    .warnings
                    .iter()
                    .map(|warning| format!("{name}: {warning}")),
            );
        }
        let written = || plan.objects.values().filter(|it| it.action.is_some());
        for decision in written() {
            warnings.extend(
                decision
                    .warnings
                    .iter()
                    .map(|it| exposure::warning(decision.wanted.key(), decision.wanted.body(), it)),
            );
        }
        // Notes about others' objects are shown only if their instance has a write.
        for decision in plan
            .objects
            .values()
            .filter(|it| it.facts.foreign && !it.notes.is_empty())
        {
            if written().any(|it| it.wanted.instance == decision.wanted.instance) {
                warnings.extend(decision.notes.clone());
            }
        }
        let left_alone = plan
            .removals
            .values()
            .filter(|removal| removal.action.is_none());
        warnings.extend(left_alone.filter_map(|removal| removal.note.clone()));

        let mut refusals = guards::refusals(context, plan, unpinned).await?;
        if refusals.is_empty() {
            warnings.extend(guards::warnings(context, plan).await?);
        }
        refusals.extend(migrations::refusals(context));
        for operation in plan.operations() {
            let refusal = match operation {
                Operation::Write(decision) => &decision.refusal,
                Operation::Hook(run) => &run.refusal,
                _ => &None,
            };
            refusals.extend(
                refusal
                    .clone()
                    .filter(|refusal| refusals.last() != Some(refusal)),
            );
        }
        self.plan.warnings.extend(warnings);
        self.plan.refusals.extend(refusals);
        Ok(())
    }
}
