//! Calling a project's units until they have all their answers. `validate`, `render`, `plan` and `apply`
//! all see a project through this.

mod answer;
mod tidy;
mod unit;
mod wanted;

use std::{
    any::TypeId,
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use lodestate_model::{
    Fact, Summary, Surface, Target,
    project::{Diagnostic, Diagnostics},
};
use parking_lot::Mutex;
use serde_json::Value;
pub(crate) use tidy::LAST_APPLIED;
pub(crate) use wanted::Wanted;

use crate::{
    Error, Result,
    run::Run,
    state::{Outputs, Place, State},
    walk::{Visit, walk, with_dependencies},
};

/// Facts settle in two or three passes unless a unit contradicts itself.
const MOST_PASSES: usize = 12;

/// What an instance wants and gives.
pub(crate) struct Evaluated {
    /// The outputs that the run keeps.
    pub(crate) outputs: Value,
    /// All the outputs as state keeps them: masked.
    pub(crate) stored_outputs: Outputs,
    /// What it owns, ensures or patches, in the order of writing.
    pub(crate) objects: Vec<Arc<Wanted>>,
    /// What must merely exist.
    pub(crate) reads: Vec<Arc<Wanted>>,
    pub(crate) hooks: Vec<Arc<Wanted>>,
    /// The live objects that it looked at, each as `apiVersion`, `kind` and `metadata`.
    pub(crate) observed: Vec<(Target, Value)>,
    pub(crate) provided: Vec<Target>,
    pub(crate) surface: Surface,
    pub(crate) warnings: Vec<String>,
    pub(crate) remembered: Vec<String>,
    /// Whether it used a stand-in itself.
    pub(crate) provisional: bool,
    /// Whether its outputs hold a stand-in, its own or one that it was given.
    pub(crate) unsettled: bool,
}

pub(crate) type Facts = HashMap<String, Arc<[Fact]>>;

/// One pass over a project.
pub(crate) struct Pass {
    pub(crate) run: Arc<Run>,
    /// What the pass before this one shared.
    pub(crate) facts: Arc<Facts>,
    /// The plan's pass, if this is that of its apply.
    planned: Option<Arc<Pass>>,
    results: Vec<OnceLock<Arc<Evaluated>>>,
    shared: Mutex<HashMap<usize, Vec<(String, Value)>>>,
    topics_read: Mutex<HashSet<String>>,
    /// What units have made of the facts, by topic and type.
    summaries: Mutex<HashMap<(String, TypeId), Summary>>,
}

impl Pass {
    fn new(run: &Arc<Run>, facts: Arc<Facts>) -> Self {
        let results = run.project.instances.iter().map(|_| OnceLock::new()).collect();
        let (shared, topics_read, summaries) = Default::default();
        Self { run: run.clone(), facts, planned: None, results, shared, topics_read, summaries }
    }

    /// The pass that applies `planned`.
    pub(crate) fn after(planned: &Arc<Self>) -> Self {
        Self { planned: Some(planned.clone()), ..Self::new(&planned.run, planned.facts.clone()) }
    }

    pub(crate) fn result(&self, index: usize) -> Option<&Arc<Evaluated>> {
        self.results[index].get()
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = (usize, &Arc<Evaluated>)> {
        self.results.iter().enumerate().filter_map(|(index, result)| Some((index, result.get()?)))
    }

    /// Gives an instance's dependents its outputs.
    pub(crate) fn settle(&self, index: usize, evaluated: Arc<Evaluated>) {
        let provided = evaluated.provided.iter().map(|target| (target.id.clone(), target.clone()));
        self.run.provided.lock().extend(provided);
        self.results[index].get_or_init(|| evaluated);
    }

    fn gathered(&self) -> Facts {
        let mut facts: HashMap<String, Vec<Fact>> = HashMap::new();
        // An instance whose dependency has failed keeps its facts, since they may be why it failed.
        let called: HashSet<_> = self.shared.lock().keys().map(|index| self.run.name(*index)).collect();
        for (topic, earlier) in self.facts.iter() {
            for fact in earlier.iter().filter(|fact| !called.contains(fact.instance.as_str())) {
                facts.entry(topic.clone()).or_default().push(fact.clone());
            }
        }
        for (index, shared) in self.shared.lock().drain() {
            for (topic, value) in shared {
                facts
                    .entry(topic)
                    .or_default()
                    .push(Fact { instance: self.run.name(index).to_owned(), value });
            }
        }
        facts.values_mut().for_each(|facts| facts.sort_by(|one, other| one.instance.cmp(&other.instance)));
        facts.into_iter().map(|(topic, facts)| (topic, facts.into())).collect()
    }
}

/// Evaluates the `selected` instances, again and again until what they share has settled.
pub(crate) async fn evaluate(run: &Arc<Run>, selected: &[bool]) -> Result<(Arc<Pass>, Vec<Visit>)> {
    let mut facts = Arc::new(Facts::new());
    for _ in 0..MOST_PASSES {
        let pass = Arc::new(Pass::new(run, facts));
        let visited = pass.clone();
        let visit = move |index| {
            let pass = visited.clone();
            async move {
                if let Some(evaluated) = pass.evaluate(index).await? {
                    pass.settle(index, evaluated);
                }
                Ok(())
            }
        };
        let visits = walk(&run.project, selected, visit).await;
        facts = Arc::new(pass.gathered());
        if pass.topics_read.lock().iter().all(|topic| pass.facts.get(topic) == facts.get(topic)) {
            return Ok((pass, visits));
        }
    }
    Err(Error::new(
        "what the instances share with each other never settles: one of their components is not pure",
    ))
}

/// Evaluates the `selected` instances, all of which must succeed.
pub(crate) async fn evaluate_all(run: &Arc<Run>, selected: &[bool]) -> Result<Arc<Pass>> {
    let (pass, visits) = evaluate(run, selected).await?;
    problems(run, failures(&visits, selected)).map(|()| pass)
}

/// The errors of the `selected` instances that failed.
pub(crate) fn failures(visits: &[Visit], selected: &[bool]) -> Vec<(usize, Error)> {
    let failure = |(index, visit): (usize, &Visit)| match visit {
        Visit::Failed(error) if selected[index] => Some((index, error.clone())),
        _ => None,
    };
    visits.iter().enumerate().filter_map(failure).collect()
}

/// All the errors at once, each at its instance's line.
pub(crate) fn problems(run: &Run, errors: Vec<(usize, Error)>) -> Result<()> {
    let mut all: Vec<Diagnostic> = Vec::new();
    for (index, error) in errors {
        let found = match error {
            Error::Project(Diagnostics(found)) => found,
            Error::Failed(message) => vec![run.project.locate(index, &lodestate_model::Error::new(message))],
            Error::Interrupted => return Err(error),
        };
        for diagnostic in found {
            if !all.contains(&diagnostic) {
                all.push(diagnostic);
            }
        }
    }
    if all.is_empty() { Ok(()) } else { Err(Diagnostics(all).into()) }
}

/// Connects to the cluster that holds the state.
pub(crate) async fn find_state(run: &Arc<Run>) -> Result<Arc<Place>> {
    let project = &run.project;
    let holder = project.state.cluster.ok_or_else(|| {
        Error::new("the project has no cluster to keep its state in: add an instance of type k8s.existing-cluster.v1")
    })?;
    let pass = evaluate_all(run, &with_dependencies(project, |index| index == holder)).await?;
    let target =
        pass.result(holder).and_then(|result| result.provided.iter().find(|target| target.is_cluster()));
    let target = target.ok_or_else(|| {
        Error::new(format!("`state.cluster` is `{}`, which connects to no cluster", run.name(holder)))
    })?;
    let cluster = run.cluster(target)?;
    if !run.options.sandbox {
        run.lock.pin_state(&cluster.id, &project.state.namespace)?;
    }
    Ok(Arc::new(Place::new(cluster, &project.state.namespace, &run.owner.label)))
}

/// Reads the state, and `with_values` the secrets in it.
pub(crate) async fn open_state(run: &Arc<Run>, with_values: bool) -> Result<&State> {
    let loaded = State::load(find_state(run).await?, with_values).await?;
    let state = run.state.get_or_init(|| loaded);
    if with_values {
        run.secrets.generate(&run.project, &mut state.values.lock(), &run.masker)?;
    }
    run.expect_inventory();
    Ok(state)
}

/// Evaluates just the instances that hold credentials, for commands that work from state.
pub(crate) async fn connect_all(run: &Arc<Run>) -> Result<Arc<Pass>> {
    let connects = |index: usize| run.project.instances[index].component.meta.connects;
    evaluate_all(run, &with_dependencies(&run.project, connects)).await
}
