//! The deadline of one instance, and telling what it waits for.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use lodestate_model::project::Settings;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::{Error, Event, Result, kube::with_deadline, ready::Trouble, run::Run};

const DEFAULT_FAIL_AFTER: Duration = Duration::from_secs(45);
/// A reason is told once it has held this long. Most are outdated sooner.
const WORTH_TELLING: Duration = Duration::from_millis(1200);

pub(super) struct Progress {
    run: Arc<Run>,
    instance: String,
    timeout: Duration,
    deadline: Instant,
    pub(super) fail_after: Duration,
    started: AtomicBool,
    /// For each object, why it is waited for and, if known, the cause.
    reasons: Arc<Mutex<BTreeMap<String, Reason>>>,
}

type Reason = (String, Option<Trouble>);

impl Progress {
    pub(super) fn new(run: &Arc<Run>, instance: &str, settings: Option<&Settings>) -> Self {
        let timeout = settings.and_then(|settings| settings.timeout).unwrap_or_else(|| run.timeout());
        Self {
            run: run.clone(),
            instance: instance.to_owned(),
            timeout,
            deadline: Instant::now() + timeout.min(Duration::from_secs(365 * 24 * 3600)),
            fail_after: settings.and_then(|settings| settings.fail_after).unwrap_or(DEFAULT_FAIL_AFTER),
            started: AtomicBool::new(false),
            reasons: Arc::default(),
        }
    }

    /// Runs `work` until the deadline. A timeout says what was still being waited for, and why.
    pub(super) async fn within_deadline<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout_at(self.deadline, with_deadline(self.deadline, work)).await.unwrap_or_else(|_| {
            let describe = |(reason, trouble): &Reason| match trouble {
                Some(trouble) => format!("{reason}\n{trouble}"),
                None => reason.clone(),
            };
            let reasons: Vec<_> = self.reasons.lock().values().map(describe).collect();
            let reasons = if reasons.is_empty() {
                "the cluster had not answered yet".to_owned()
            } else {
                reasons.join("\n")
            };
            let timeout = jiff::SignedDuration::try_from(self.timeout).unwrap_or_default();
            Err(Error::new(format!("timed out after {timeout:#}: {reasons}")))
        })
    }

    pub(super) fn start(&self) {
        if !self.started.swap(true, Ordering::Relaxed) {
            self.run.emit(Event::Started { instance: self.instance.clone() });
        }
    }

    pub(super) fn waiting(&self, object: &str, reason: String) {
        self.start();
        let mut reasons = self.reasons.lock();
        let known = &mut reasons.entry(object.to_owned()).or_default().0;
        if *known == reason {
            return;
        }
        known.clone_from(&reason);
        let (run, instance, object) = (self.run.clone(), self.instance.clone(), object.to_owned());
        let reasons = Arc::downgrade(&self.reasons);
        tokio::spawn(async move {
            tokio::time::sleep(WORTH_TELLING).await;
            if let Some(reasons) = reasons.upgrade()
                && reasons.lock().get(&object).is_some_and(|(now, _)| *now == reason)
            {
                run.emit(Event::Waiting { instance, reason });
            }
        });
    }

    /// Notes the cause, or that there is none any more, for a timeout to name.
    pub(super) fn caused_by(&self, object: &str, trouble: Option<Trouble>) {
        let unready = || (format!("{object} does not stay ready"), None);
        self.reasons.lock().entry(object.to_owned()).or_insert_with(unready).1 = trouble;
    }

    pub(super) fn tell(&self, cause: String) {
        self.run.emit(Event::Trouble { instance: self.instance.clone(), cause });
    }

    pub(super) fn done(&self, object: &str) {
        self.reasons.lock().remove(object);
    }

    /// Listeners are rejected, and pods lack their Secret, for as long as a certificate is being issued.
    pub(super) fn is_issuing(&self, other_than: &str) -> bool {
        self.reasons.lock().keys().any(|object| object.starts_with("Certificate ") && object != other_than)
    }
}
