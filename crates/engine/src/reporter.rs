//! The one way out for text: it is masked here, and hints are put into the front end's words.

use std::sync::Arc;

use lodestate_model::Masker;

use crate::{
    error::Error,
    event::{Event, Events},
    hint::{Hint, Hints, with_flags},
    options::Options,
    report::{Outcome, Problem},
};

#[derive(Clone)]
pub(crate) struct Reporter {
    /// Learns every secret of the session. It serves display alone.
    pub(crate) masker: Masker,
    pub(crate) show_secrets: bool,
    pub(crate) is_at_terminal: bool,
    hints: Option<Hints>,
    repeated_flags: Arc<str>,
    events: Events,
}

impl Reporter {
    pub(crate) fn new(options: &Options, events: Events) -> Self {
        Self {
            masker: options.masker.clone(),
            show_secrets: options.show_secrets,
            is_at_terminal: options.is_at_terminal,
            hints: options.hints,
            repeated_flags: options.repeated_flags.as_str().into(),
            events,
        }
    }

    /// One for what is stored, which never shows a secret or this run's flags.
    pub(crate) fn for_storage(&self) -> Self {
        Self {
            show_secrets: false,
            hints: None,
            repeated_flags: "".into(),
            ..self.clone()
        }
    }

    /// `text` as the user may see it.
    pub(crate) fn mask(&self, text: &str) -> String {
        let text = with_flags(text, &self.repeated_flags);
        if self.show_secrets {
            text
        } else {
            self.masker.text(&text)
        }
    }

    /// `text` as the user may see it, followed by the way on.
    pub(crate) fn word(&self, text: &str, hint: Option<Hint>) -> String {
        let Some((hint, hints)) = hint.zip(self.hints) else {
            return self.mask(text);
        };
        let joint = if hint == Hint::DeleteData { ";" } else { "." };
        self.mask(&format!("{text}{joint} {}", hints(&hint)))
    }

    /// `error` as the user may see it.
    pub(crate) fn error(&self, error: Error) -> Error {
        error.reword(|text, hint| self.word(text, hint))
    }

    pub(crate) fn problem(&self, error: Error) -> Problem {
        Problem {
            code: error.code(),
            message: self.error(error).to_string(),
        }
    }

    pub(crate) fn failure(&self, error: Error) -> Outcome {
        let Problem { code, message } = self.problem(error);
        Outcome::Failed {
            code,
            reason: message,
        }
    }

    pub(crate) fn notice(&self, message: impl Into<String>) {
        self.emit(Event::Notice {
            message: message.into(),
        });
    }

    pub(crate) fn emit(&self, mut event: Event) {
        match &mut event {
            Event::Notice { message: text }
            | Event::Download { what: text, .. }
            | Event::Wrote { object: text, .. }
            | Event::Waiting { reason: text, .. }
            | Event::Trouble { cause: text, .. } => *text = self.mask(text),
            Event::Started { .. } | Event::Finished { .. } => {}
        }
        (self.events)(event);
    }

    /// Turns the progress of downloads into events.
    pub(crate) fn downloads(&self) -> lodestate_download::Progress {
        let reporter = self.clone();
        Arc::new(move |what, done, total| {
            reporter.emit(Event::Download {
                what: what.to_owned(),
                done,
                total,
            });
        })
    }
}
