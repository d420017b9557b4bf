//! What a run keeps track of while it waits for its objects.

use std::{collections::HashMap, sync::Arc};

use lodestate_model::{Key, Mode, Target};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{
    jobs,
    progress::Progress,
    wait::{self, HOLD, Wait},
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Wanted,
    kinds::{self, Lifetime, ReadyBy},
    state::{EntryId, Journal},
    targets::Targets,
};

pub(super) struct Waits {
    targets: Arc<Targets>,
    journal: Arc<Journal>,
    /// The project's own Jobs that are being waited for, each with the instance that waits.
    awaited_jobs: Mutex<HashMap<Key, (String, Target)>>,
    /// When the traffic for the workloads that have rolled out so far reaches their new pods.
    switched_at: Mutex<Instant>,
}

impl Waits {
    pub(super) fn new(targets: Arc<Targets>, journal: Arc<Journal>) -> Self {
        Self {
            targets,
            journal,
            awaited_jobs: Mutex::default(),
            switched_at: Mutex::new(Instant::now()),
        }
    }

    /// Waits until Services lead to the pods that have rolled out so far.
    pub(super) async fn until_traffic_has_switched(&self) {
        let switched_at = *self.switched_at.lock();
        sleep_until(switched_at).await;
    }

    /// Waits until the object is ready. Returns the rest of the wait if it is a workload that
    /// has yet to stay so. It `is_rerouted` if a Service has turned from its old pods.
    pub(super) async fn until_rolled_out(
        &self,
        wanted: &Wanted,
        is_rerouted: bool,
        progress: &Progress,
    ) -> Result<Option<Box<Wait>>> {
        if kinds::of(wanted.key()).ready_by != ReadyBy::Rollout {
            return self.until_ready(wanted, progress).await.map(|()| None);
        }
        let mut wait = Box::new(Wait::start(&self.targets, wanted, is_rerouted, progress).await?);
        wait.until_ready(wanted, progress).await?;
        if wait.runs_pods(wanted.key()) {
            *self.switched_at.lock() = Instant::now() + HOLD;
        }
        Ok(Some(wait).filter(|it| !it.hold(wanted.key()).is_zero()))
    }

    pub(super) async fn until_ready(&self, wanted: &Wanted, progress: &Progress) -> Result<()> {
        let key = wanted.key();
        if kinds::of(key).lifetime != Lifetime::Job || wanted.object.mode != Mode::Own {
            return wait::until_ready(&self.targets, wanted, progress).await;
        }
        let waiter = (progress.instance.clone(), wanted.target().clone());
        self.awaited_jobs.lock().insert(key.clone(), waiter);
        let waited = wait::until_ready(&self.targets, wanted, progress).await;
        self.awaited_jobs.lock().remove(key);
        match waited {
            Err(error) if error.code() == Code::NotReady => {
                Err(Box::pin(self.fail_job(key, wanted.target(), error)).await)
            }
            waited => waited,
        }
    }

    /// Runs an instance's `work` until its deadline. The Jobs that it still waits for
    /// then have failed.
    pub(super) async fn within_deadline<T>(
        &self,
        progress: &Progress,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut error = match progress.within_deadline(work).await {
            Err(error) if error.code() == Code::Timeout => error,
            ended => return ended,
        };
        let is_its = |_: &Key, (instance, _): &mut (String, Target)| *instance == progress.instance;
        let overdue: Vec<_> = self.awaited_jobs.lock().extract_if(is_its).collect();
        for (key, (_, target)) in overdue {
            error = Box::pin(self.fail_job(&key, &target, error)).await;
        }
        Err(error)
    }

    /// A Job that has failed makes no further attempt. It runs again on the next apply,
    /// even if it has vanished by then.
    async fn fail_job(&self, key: &Key, target: &Target, cause: Error) -> Error {
        self.journal
            .edit_entry(&EntryId::owned(key), |entry| entry.done_digest = None);
        jobs::stop(&self.targets, target, key, cause).await
    }
}
