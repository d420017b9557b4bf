//! Visiting instances in parallel, each after those that it depends on.

use std::{any::Any, panic::AssertUnwindSafe};

use futures::{FutureExt, future::OptionFuture};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::{
    error::{Error, Result},
    graph::Graph,
};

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

/// Visits the `selected` instances, which must include all that they need. Dropping
/// this stops them all.
pub(crate) async fn walk<V, F>(graph: Graph, selected: &[bool], visit: V) -> Vec<Visit>
where
    V: Fn(usize) -> F + Send + Sync + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    // A task of its own has a worker's large stack, and leaves the caller free to notice
    // an interruption.
    let mut task = JoinSet::new();
    let selected = selected.to_vec();
    task.spawn(async move { visit_all(&graph, &selected, visit).await }.in_current_span());
    task.join_all().await.pop().unwrap_or_default()
}

async fn visit_all<F>(graph: &Graph, selected: &[bool], visit: impl Fn(usize) -> F) -> Vec<Visit>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let count = graph.nodes();
    let is_selected = |node: &usize| graph.is_group(*node) || selected[*node];
    let mut visits = vec![Visit::Outside; count];
    let mut dependents = graph.dependents();
    dependents.iter_mut().for_each(|it| it.retain(is_selected));
    let mut awaited = Vec::from_iter((0..count).map(|node| graph.needs(node).len()));
    let mut due = Vec::from_iter((0..count).filter(|it| is_selected(it) && awaited[*it] == 0));
    let mut tasks = JoinSet::new();
    let visit = |index| {
        let work = OptionFuture::from((!graph.is_group(index)).then(|| Box::pin(visit(index))));
        let ended = AssertUnwindSafe(work.map(|it| it.unwrap_or(Ok(())))).catch_unwind();
        ended.map(move |ended| (index, ended.unwrap_or_else(|panic| Err(crash(&*panic)))))
    };
    loop {
        let (index, result) = if tasks.is_empty() && due.len() == 1 {
            // Handing each link of a chain to another thread and back costs as much as visiting it.
            tokio::task::consume_budget().await;
            visit(due.remove(0)).await
        } else {
            due.drain(..)
                .for_each(|index| drop(tasks.spawn(visit(index).in_current_span())));
            let Some(Ok(ended)) = tasks.join_next().await else {
                break;
            };
            ended
        };
        visits[index] = result.map_or_else(Visit::Failed, |()| Visit::Done);
        for dependent in dependents[index]
            .iter()
            .filter(|_| matches!(visits[index], Visit::Done))
        {
            awaited[*dependent] -= 1;
            if awaited[*dependent] == 0 {
                due.push(*dependent);
            }
        }
    }
    for cause in 0..count {
        let mut behind = Vec::from_iter(matches!(visits[cause], Visit::Failed(_)).then_some(cause));
        while let Some(index) = behind.pop() {
            for dependent in &dependents[index] {
                if matches!(visits[*dependent], Visit::Outside) {
                    visits[*dependent] = Visit::Skipped(cause);
                    behind.push(*dependent);
                }
            }
        }
    }
    visits.truncate(selected.len());
    visits
}

fn crash(panic: &(dyn Any + Send)) -> Error {
    let message = panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str));
    Error::new(format!(
        "its component crashed: {}",
        message.unwrap_or("it gave no reason")
    ))
}
