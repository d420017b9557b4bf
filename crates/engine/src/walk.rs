//! Visiting instances in parallel, each after those that it depends on.

use lodestate_model::project::Project;
use tokio::task::JoinSet;

use crate::{Error, Result};

/// What became of one instance.
#[derive(Clone)]
pub(crate) enum Visit {
    /// It was not selected.
    Outside,
    Done,
    Failed(Error),
    /// It was not visited, because the instance with this index failed.
    Skipped(usize),
}

/// The instances picked by `seed`, and all that they depend on.
pub(crate) fn with_dependencies(project: &Project, seed: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut selected: Vec<_> = (0..project.instances.len()).map(seed).collect();
    for (index, instance) in project.instances.iter().enumerate().rev() {
        if selected[index] {
            instance.dependencies.iter().for_each(|dependency| selected[*dependency] = true);
        }
    }
    selected
}

/// Visits the `selected` instances, which must include their dependencies. Dropping this stops them all.
pub(crate) async fn walk<F>(project: &Project, selected: &[bool], visit: impl Fn(usize) -> F) -> Vec<Visit>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let count = project.instances.len();
    let mut visits = vec![Visit::Outside; count];
    let mut dependents = vec![Vec::new(); count];
    let mut awaited = vec![0; count];
    for (index, instance) in project.instances.iter().enumerate().filter(|(index, _)| selected[*index]) {
        awaited[index] = instance.dependencies.len();
        instance.dependencies.iter().for_each(|dependency| dependents[*dependency].push(index));
    }
    let mut due: Vec<_> = (0..count).filter(|index| selected[*index] && awaited[*index] == 0).collect();
    let mut tasks = JoinSet::new();
    let mut indices = std::collections::HashMap::new();
    loop {
        indices.extend(due.drain(..).map(|index| (tasks.spawn(visit(index)).id(), index)));
        let (id, result) = match tasks.join_next_with_id().await {
            Some(Ok(ended)) => ended,
            Some(Err(crash)) => (crash.id(), Err(Error::new(format!("its component crashed: {crash}")))),
            None => break,
        };
        let index = indices[&id];
        visits[index] = result.map_or_else(Visit::Failed, |()| Visit::Done);
        for dependent in dependents[index].iter().filter(|_| matches!(visits[index], Visit::Done)) {
            awaited[*dependent] -= 1;
            if awaited[*dependent] == 0 {
                due.push(*dependent);
            }
        }
    }
    for index in (0..count).filter(|index| awaited[*index] > 0) {
        let cause =
            project.instances[index].dependencies.iter().find_map(|dependency| match visits[*dependency] {
                Visit::Failed(_) => Some(*dependency),
                Visit::Skipped(cause) => Some(cause),
                Visit::Done | Visit::Outside => None,
            });
        visits[index] = Visit::Skipped(cause.unwrap_or(index));
    }
    visits
}
