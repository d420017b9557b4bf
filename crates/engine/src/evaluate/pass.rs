//! One pass over a project: each unit is called, in dependency order, until it has no
//! more questions.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use lodestate_model::{Context, Exchange, SecretScope, Target, project::Diagnostics};
use parking_lot::Mutex;
use tracing::Instrument;

use super::{
    call::{self, Prepared},
    conclusion::Conclusion,
    desired::Desired,
    evaluated::{Evaluated, Unknowns, Wanted},
    evaluator::Evaluator,
    replay, unknowns,
    view::View,
};
use crate::{
    error::{Error, Result},
    exposure,
    walk::{Visit, walk},
};

/// A unit that still has questions after this many calls asks a new one every time.
const MOST_CALLS: usize = 200;

pub(crate) struct Pass {
    pub(crate) evaluator: Arc<Evaluator>,
    exchange: Exchange,
    /// What was planned, if this is the pass of an apply.
    planned: Option<Arc<Desired>>,
    results: Vec<OnceLock<Arc<Evaluated>>>,
    /// For each group, from when a dependent first asks; none if a member has no result.
    groups: Vec<OnceLock<Option<GroupResult>>>,
    /// The targets whose credentials the evaluated instances hold, by id.
    provided: Mutex<HashMap<String, Target>>,
}

/// What the members of a group have between them.
struct GroupResult {
    secrets: SecretScope,
    unknowns: Unknowns,
}

impl Pass {
    fn new(evaluator: Arc<Evaluator>, exchange: Exchange, planned: Option<Arc<Desired>>) -> Self {
        let results = evaluator
            .instances
            .iter()
            .map(|_| OnceLock::new())
            .collect();
        let groups = evaluator.instances.groups().iter();
        Self {
            groups: groups.map(|_| OnceLock::new()).collect(),
            evaluator,
            exchange,
            planned,
            results,
            provided: Mutex::default(),
        }
    }

    /// Evaluates the `selected` instances, again and again until what they share has
    /// settled. Returns the last pass, and the errors of the instances that failed in it.
    pub(crate) async fn run(
        evaluator: &Arc<Evaluator>,
        selected: &[bool],
    ) -> Result<(Arc<Self>, Vec<(usize, Error)>)> {
        let mut exchange = Exchange::default();
        loop {
            let pass = Arc::new(Self::new(evaluator.clone(), exchange, None));
            let visited = pass.clone();
            let visits = walk(evaluator.instances.graph(), selected, move |index| {
                visited.clone().visit(index)
            })
            .await;
            let forwards = call::forward_values(evaluator, &pass.results);
            let is_outdated = evaluator.forwards.learn(forwards)
                || pass.results().any(|(_, result)| evaluator.outdates(result));
            match pass.exchange.next_pass(is_outdated).map_err(Error::new)? {
                Some(next) => exchange = next,
                None => {
                    let mut failures = failures(visits);
                    if failures.is_empty() && evaluator.sources.targets.access.may_download() {
                        failures = pass.unsettled();
                    }
                    return Ok((pass, failures));
                }
            }
        }
    }

    /// The errors of the instances that have a placeholder for a forward reference.
    fn unsettled(&self) -> Vec<(usize, Error)> {
        let Evaluator {
            project, forwards, ..
        } = &*self.evaluator;
        let error = |(index, _)| Some((index, forwards.unsettled(&project.instances[index])?));
        self.results().filter_map(error).collect()
    }

    /// Evaluates the `selected` instances, all of which must succeed.
    pub(crate) async fn run_all(
        evaluator: &Arc<Evaluator>,
        selected: &[bool],
    ) -> Result<Arc<Self>> {
        let (pass, failures) = Self::run(evaluator, selected).await?;
        evaluator.check(failures).map(|()| pass)
    }

    /// The pass that applies `planned`, which this pass has given. It starts with no results.
    pub(crate) fn for_apply(&self, planned: Arc<Desired>) -> Self {
        Self::new(
            self.evaluator.clone(),
            self.exchange.settled(),
            Some(planned),
        )
    }

