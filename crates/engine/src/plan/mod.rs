//! Working out what a run would change, without writing anything.

pub(crate) mod adoption;
mod claims;
pub(crate) mod diff;
mod external;
pub(crate) mod hooks;
mod immutable;
pub(crate) mod keep;
pub(crate) mod owned;
pub(crate) mod patch;
pub(crate) mod present;
mod prune;
pub(crate) mod quirks;
pub(crate) mod records;
mod removal;
mod scope;
mod step;
mod volumes;
mod yielding;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

pub(crate) use claims::{Claim, Claims};
use indexmap::IndexMap;
use lodestate_model::Key;
pub(crate) use removal::Removal;
pub(crate) use scope::{require_known, select};
pub(crate) use step::{How, Known, Outlook, Step, Subject};
use tokio::task::JoinSet;

use crate::{
    Action, Change, Error, Plan, Result,
    evaluate::{self, Pass, Wanted},
    kinds,
    kube::fields,
    run::Run,
    state::{Slot, State},
    walk::Visit,
};

/// A plan as the engine needs it, unmasked.
pub(crate) struct Work {
    pub(crate) run: Arc<Run>,
    pub(crate) destroy: bool,
    pub(crate) pass: Arc<Pass>,
    /// Which of the project's instances are applied.
    pub(crate) selected: Vec<bool>,
    pub(crate) claims: Arc<Claims>,
    pub(crate) steps: IndexMap<Slot, Arc<Step>>,
    pub(crate) removals: Vec<Removal>,
    /// The releases whose install or upgrade is due.
    hooks: Vec<hooks::Due>,
    /// The releases whose delete hooks are due.
    pub(crate) farewells: Vec<hooks::Due>,
    /// Whether state must be written even if no object is.
    pub(crate) outdated: bool,
    /// The names of the project's instances.
    names: HashSet<String>,
    /// With targets, the names of the instances that the run speaks for, past ones included.
    covered: Option<HashSet<String>>,
    depths: Vec<usize>,
}

impl Work {
    fn new(pass: Arc<Pass>, claims: Claims, destroy: bool) -> Result<Self> {
        let run = pass.run.clone();
        let instances = &run.project.instances;
        let mut depths = Vec::with_capacity(instances.len());
        for instance in instances {
            depths.push(
                instance.dependencies.iter().map(|dependency| depths[*dependency] + 1).max().unwrap_or(0),
            );
        }
        let selected = if destroy { vec![false; instances.len()] } else { scope::select(&run) };
        Ok(Self {
            covered: scope::covered(&run, &selected, destroy)?,
            names: instances.iter().map(|instance| instance.name.clone()).collect(),
            claims: Arc::new(claims),
            steps: IndexMap::new(),
            removals: Vec::new(),
            hooks: Vec::new(),
            farewells: Vec::new(),
            outdated: false,
            run,
            destroy,
            pass,
            selected,
            depths,
        })
    }

    pub(crate) fn covers(&self, instance: &str) -> bool {
        self.covered.as_ref().is_none_or(|covered| covered.contains(instance))
    }

    /// The objects that the project owns or ensures.
    pub(crate) fn wanted_keys(&self) -> Vec<Key> {
        self.claims.slots.keys().filter(|slot| slot.patcher.is_none()).map(|slot| slot.key.clone()).collect()
    }

    /// Whether this run changes the definition of the kind of `key`.
    pub(crate) fn redefines(&self, key: &Key) -> bool {
        let step = self.claims.definition(key).and_then(|claim| self.steps.get(&claim.wanted.slot));
        step.is_some_and(|step| step.action.is_some())
    }

    /// Decides about all of `wanted` in parallel. Those that fail go to `errors`.
    async fn decide(&self, wanted: Vec<Arc<Wanted>>, errors: &mut Vec<(usize, Error)>) -> Result<Vec<Step>> {
        let mut tasks = JoinSet::new();
        for (order, wanted) in wanted.into_iter().enumerate() {
            let (run, claims, redefined) =
                (self.run.clone(), self.claims.clone(), self.redefines(wanted.key()));
            tasks.spawn(async move {
                let outlook = Outlook { run: &run, claims: &claims, applying: false, redefined };
                (order, outlook.decide(&wanted, false).await.map_err(|error| (wanted.instance, error)))
            });
        }
        let mut decided = tasks.join_all().await;
        decided.sort_by_key(|(order, _)| *order);
        Ok(decided
            .into_iter()
            .filter_map(|(_, step)| step.map_err(|error| errors.push(error)).ok())
            .collect())
    }

