//! The deadline of one instance, and telling what it waits for.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use lodestate_model::Key;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::{
    code::Code,
    diagnose::{Audience, Diagnosis},
    error::{Error, Result},
    evaluate::Instances,
    event::Event,
    kinds::{self, ReadyBy},
    kube::with_deadline,
    reporter::Reporter,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_FAIL_AFTER: Duration = Duration::from_secs(45);
/// Longer than any run, and short enough to add to the clock.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
/// A reason is told once it has held this long. Most are outdated sooner.
const WORTH_TELLING: Duration = Duration::from_millis(1200);

/// How a run waits, where an instance does not say otherwise, and whom it tells.
pub(crate) struct Waiting {
    pub(crate) timeout: Option<Duration>,
    pub(crate) no_wait: bool,
    pub(crate) reporter: Reporter,
}

pub(crate) struct Progress {
    reporter: Reporter,
    pub(super) instance: String,
    pub(super) timeout: Duration,
    deadline: Instant,
    pub(super) fail_after: Duration,
    /// Whether readiness is not waited for, by the instance's setting or the run's.
    pub(super) no_wait: bool,
    pub(super) is_run_unwaited: bool,
    started: AtomicBool,
    /// What is waited for, by object; under `None`, for the instance as a whole.
    reasons: Arc<Mutex<BTreeMap<Option<Key>, Reason>>>,
}

/// Why something is waited for and, if known, the cause.
type Reason = (String, Option<Diagnosis>);

impl Waiting {
    /// Starts the clock for an instance, which may have left the project.
    pub(crate) fn progress(&self, instance: &str, instances: &Instances) -> Progress {
        let settings = instances.get(instance).map(|instance| &instance.settings);
        let timeout = settings
            .and_then(|it| it.timeout)
            .or(self.timeout)
            .unwrap_or(DEFAULT_TIMEOUT);
        Progress {
            reporter: self.reporter.clone(),
            instance: instance.to_owned(),
            timeout,
            deadline: Instant::now() + timeout.min(LONGEST),
            fail_after: settings
                .and_then(|it| it.fail_after)
                .unwrap_or(DEFAULT_FAIL_AFTER),
            no_wait: self.no_wait || settings.is_some_and(|it| it.no_wait),
            is_run_unwaited: self.no_wait,
            started: AtomicBool::new(false),
            reasons: Arc::default(),
        }
    }
}

impl Progress {
    /// The same under the name of another `instance`, which has begun already.
    pub(super) fn shown_as(self, instance: &str) -> Self {
        Self {
            instance: instance.to_owned(),
            started: AtomicBool::new(true),
            ..self
        }
    }

    /// An apply knows every secret of the instances that it applies.
    pub(super) fn audience(&self) -> Audience<'_> {
        Audience {
            reporter: &self.reporter,
            gap: None,
        }
    }

    /// Runs `work` until the deadline. A timeout says what was still being waited for, and why.
    pub(crate) async fn within_deadline<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        timeout_at(self.deadline, with_deadline(self.deadline, work))
            .await
            .unwrap_or_else(|_| {
                let describe = |(reason, diagnosis): &Reason| match diagnosis {
                    Some(diagnosis) => format!("{reason}\n{diagnosis}"),
                    None => reason.clone(),
                };
                let reasons: Vec<_> = self.reasons.lock().values().map(describe).collect();
                let reasons = if reasons.is_empty() {
                    "the cluster had not answered yet".to_owned()
                } else {
                    reasons.join("\n")
                };
                let timeout = jiff::SignedDuration::try_from(self.timeout).unwrap_or_default();
                Err(Error::of(
                    Code::Timeout,
                    format!("timed out after {timeout:#}: {reasons}"),
                ))
            })
    }

    pub(super) fn start(&self) {
        if !self.started.swap(true, Ordering::Relaxed) {
            self.reporter.emit(Event::Started {
                instance: self.instance.clone(),
            });
        }
    }

    pub(crate) fn waiting(&self, object: Option<&Key>, reason: String) {
        self.start();
        let object = object.cloned();
        let mut reasons = self.reasons.lock();
        let known = &mut reasons.entry(object.clone()).or_default().0;
        if *known == reason {
            return;
        }
        tracing::debug!(reason, "waiting");
        known.clone_from(&reason);
        let reporter = self.reporter.clone();
        let instance = self.instance.clone();
        let reasons = Arc::downgrade(&self.reasons);
        tokio::spawn(async move {
            tokio::time::sleep(WORTH_TELLING).await;
            if let Some(reasons) = reasons.upgrade()
                && reasons
                    .lock()
                    .get(&object)
                    .is_some_and(|(now, _)| *now == reason)
            {
                reporter.emit(Event::Waiting { instance, reason });
            }
        });
    }

    /// Notes the cause, or that there is none any more, for a timeout to name.
    pub(super) fn caused_by(&self, object: &Key, diagnosis: Option<Diagnosis>) {
        let unready = || (format!("{object} does not stay ready"), None);
        self.reasons
            .lock()
            .entry(Some(object.clone()))
            .or_insert_with(unready)
            .1 = diagnosis;
    }

    /// Whether something is waited for because of a diagnosis that `pick` picks.
    pub(super) fn has_diagnosis(&self, pick: impl Fn(&Diagnosis) -> bool) -> bool {
        self.reasons
            .lock()
            .values()
            .flat_map(|(_, diagnosis)| diagnosis)
            .any(pick)
    }

    pub(super) fn tell(&self, cause: String) {
        self.reporter.emit(Event::Trouble {
            instance: self.instance.clone(),
            cause,
        });
    }

    pub(crate) fn notice(&self, message: &str) {
        self.reporter
            .notice(format!("{}: {message}", self.instance));
    }

    pub(crate) fn done(&self, object: Option<&Key>) {
        self.reasons.lock().remove(&object.cloned());
    }

    /// Listeners are rejected, and pods lack their Secret, for as long as a certificate
    /// is being issued.
    pub(super) fn is_issuing(&self, other_than: &Key) -> bool {
        let reasons = self.reasons.lock();
        reasons
            .keys()
            .flatten()
            .any(|key| kinds::of(key).ready_by == ReadyBy::Issuer && key != other_than)
    }
}