    /// All that the evaluated instances want.
    pub(crate) fn desired(&self) -> Result<Desired> {
        let (desired, clashes) = self.gather();
        self.evaluator.check(clashes).map(|()| desired)
    }

    /// The same, with the clashes between them.
    pub(crate) fn gather(&self) -> (Desired, Vec<(usize, Error)>) {
        let Evaluator {
            instances,
            secrets,
            drafts,
            ..
        } = &*self.evaluator;
        let results = self
            .results
            .iter()
            .map(|result| result.get().cloned())
            .collect();
        let (mut desired, clashes) = Desired::gather(instances.clone(), results);
        let keys = self
            .results()
            .flat_map(|(_, result)| &result.values)
            .chain(&secrets.generated);
        desired.values = keys
            .filter_map(|key| Some((key.clone(), drafts.get(key)?)))
            .collect();
        desired
            .empty_files
            .clone_from(&self.evaluator.project.empty_files);
        desired.warnings.clone_from(&secrets.warnings);
        (desired, clashes)
    }

    pub(crate) fn result(&self, index: usize) -> Option<&Arc<Evaluated>> {
        self.results[index].get()
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = (usize, &Arc<Evaluated>)> {
        self.results
            .iter()
            .enumerate()
            .filter_map(|(index, result)| Some((index, result.get()?)))
    }

    /// Makes `evaluated` the instance's result, which gives its dependents its outputs.
    pub(crate) fn publish(&self, index: usize, evaluated: Arc<Evaluated>) {
        let provided = evaluated
            .provided
            .iter()
            .map(|target| (target.id.clone(), target.clone()));
        self.provided.lock().extend(provided);
        self.results[index].get_or_init(|| evaluated);
    }

    async fn visit(self: Arc<Self>, index: usize) -> Result<()> {
        let name = &self.evaluator.instances[index].name;
        let span = tracing::debug_span!("instance", name);
        if let Some(evaluated) = self.evaluate(index).instrument(span).await? {
            self.publish(index, evaluated);
        }
        Ok(())
    }

    /// What the instance wants; `None` if the run may not reach far enough to find out.
    pub(crate) async fn evaluate(&self, index: usize) -> Result<Option<Arc<Evaluated>>> {
        let evaluator = &*self.evaluator;
        let instance = &evaluator.instances[index];
        let dependencies = instance.dependencies.iter();
        let dependencies =
            dependencies.map(|it| self.result(*it).map(|it| (&it.secrets, it.unknowns)));
        let groups = instance.groups.iter();
        let groups = groups.map(|it| self.group(*it).map(|it| (&it.secrets, it.unknowns)));
        let Some((secrets, unknowns)) = dependencies
            .chain(groups)
            .collect::<Option<(Vec<_>, Vec<_>)>>()
        else {
            return Ok(None);
        };
        let prepared = call::prepare(evaluator, &self.results, index)?;
        let masker = &evaluator.sources.targets.masker;
        let evaluated = self
            .call(index, &prepared, &secrets, unknowns::upstream(&unknowns))
            .await;
        evaluated.inspect_err(|_| exposure::learn_credentials(masker, &prepared.call.args))
    }

    fn group(&self, index: usize) -> Option<&GroupResult> {
        let join = || {
            let mut secrets = SecretScope::default();
            let mut unknowns = Vec::new();
            for member in &self.evaluator.instances.groups()[index].members {
                let result = self.result(*member)?;
                secrets.join(&result.secrets);
                unknowns.push(result.unknowns);
            }
            let unknowns = unknowns::upstream(&unknowns);
            Some(GroupResult { secrets, unknowns })
        };
        self.groups[index].get_or_init(join).as_ref()
    }

    /// Calls the unit until it has no more questions. Its dependencies know the secrets
    /// `upstream`, and have these `unknowns`.
    async fn call(
        &self,
        index: usize,
        prepared: &Prepared,
        upstream: &[&SecretScope],
        unknowns: Unknowns,
    ) -> Result<Option<Arc<Evaluated>>> {
        let evaluator = &*self.evaluator;
        let Prepared { call, .. } = prepared;
        let identity = evaluator.identity(index);
        let mut view = View::new(
            evaluator,
            &self.exchange,
            &identity,
            prepared,
            upstream,
            unknowns,
        );
        let registry = &evaluator.project.registry;
        let component = &evaluator.project.instances[index].component;
        for _ in 0..MOST_CALLS {
            let (outputs, mut evaluation) = {
                let mut cx = Context::new(&identity, registry, &view);
                (
                    component.run(&mut cx, &call.args, &call.inputs),
                    cx.finish(),
                )
            };
            let with_decoys = prepared.decoy.as_ref();
            let decoy = with_decoys.map(|call| {
                replay::run(component, &identity, registry, call, &view).named_as(&evaluation)
            });
            if evaluation.questions.is_empty() {
                let facts = std::mem::take(&mut evaluation.facts);
                self.exchange.share(
                    &identity.instance,
                    facts,
                    [&call.args, &call.inputs],
                    &evaluation.objects,
                    &view.secrets(),
                );
                self.exchange.label_clients(&mut evaluation.objects);
                let outputs = outputs
                    .map_err(|error| Diagnostics(vec![evaluator.project.locate(index, &error)]))?;
                let contrast =
                    unknowns::may_have_look_alikes(&evaluation, call, &view).then(|| {
                        replay::with_other_placeholders(component, &identity, registry, call, &view)
                    });
                let conclusion = Conclusion {
                    evaluator,
                    exchange: &self.exchange,
                    index,
                    args: &call.args,
                    view,
                    decoy: decoy.and_then(|decoy| decoy.result),
                    contrast: contrast.unwrap_or_default(),
                };
                let share = |objects| self.share_memory(index, objects);
                let mut evaluated = conclusion.conclude(evaluation, outputs, share)?;
                let observed = evaluated.observed.iter_mut();
                observed.for_each(|(target, _)| self.share_credentials(target));
                evaluator.contents.note(index, &evaluated.objects);
                return Ok(Some(Arc::new(evaluated)));
            }
            let decoy_values =
                decoy.and_then(|it| it.chart_values.into_iter().nth(view.renders.len()));
            let questions = std::mem::take(&mut evaluation.questions);
            if !view.fetch(questions, decoy_values.as_ref()).await? {
                return Ok(None);
            }
        }
        Err(Error::new("its component never stops asking questions"))
    }

    /// Most objects turn out as planned, and then one copy will do.
    fn share_memory(&self, index: usize, objects: Vec<Wanted>) -> Vec<Arc<Wanted>> {
        let planned = self
            .planned
            .as_ref()
            .and_then(|planned| planned.result(index));
        let planned = planned.iter().flat_map(|planned| &planned.objects);
        let planned: HashMap<_, _> = planned.map(|wanted| (&wanted.entry_id, wanted)).collect();
        let share = |mut wanted: Wanted| match planned.get(&wanted.entry_id) {
            Some(same) if ***same == wanted => Arc::clone(same),
            _ => {
                self.share_credentials(&mut wanted.object.target);
                Arc::new(wanted)
            }
        };
        objects.into_iter().map(share).collect()
    }

    /// Each call of a unit makes its own copy of a kubeconfig, which takes more room than
    /// most objects.
    fn share_credentials(&self, target: &mut Target) {
        if let Some(same) = self
            .provided
            .lock()
            .get(&target.id)
            .filter(|provided| *provided == target)
        {
            target.credentials = same.credentials.clone();
        }
    }
}

fn failures(visits: Vec<Visit>) -> Vec<(usize, Error)> {
    let failure = |(index, visit)| match visit {
        Visit::Failed(error) => Some((index, error)),
        _ => None,
    };
    visits.into_iter().enumerate().filter_map(failure).collect()
}