    async fn decide_wanted(&mut self) -> Result<()> {
        let claims = self.claims.clone();
        let active =
            claims.slots.values().filter(|claim| claim.instances.iter().any(|index| self.selected[*index]));
        let (definitions, rest): (Vec<_>, Vec<_>) =
            active.map(|claim| claim.wanted.clone()).partition(|wanted| kinds::is_definition(wanted.key()));
        let mut errors = Vec::new();
        for batch in [definitions, rest] {
            let steps = self.decide(batch, &mut errors).await?;
            self.steps.extend(steps.into_iter().map(|step| (step.wanted.slot.clone(), Arc::new(step))));
        }
        let reads = self
            .pass
            .results()
            .filter(|(index, _)| self.selected[*index])
            .flat_map(|(_, result)| result.reads.clone());
        let reads = self.decide(reads.collect(), &mut errors).await?;

        // What an instance needs may be made by a controller that one of its dependencies sets going.
        let busy: HashSet<_> = self
            .steps
            .values()
            .filter(|step| step.action.is_some())
            .map(|step| step.wanted.instance)
            .collect();
        let mut follows_change = Vec::new();
        for instance in &self.run.project.instances {
            follows_change.push(
                instance
                    .dependencies
                    .iter()
                    .any(|dependency| busy.contains(dependency) || follows_change[*dependency]),
            );
        }
        for Step { wanted, .. } in self
            .steps
            .values()
            .map(AsRef::as_ref)
            .chain(&reads)
            .filter(|step| matches!(step.how, How::Missing))
        {
            if claims.owner(wanted.key()).is_none() && !follows_change[wanted.instance] && !wanted.pending {
                errors.push((
                    wanted.instance,
                    Error::new(format!("{} does not exist, and no instance creates it", wanted.key())),
                ));
            }
        }
        errors.extend(self.patch_clashes());
        evaluate::problems(&self.run, errors)
    }

    /// Two patches that set one field differently would undo each other on every run.
    fn patch_clashes(&self) -> Vec<(usize, Error)> {
        let mut patches: HashMap<&Key, Vec<&Wanted>> = HashMap::new();
        for claim in self.claims.slots.values().filter(|claim| claim.wanted.slot.patcher.is_some()) {
            patches.entry(claim.wanted.key()).or_default().push(&claim.wanted);
        }
        let clash = |step: &Arc<Step>| {
            let (How::Patch(rewrite), wanted) = (&step.how, &step.wanted) else { return None };
            let mut pairs = patches
                .get(wanted.key())?
                .iter()
                .flat_map(|other| rewrite.sets.iter().map(move |set| (other, set)));
            let (other, (path, _)) = pairs.find(|(other, (path, value))| {
                fields::get(other.body(), path).is_some_and(|theirs| theirs != *value)
            })?;
            let (one, other) = (self.run.name(wanted.instance), self.run.name(other.instance));
            Some((
                wanted.instance,
                Error::new(format!(
                    "`{one}` and `{other}` both patch {} of {}, differently",
                    fields::display(path),
                    wanted.key()
                )),
            ))
        };
        self.steps.values().filter_map(clash).collect()
    }

    async fn decide_unwanted(&mut self, refusals: &mut Vec<String>) -> Result<()> {
        let mut hooked = HashSet::new();
        for (_, evaluated) in self.pass.results() {
            hooked.extend(hooks::lasting(&self.run, evaluated)?);
        }
        let unwanted = {
            let inventory = self.run.state()?.inventory.lock();
            let all = inventory
                .entries
                .iter()
                .filter(|(slot, _)| !self.claims.slots.contains_key(*slot) && !hooked.contains(*slot));
            all.filter(|(_, entry)| entry.instances.iter().all(|name| self.covers(name)))
                .map(|(slot, entry)| (slot.clone(), entry.clone()))
                .collect()
        };
        self.removals = prune::decide(self, unwanted, refusals).await?;
        self.removals.sort_by_cached_key(|removal| {
            let (is_container, depth, rank) = removal.wave();
            (is_container, depth, removal.instance().to_owned(), rank)
        });
        self.decide_farewells()
    }

    /// The changes to show, among them those to state alone. Also finds out whether state is outdated.
    fn changes(&mut self) -> Result<Vec<Change>> {
        let (run, mut changes) = (self.run.clone(), Vec::new());
        let mut steps: Vec<_> = self.steps.values().cloned().collect();
        steps.sort_by_key(|step| (step.wanted.instance, kinds::rank(step.wanted.key())));
        for step in steps {
            let (wanted, old) = (&step.wanted, run.entry(&step.wanted.slot));
            if step.action.is_some() || step.known.foreign {
                self.outdated |= step.known.foreign && old.is_some();
                changes.extend(step.change(&run, true));
                continue;
            }
            let new = self.entry(wanted, &step.known, old.as_ref());
            self.outdated |= records::is_outdated(old.as_ref(), &new);
            if let Some(news) = records::news(old.as_ref(), &new) {
                changes.push(present::change(
                    &run,
                    run.name(wanted.instance),
                    Action::Record,
                    &wanted.object.target,
                    wanted.key(),
                    &[news],
                    Vec::new(),
                ));
            }
        }
        changes.extend(self.removals.iter().filter_map(|removal| removal.change(&run, true)));
        let records: Vec<_> = self
            .pass
            .results()
            .filter(|(index, _)| self.selected[*index])
            .map(|(index, result)| (index, self.record(index, result)))
            .collect();
        let inventory = run.state()?.inventory.lock();
        self.outdated |=
            records.iter().any(|(index, record)| inventory.instances.get(run.name(*index)) != Some(record))
                || self.removals.iter().any(Removal::is_news)
                || !self.ended(&inventory).is_empty()
                || (self.destroy
                    && inventory.entries.values().any(|entry| {
                        entry.kept.is_none() && entry.instances.iter().any(|name| self.covers(name))
                    }));
        Ok(changes)
    }

