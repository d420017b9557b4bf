//! Looking at what is applied, from state and with only the right to read.

mod judge;
mod report;
mod status;
pub(crate) mod workload;

use std::sync::Arc;

use futures::{StreamExt, future::select_all, stream::BoxStream};
use lodestate_model::{Key, SecretText, Target};
pub use report::{Health, InstanceStatus, ObjectStatus, Pod, Replicas, Status};
use tokio::sync::{mpsc, watch};

use crate::{
    Error, Result, Session, evaluate,
    kube::{Cluster, View},
    plan::require_known,
    run::Run,
    state::State,
    walk::with_dependencies,
};

pub(crate) const NO_NODE: &str = "the sandbox has no node, so no pod runs there";

impl Session {
    /// A run that has read the state and connected to every cluster that answers.
    pub(crate) async fn observe(&self) -> Result<Arc<Run>> {
        self.guarded(async {
            let run = Run::with_all_outputs(self)?;
            evaluate::open_state(&run, false).await?;
            learn_secrets(&run).await?;
            // One cluster or provider that fails must not hide the others.
            let connects = |index: usize| run.project.instances[index].component.meta.connects;
            evaluate::evaluate(&run, &with_dependencies(&run.project, connects)).await?;
            Ok(run)
        })
        .await
    }
}

/// Reads the generated secrets, so that they are masked in what containers print, if the user may.
async fn learn_secrets(run: &Run) -> Result<()> {
    match State::load(run.state()?.place.clone(), true).await {
        Ok(state) => run.secrets.generate(&run.project, &mut state.values.lock(), &run.masker),
        Err(_) => Ok(()),
    }
}

pub(crate) fn require_instance(run: &Run, name: &str) -> Result<()> {
    let inventory = run.state()?.inventory.lock();
    require_known(name, run.project.instances.iter().map(|it| &it.name).chain(inventory.instances.keys()))
}

fn cluster_of(run: &Run, key: &Key) -> Result<Arc<Cluster>> {
    let name = run.state()?.inventory.lock().targets.get(&key.target).cloned().unwrap_or_default();
    let target = Target::new(Target::KUBERNETES, &key.target, &name, SecretText::new(""));
    run.cluster(&target)
        .map_err(|_| Error::new(format!("no connection to `{name}`; `lodestate plan` says why")))
}

/// What `producer` sends. It runs while the stream is polled, and ends when the stream is dropped.
pub(crate) fn produce<T: Send + 'static, F: Future<Output = ()> + Send + 'static>(
    producer: impl FnOnce(mpsc::Sender<T>) -> F,
) -> BoxStream<'static, T> {
    let (sender, mut receiver) = mpsc::channel(64);
    let work = futures::stream::once(producer(sender)).filter_map(|()| async { None });
    futures::stream::select(futures::stream::poll_fn(move |cx| receiver.poll_recv(cx)), work).boxed()
}

/// Waits until one of the feeds, which the caller must hold, has news. There is at least one.
pub(crate) async fn any_change(views: &mut [watch::Receiver<View>]) {
    let _ = select_all(views.iter_mut().map(|view| Box::pin(view.changed()))).await;
}

/// The server's own words, without the client's wrapping.
pub(crate) fn refusal(error: kube::Error) -> Error {
    match error {
        kube::Error::Api(status) => Error::new(&status.message),
        other => Error::new(other),
    }
}
