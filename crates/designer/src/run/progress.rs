//! A run's events, folded into the state that the page shows.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use lodestate_engine::{Action, Change, Code, Event, Outcome, PlanView, Report};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::permits::Permits;
use crate::Result;

/// What a run is for: with none of these, an apply.
#[derive(Clone, Default, Serialize, TS)]
pub(super) struct Goal {
    pub(super) destroy: bool,
    /// The revision to go back to.
    pub(super) rollback: Option<u64>,
    pub(super) operation: Option<Operation>,
    pub(super) permits: Permits,
}

/// Something that is done to one instance, with no plan.
#[derive(Clone, Serialize, Deserialize, TS)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Operation {
    Restart { instance: String },
    Backup { instance: String },
    Restore { instance: String, snapshot: String },
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(super) enum Phase {
    #[default]
    Idle,
    Planning,
    Planned,
    Applying,
    Succeeded,
    Failed,
}

#[derive(Default, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    phase: Phase,
    #[serde(flatten)]
    goal: Goal,
    /// What it is doing; in the end, what an operation has done.
    notice: Option<String>,
    error: Option<String>,
    warnings: Vec<String>,
    instances: BTreeMap<String, Progress>,
    /// What was written or kept, once a plan has been carried out.
    changes: Option<Vec<Change>>,
    /// What was planned and not done.
    not_reached: Vec<Change>,
    is_interrupted: bool,
    /// It outlasts the plans and operations that come after it.
    pub(super) last_apply: Option<LastApply>,
}

/// The last plan that was carried out.
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(super) struct LastApply {
    #[ts(type = "string")]
    ended_at: Timestamp,
    /// The instances that it failed for, each with the reason.
    failures: Vec<(String, String)>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "ProgressState")]
enum State {
    #[default]
    Working,
    Trouble,
    Unchanged,
    Ready,
    Applied,
    Removed,
    Kept,
    Failed,
    Skipped,
    Stopped,
}

#[derive(Default, Serialize, TS)]
struct Progress {
    state: State,
    detail: String,
    written: usize,
    urls: Vec<String>,
}

impl Run {
    pub(super) fn new(phase: Phase, goal: Goal) -> Self {
        Self {
            phase,
            goal,
            ..Self::default()
        }
    }

    pub(crate) fn is_applying(&self) -> bool {
        self.phase == Phase::Applying
    }

    pub(super) fn is_busy(&self) -> bool {
        matches!(self.phase, Phase::Planning | Phase::Applying)
    }

    pub(super) fn hear(&mut self, event: Event) {
        match event {
            Event::Notice { message } => self.notice = Some(message),
            Event::Download { what, done, .. } => {
                self.notice = Some(format!("Downloading {what}: {} MB", done >> 20))
            }
            Event::Started { instance } => self.of(instance).state = State::Working,
            Event::Wrote { instance, .. } => self.of(instance).written += 1,
            Event::Waiting { instance, reason } => {
                let progress = self.of(instance);
                // The cause says more than any later "0/1 ready".
                if progress.state != State::Trouble {
                    progress.detail = reason;
                }
            }
            Event::Trouble { instance, cause } => {
                let progress = self.of(instance);
                progress.state = State::Trouble;
                progress.detail = cause;
            }
            Event::Finished { instance, outcome } => self.of(instance).end(outcome),
            _ => {}
        }
    }

    /// Ends a run that has carried out `plan`, as far as `report` says.
    pub(super) fn finish(&mut self, plan: &PlanView, report: Report) {
        self.is_interrupted = report.is_interrupted();
        self.end(report.succeeded());
        let is_kept = |change: &&Change| change.action == Action::Keep;
        if !report.succeeded() {
            let done =
                HashSet::<_>::from_iter(report.changes.iter().map(|it| (&it.cluster, &it.object)));
            let planned = plan.changes.iter().filter(|it| !is_kept(it));
            self.not_reached.extend(
                planned
                    .filter(|it| !done.contains(&(&it.cluster, &it.object)))
                    .cloned(),
            );
        }
        let keeping =
            HashSet::<_>::from_iter(report.changes.iter().filter(is_kept).map(|it| &it.instance));
        for instance in report.instances {
            let is_keeping = keeping.contains(&instance.name);
            let progress = self.of(instance.name);
            progress.end(instance.outcome);
            progress.urls = instance.surface.urls;
            if is_keeping && progress.state == State::Removed {
                progress.state = State::Kept;
            }
        }
        let failed = self
            .instances
            .iter()
            .filter(|(_, it)| it.state == State::Failed);
        self.last_apply = Some(LastApply {
            ended_at: Timestamp::now(),
            failures: failed
                .map(|(name, it)| (name.clone(), it.detail.clone()))
                .collect(),
        });
        self.warnings = report.warnings;
        self.error = report.error.map(|error| error.message);
        self.changes = Some(report.changes);
    }

    /// Ends any other run, with what it has done or why it has not.
    pub(super) fn conclude(&mut self, result: Result<String>) {
        self.end(result.is_ok());
        // Only a report tells how each instance has fared.
        self.instances.clear();
        match result {
            Ok(done) => self.notice = Some(done),
            Err(error) => self.error = Some(error.to_string()),
        }
    }

    fn end(&mut self, has_succeeded: bool) {
        self.phase = if has_succeeded {
            Phase::Succeeded
        } else {
            Phase::Failed
        };
        self.notice = None;
        for progress in self.instances.values_mut() {
            if matches!(progress.state, State::Working | State::Trouble) {
                progress.state = State::Stopped;
            }
        }
    }

    fn of(&mut self, instance: String) -> &mut Progress {
        self.instances.entry(instance).or_default()
    }
}

impl Progress {
    fn end(&mut self, outcome: Outcome) {
        (self.state, self.detail) = match outcome {
            Outcome::Failed {
                code: Code::Interrupted,
                ..
            } => (State::Stopped, String::new()),
            Outcome::Failed { reason, .. } => (State::Failed, reason),
            Outcome::Skipped { reason } => (State::Skipped, reason),
            Outcome::Unchanged => (State::Unchanged, String::new()),
            Outcome::Ready => (State::Ready, String::new()),
            Outcome::Removed => (State::Removed, String::new()),
            _ => (State::Applied, String::new()),
        };
    }
}