    fn into_plan(mut self, mut warnings: Vec<String>, mut refusals: Vec<String>) -> Result<Plan> {
        let (run, mut changes) = (self.run.clone(), self.changes()?);
        self.show_hooks(&mut changes);
        self.outdated |= !(self.hooks.is_empty() && self.farewells.is_empty());
        for (index, result) in self.pass.results().filter(|(index, _)| self.selected[*index]) {
            warnings.extend(result.warnings.iter().map(|warning| format!("{}: {warning}", run.name(index))));
        }
        warnings.extend(
            self.removals
                .iter()
                .filter(|removal| removal.action.is_none())
                .filter_map(|removal| removal.note.clone()),
        );
        if !self.destroy {
            warnings.extend(present::likely_renames(&self, &changes));
        }
        refusals.extend(self.steps.values().filter_map(|step| step.refusal.clone()));
        let masked = |texts: Vec<String>| texts.iter().map(|text| run.mask(text)).collect();
        let clusters = run
            .provided
            .lock()
            .values()
            .filter(|target| target.is_cluster())
            .map(|target| target.name.clone())
            .collect();
        let recorded = changes.iter().filter(|change| change.action == Action::Record).count()
            - self.removals.iter().filter(|removal| removal.action == Some(Action::Record)).count();
        Ok(Plan {
            project: run.project.id(),
            clusters: masked(clusters),
            destroy: self.destroy,
            targets: run.options.targets.clone(),
            unchanged: self
                .steps
                .values()
                .filter(|step| step.action.is_none() && !step.known.foreign)
                .count()
                - recorded,
            changes,
            warnings: masked(warnings),
            refusals: masked(refusals),
            work: Arc::new(self),
        })
    }
}

/// The plan that makes the clusters match the project.
pub(crate) async fn for_apply(run: Arc<Run>) -> Result<Plan> {
    let state = evaluate::open_state(&run, true).await?;
    run.owner.resume(&state.inventory.lock());
    let _reading = read_ahead(&run, state);
    // Even with targets everything is evaluated, or an object that has moved away would look unwanted.
    let (pass, visits) = evaluate::evaluate(&run, &vec![true; run.project.instances.len()]).await?;
    evaluate::problems(&run, evaluate::failures(&visits, &scope::select(&run)))?;
    let claims = Claims::gather(&pass)?;
    let mut work = Work::new(pass, claims, false)?;
    let (mut warnings, mut refusals) = (Vec::new(), Vec::new());
    work.decide_wanted().await?;
    work.decide_hooks(&mut refusals).await?;
    match visits.iter().position(|visit| matches!(visit, Visit::Failed(_))) {
        Some(broken) => warnings
            .push(format!("nothing is pruned, because it is not known what `{}` wants", run.name(broken))),
        None => work.decide_unwanted(&mut refusals).await?,
    }
    work.outdated = run.options.targets.is_empty() && state.has_unsaved_values().await;
    work.into_plan(warnings, refusals)
}

/// Has the state's cluster list the project's objects while the project is evaluated, if all are needed.
/// Dropping the result stops that.
fn read_ahead(run: &Run, state: &State) -> JoinSet<()> {
    let (cluster, inventory, mut task) = (&state.place.cluster, state.inventory.lock(), JoinSet::new());
    if run.options.targets.is_empty() {
        let objects = inventory.entries.iter().map(|(slot, entry)| (&slot.key, entry.api_version.as_str()));
        task.spawn(cluster.clone().read_ahead(cluster.lists_of(objects)));
    }
    task
}

/// The plan that removes what the inventory has.
pub(crate) async fn for_destroy(run: Arc<Run>) -> Result<Plan> {
    let state = evaluate::open_state(&run, true).await?;
    run.owner.resume(&state.inventory.lock());
    let mut work = Work::new(evaluate::connect_all(&run).await?, Claims::default(), true)?;
    work.outdated = state.has_only_values().await;
    let mut refusals = Vec::new();
    work.decide_unwanted(&mut refusals).await?;
    work.into_plan(Vec::new(), refusals)
}
