//! What a run has done so far, from which its report is made however it ends.

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;
use lodestate_model::Surface;
use parking_lot::Mutex;

use crate::{
    code::Code,
    error::Error,
    event::Event,
    plan::{Context, Operation, view::Viewer},
    report::{Action, Change, InstanceReport, Outcome, Report},
    reporter::Reporter,
};

pub(super) struct Outcomes {
    context: Arc<Context>,
    pub(super) reporter: Reporter,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    begun: HashSet<String>,
    ended: IndexMap<String, Outcome>,
    changes: Vec<Change>,
    warnings: Vec<String>,
    /// The first step that would have gone beyond the plan.
    excess: Option<Error>,
}

impl Outcomes {
    pub(super) fn new(context: Arc<Context>, reporter: Reporter) -> Self {
        Self {
            context,
            reporter,
            log: Mutex::default(),
        }
    }

    pub(super) fn begin(&self, instance: &str) {
        self.log.lock().begun.insert(instance.to_owned());
    }

    pub(super) fn of(&self, instance: &str) -> Option<Outcome> {
        self.log.lock().ended.get(instance).cloned()
    }

    pub(super) fn all_succeeded(&self) -> bool {
        self.log.lock().ended.values().all(Outcome::is_success)
    }

    /// Notes how an instance ended. A failure is never overwritten.
    pub(super) fn end(&self, instance: &str, outcome: Outcome) {
        if self.note(instance, &outcome) {
            self.reporter.emit(Event::Finished {
                instance: instance.to_owned(),
                outcome,
            });
        }
    }

    /// An instance that only needs a new plan is not announced as failed, since it may yet get one.
    pub(super) fn fail(&self, instance: &str, error: Error) {
        let outcome = self.reporter.failure(error.clone());
        if error.code() != Code::PlanChanged {
            return self.end(instance, outcome);
        }
        self.note(instance, &outcome);
        self.log.lock().excess.get_or_insert(error);
    }

    /// Notes that an instance was not tried because of how `cause` ended.
    pub(super) fn skip(&self, instance: &str, cause: &str, reason: &str) {
        let outcome = Outcome::Skipped {
            reason: self.reporter.mask(reason),
        };
        match self.of(cause) {
            Some(Outcome::Failed {
                code: Code::PlanChanged,
                ..
            }) => drop(self.note(instance, &outcome)),
            _ => self.end(instance, outcome),
        }
    }

    /// Returns whether it is news.
    fn note(&self, instance: &str, outcome: &Outcome) -> bool {
        let ended = &mut self.log.lock().ended;
        let is_news = ended
            .get(instance)
            .is_none_or(|known| known.is_success() && known != outcome);
        if is_news {
            ended.insert(instance.to_owned(), outcome.clone());
        }
        is_news
    }

    /// Notes an operation that has been carried out.
    pub(super) fn did(&self, operation: Operation<'_>) {
        let change = Viewer {
            context: &self.context,
            reporter: &self.reporter,
        }
        .change(operation, false);
        let is_write = matches!(
            operation,
            Operation::Step(_) | Operation::Write(_) | Operation::Hook(_) | Operation::Remove(_)
        );
        if is_write && change.action != Action::Keep && !operation.is_bookkeeping() {
            let Change {
                instance,
                object,
                action,
                ..
            } = change.clone();
            self.reporter.emit(Event::Wrote {
                instance,
                object,
                action,
            });
        }
        self.log.lock().changes.push(change);
    }

    pub(super) fn warn(&self, warning: &str) {
        self.log.lock().warnings.push(self.reporter.mask(warning));
    }

    /// Why the plan no longer holds, if that is all that kept the run from succeeding.
    pub(super) fn excess(&self) -> Option<Error> {
        let log = self.log.lock();
        let is_failure =
            |it: &Outcome| matches!(it, Outcome::Failed { code, .. } if *code != Code::PlanChanged);
        log.excess
            .clone()
            .filter(|_| !log.ended.values().any(is_failure))
    }

    /// The report on the `applied` instances, in their order, and on the `removed` ones.
    /// If an `error` has ended the run early, it says which of them were under way and
    /// which were not reached.
    pub(super) fn report(
        &self,
        applied: Vec<(String, Surface)>,
        removed: &[&str],
        error: Option<Error>,
    ) -> Report {
        let Log {
            begun,
            mut ended,
            changes,
            warnings,
            ..
        } = std::mem::take(&mut *self.log.lock());
        if let Some(error) = &error {
            for name in applied
                .iter()
                .map(|(name, _)| name.as_str())
                .chain(removed.iter().copied())
            {
                ended
                    .entry(name.to_owned())
                    .or_insert_with(|| match error.code() {
                        _ if begun.contains(name) => self.reporter.failure(error.clone()),
                        Code::Interrupted => Outcome::Skipped {
                            reason: "the run was interrupted".into(),
                        },
                        _ => Outcome::Skipped {
                            reason: "the run stopped".into(),
                        },
                    });
            }
        }
        let mut instances = Vec::new();
        for (name, surface) in applied {
            instances.extend(ended.swap_remove(&name).map(|outcome| InstanceReport {
                name,
                outcome,
                surface,
            }));
        }
        // Removals end in no fixed order.
        let others = ended.sorted_by(|one, _, other, _| one.cmp(other));
        instances.extend(others.map(|(name, outcome)| InstanceReport {
            name,
            outcome,
            surface: Surface::default(),
        }));
        Report {
            revision: None,
            instances,
            changes,
            warnings,
            error: error.map(|error| self.reporter.problem(error)),
            advice: None,
        }
    }
}
