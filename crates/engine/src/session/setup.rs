//! What all the work of a session shares.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    apply::Waiting,
    error::Result,
    inputs::{LockFile, sops::Sops},
    interrupt::unless_interrupted,
    kube::Fence,
    kubeadm::Need,
    options::Options,
    reporter::Reporter,
    ssh::Connections,
    state::{Lease, Place},
};

/// How long a run waits for another that is alive, unless its timeout says otherwise.
const LOCK_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);

/// What the user has asked for, and the handles that all the plans of a session share.
#[derive(Clone)]
pub(super) struct Setup {
    pub(super) options: Arc<Options>,
    pub(super) reporter: Reporter,
    pub(super) fence: Fence,
    pub(super) interrupt: CancellationToken,
    pub(super) connections: Arc<Connections>,
    pub(super) sops: Arc<Sops>,
    /// What the command needs of the clusters that the project makes.
    pub(super) need: Need,
    /// The lease that a failed apply hands to its rollback.
    pub(super) kept_lease: Arc<Mutex<Option<Lease>>>,
}

impl Setup {
    pub(super) fn needing(&self, need: Need) -> Self {
        Self {
            need,
            ..self.clone()
        }
    }

    pub(super) fn waiting(&self) -> Waiting {
        Waiting {
            timeout: self.options.timeout,
            no_wait: self.options.no_wait,
            reporter: self.reporter.clone(),
        }
    }

    pub(super) fn lock_timeout(&self) -> std::time::Duration {
        self.options.timeout.unwrap_or(LOCK_TIMEOUT)
    }

    /// Runs `work` until it ends or is interrupted.
    pub(super) async fn interruptible<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        unless_interrupted(&self.interrupt, work).await
    }

    /// Takes the lease of the state at `place`, which opens the fence.
    pub(super) async fn lock(&self, place: &Arc<Place>) -> Result<Lease> {
        let waiting = |holder: &str| {
            self.reporter
                .notice(format!("Waiting for the project's lock, held by {holder}"))
        };
        let acquire = Lease::acquire(place, &self.fence, self.lock_timeout(), waiting);
        self.interruptible(acquire.instrument(tracing::debug_span!("step", name = "lock")))
            .await
    }

    /// Writes the lock file. A read-only checkout is no reason not to deploy.
    pub(super) fn save_pins(&self, lock: &LockFile) {
        if let Err(error) = lock.save() {
            self.reporter.notice(format!(
                "The cluster and the downloads are not pinned: {error}"
            ));
        }
    }
}
