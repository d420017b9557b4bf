//! A run's events, folded into the state that the page shows.

use std::collections::BTreeMap;

use lodestate_engine::{Code, Event, Outcome, Report};
use serde::Serialize;
use ts_rs::TS;

use crate::Result;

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
pub(crate) struct Run {
    phase: Phase,
    destroy: bool,
    notice: Option<String>,
    error: Option<String>,
    warnings: Vec<String>,
    instances: BTreeMap<String, Progress>,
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
    pub(super) fn new(phase: Phase, destroy: bool) -> Self {
        Self {
            phase,
            destroy,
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

    pub(super) fn finish(&mut self, result: Result<Report>) {
        self.phase = if result.as_ref().is_ok_and(Report::succeeded) {
            Phase::Succeeded
        } else {
            Phase::Failed
        };
        self.notice = None;
        match result {
            Ok(report) => {
                self.warnings = report.warnings;
                self.error = report.error.map(|error| error.message);
                for instance in report.instances {
                    let progress = self.of(instance.name);
                    progress.end(instance.outcome);
                    progress.urls = instance.surface.urls;
                }
            }
            Err(error) => self.error = Some(error.to_string()),
        }
        let unfinished = self
            .instances
            .values_mut()
            .filter(|it| matches!(it.state, State::Working | State::Trouble));
        unfinished.for_each(|progress| progress.state = State::Stopped);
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
