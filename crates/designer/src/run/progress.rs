//! A run's events, folded into the state that the page shows.

use std::collections::BTreeMap;

use lodestate_engine::{Event, Outcome, Report};
use serde::Serialize;

use crate::Result;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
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

#[derive(Default, Serialize)]
pub(crate) struct Run {
    phase: Phase,
    destroy: bool,
    notice: Option<String>,
    error: Option<String>,
    warnings: Vec<String>,
    instances: BTreeMap<String, Progress>,
}

#[derive(Default, Serialize)]
struct Progress {
    state: &'static str,
    detail: String,
    written: usize,
    urls: Vec<String>,
}

impl Run {
    pub(super) fn new(phase: Phase, destroy: bool) -> Self {
        Self { phase, destroy, ..Self::default() }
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
            Event::Started { instance } => self.of(instance).state = "working",
            Event::Wrote { instance, .. } => self.of(instance).written += 1,
            Event::Waiting { instance, reason } => {
                let progress = self.of(instance);
                // The cause says more than any later "0/1 ready".
                if progress.state != "trouble" {
                    progress.detail = reason;
                }
            }
            Event::Trouble { instance, cause } => {
                let progress = self.of(instance);
                (progress.state, progress.detail) = ("trouble", cause);
            }
            Event::Finished { instance, outcome } => self.of(instance).end(outcome),
            _ => {}
        }
    }

    pub(super) fn finish(&mut self, result: Result<Report>) {
        self.phase =
            if result.as_ref().is_ok_and(Report::succeeded) { Phase::Succeeded } else { Phase::Failed };
        self.notice = None;
        match result {
            Ok(report) => {
                self.warnings = report.warnings;
                for instance in report.instances {
                    let progress = self.of(instance.name);
                    progress.end(instance.outcome);
                    progress.urls = instance.surface.urls;
                }
            }
            Err(error) => {
                self.error = Some(error.to_string());
                let unfinished =
                    self.instances.values_mut().filter(|it| matches!(it.state, "working" | "trouble"));
                unfinished.for_each(|progress| progress.state = "stopped");
            }
        }
    }

    fn of(&mut self, instance: String) -> &mut Progress {
        self.instances.entry(instance).or_insert_with(|| Progress { state: "working", ..Progress::default() })
    }
}

impl Progress {
    fn end(&mut self, outcome: Outcome) {
        (self.state, self.detail) = match outcome {
            Outcome::Failed { reason } => ("failed", reason),
            Outcome::Skipped { reason } => ("skipped", reason),
            Outcome::Unchanged => ("unchanged", String::new()),
            Outcome::Ready => ("ready", String::new()),
            Outcome::Removed => ("removed", String::new()),
            _ => ("applied", String::new()),
        };
    }
}
