//! Collects a load's diagnostics, so that they come all at once.

use std::collections::HashSet;

use super::{Diagnostic, Diagnostics};
use crate::yaml::Span;

/// Beyond this many, errors are only counted.
const SHOWN_LIMIT: usize = 100;

/// The instance that is being worked on, and the uses of composites that led to it.
#[derive(Clone, Default)]
pub(crate) struct Attribution {
    pub instance: Option<String>,
    /// Outermost first, each with the composite's type id.
    pub uses: Vec<(Span, String)>,
}

impl Attribution {
    /// Names the instance in `problem`, and marks each use of a composite that led to it.
    pub(super) fn attribute(&self, mut problem: Diagnostic) -> Diagnostic {
        problem.instance.clone_from(&self.instance);
        self.uses.iter().rev().fold(problem, |problem, (span, id)| {
            problem.also(span, format!("in this use of `{id}`"))
        })
    }
}

#[derive(Default)]
pub(crate) struct Problems {
    pub attribution: Attribution,
    shown: Vec<Diagnostic>,
    /// A fault in a composite or a default is met at every use, and shown once.
    seen: HashSet<String>,
    count: usize,
    omitted: bool,
}

impl Problems {
    pub(super) fn report(&mut self, problem: Diagnostic) {
        self.report_with(|| problem);
    }

    /// For a diagnostic that is costly to make, such as the nearest of thousands of names.
    pub(super) fn report_with(&mut self, problem: impl FnOnce() -> Diagnostic) {
        self.count += 1;
        if self.is_full() {
            self.omitted = true;
            return;
        }
        let problem = problem();
        if self.seen.insert(problem.fingerprint()) {
            self.shown.push(self.attribution.attribute(problem));
        }
    }

    /// Whether further diagnostics would not be shown.
    pub(super) fn is_full(&self) -> bool {
        self.shown.len() == SHOWN_LIMIT
    }

    /// How many were reported, repeats included. It grows during any step that fails.
    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// The diagnostics, by the order of `files` and then by line.
    pub(super) fn finish(mut self, files: &[&str]) -> Diagnostics {
        self.shown.sort_by_cached_key(|problem| {
            let place = problem.location.as_ref()?;
            Some((
                files.iter().position(|file| *file == place.file),
                place.line,
                place.column,
            ))
        });
        if self.omitted {
            self.shown.push(Diagnostic::new(format!(
                "only {SHOWN_LIMIT} errors are shown; there are more"
            )));
        }
        Diagnostics(self.shown)
    }
}
