//! The project on disk: following it, showing it and editing it.

mod conceal;
mod disk;
mod draft;
mod edit;
mod newcomers;
mod order;
mod paths;
mod positions;
mod rename;
mod secrets;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
pub(crate) mod view;
mod wiring;

use std::{sync::Arc, time::Duration};

use lodestate_model::Masker;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::store::Store;
pub(crate) use self::{
    edit::{Edit, Place},
    snapshot::Snapshot,
};
use crate::{Error, Result, Settings, numbers};

/// Reading a few small files this often is cheap, and sees every editor's way of saving
/// on every file system.
const POLL: Duration = Duration::from_millis(250);

/// The units check a revision once it has lasted this long, so that they hold up no edit.
const PAUSE: Duration = Duration::from_millis(300);

/// The [`Store`] for async code.
pub(crate) struct Workspace {
    store: Arc<Mutex<Store>>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    views: watch::Receiver<Arc<Value>>,
    /// The last revision that the units have checked.
    pub(crate) checked: watch::Sender<u64>,
    /// Knows the credentials that are written out in the project's files.
    pub(crate) masker: Masker,
}

impl Workspace {
    pub(crate) fn open(settings: Settings) -> Self {
        let store = Store::open(settings);
        let snapshots = store.snapshots.subscribe();
        let views = store.views.subscribe();
        let masker = store.masker();
        Self {
            store: Arc::new(Mutex::new(store)),
            snapshots,
            views,
            checked: watch::Sender::default(),
            masker,
        }
    }

    pub(crate) fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.clone()
    }

    /// The project as the page gets it.
    pub(crate) fn views(&self) -> watch::Receiver<Arc<Value>> {
        self.views.clone()
    }

    /// `value` as the page may see it.
    pub(crate) fn masked(&self, mut value: Value) -> Value {
        self.masker.json(&mut value);
        numbers::keep_exact(&mut value);
        value
    }

    /// The project as it is on disk at this moment.
    pub(crate) async fn current(&self) -> Result<Arc<Snapshot>> {
        self.with(Store::refresh).await
    }

    pub(crate) async fn edit(&self, revision: u64, edit: Edit) -> Result<Arc<Value>> {
        self.with(move |store| store.edit(revision, edit)).await?
    }

    pub(crate) async fn choose(&self, environment: Option<String>) -> Result<Arc<Value>> {
        self.with(|store| store.choose(environment)).await
    }

    /// Notes that these instances may have objects, which a rename has to keep.
    pub(crate) async fn mark_deployed(&self, names: Vec<String>) -> Result<()> {
        self.with(move |store| store.mark_deployed(&names)).await
    }

    /// Follows the files, and has the units check each revision. Never ends.
    pub(crate) async fn follow(&self) {
        let poll = async {
            loop {
                tokio::time::sleep(POLL).await;
                let _ = self.current().await;
            }
        };
        let validate = async {
            let mut snapshots = self.snapshots();
            loop {
                let snapshot = snapshots.borrow_and_update().clone();
                tokio::select! {
                    () = async { self.validate(&snapshot).await; std::future::pending().await } => {}
                    _ = snapshots.changed() => {}
                }
            }
        };
        tokio::join!(poll, validate);
    }

    async fn validate(&self, snapshot: &Snapshot) {
        tokio::time::sleep(PAUSE).await;
        let mut found = Vec::new();
        if let Some(project) = &snapshot.project {
            let session = snapshot.onlooker(project.clone(), Arc::new(drop));
            let validation = tokio::spawn(async move { session.validate().await });
            if let Ok(Err(error)) = AbortOnDropHandle::new(validation).await {
                found.extend(
                    error
                        .located()
                        .iter()
                        .map(|located| located.diagnostic.clone()),
                );
            }
        }
        // Without the instances that did not load, only what is said about an instance still holds.
        found.retain(|diagnostic| snapshot.diagnostics.is_empty() || diagnostic.instance.is_some());
        let _ = self.with(|store| store.set_findings(found)).await;
        self.checked.send_replace(snapshot.revision);
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> T + Send + 'static,
    ) -> Result<T> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || work(&mut store.lock()))
            .await
            .map_err(Error::new)
    }
}
