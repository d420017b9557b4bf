//! The one place that turns errors into text and exit codes.

use std::{fmt::Display, io, path::Path, process::ExitCode};

use clap::error::ErrorKind;
use lodestate_engine::{Code, Error, Located};
use lodestate_model::project::{Diagnostic, Diagnostics};
use serde_json::{Value, json};

use crate::{
    output::Output,
    text::{self, Text, count},
};

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// How the process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done,
    /// The cause has been shown.
    Failed,
    ChangesPending,
    Unhealthy,
    /// The code of a command that the user ran.
    Passed(u8),
}

impl Exit {
    pub(crate) const TABLE: &str = "\
| Code | Meaning |
|---|---|
| 0 | Done |
| 1 | Any error, usage included |
| 2 | `plan --detailed-exitcode` found changes |
| 3 | `status` found an instance that is not healthy |

`terminal` exits with the code of the command that it ran.";

    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::ChangesPending => 2,
            Self::Unhealthy => 3,
            Self::Passed(code) => code,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

/// Why a command gave up.
#[derive(Debug)]
pub(crate) enum Failure {
    Usage(clap::Error),
    Run(Error),
}

impl Failure {
    pub(crate) fn new(message: impl Display) -> Self {
        Self::Run(Error::new(message))
    }

    pub(crate) fn of(code: Code, message: impl Display) -> Self {
        Self::Run(Error::of(code, message))
    }

    /// For a problem with the command line rather than with the project.
    pub(crate) fn about_arguments(
        code: Code,
        Diagnostic { message, help, .. }: Diagnostic,
    ) -> Self {
        Self::of(
            code,
            Vec::from_iter([message].into_iter().chain(help)).join("; "),
        )
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        matches!(self, Self::Run(error) if error.code() == Code::Interrupted)
    }

    /// For `map_err`: names the file that an I/O error is about.
    pub(crate) fn on(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| {
            Self::of(
                Code::File,
                format!("cannot {action} {}: {error}", path.display()),
            )
        }
    }

    /// Shows the failure on stderr and, under `--json`, on stdout too.
    pub(crate) fn report(&self, output: &Output) -> Exit {
        let error = self.show(output);
        if output.is_json() {
            output.json(json!({"error": error}));
        }
        Exit::Failed
    }

    /// Shows it on stderr, and returns it as JSON.
    pub(crate) fn show(&self, output: &Output) -> Value {
        output.clear_bars();
        let (code, message, located) = match self {
            Self::Usage(error) => {
                output.usage(&error.render());
                let text = error.to_string();
                let message = match error.kind() {
                    ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => "a command is required",
                    _ => text
                        .split("\n\n")
                        .next()
                        .unwrap_or_default()
                        .trim_start_matches("error: "),
                };
                (Code::Usage, message.to_owned(), &[][..])
            }
            Self::Run(error) if error.located().is_empty() => {
                let message = output.with_flags(&error.to_string());
                output.say(Text::labelled(text::BAD, "error", &message));
                (error.code(), message, &[][..])
            }
            Self::Run(error) => {
                let located = error.located();
                located
                    .iter()
                    .for_each(|located| output.diagnostic(&located.diagnostic));
                let message = format!("the project has {}", count(located.len(), "error"));
                if located.len() > 1 {
                    output.say(Text::labelled(text::BAD, "error", &message));
                }
                (error.code(), message, located)
            }
        };
        self::json(code, &message, located)
    }
}

/// An error as `--json` prints it.
pub(crate) fn json(code: Code, message: &str, diagnostics: &[Located]) -> Value {
    let kind = match code {
        _ if !diagnostics.is_empty() => "project",
        Code::Usage => "usage",
        Code::Interrupted => "interrupted",
        _ => "failed",
    };
    json!({"kind": kind, "code": code, "message": message, "diagnostics": diagnostics})
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Run(error)
    }
}

impl From<Diagnostics> for Failure {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::Run(diagnostics.into())
    }
}

impl From<Diagnostic> for Failure {
    fn from(problem: Diagnostic) -> Self {
        Self::about_arguments(Code::Usage, problem)
    }
}

impl From<lodestate_sandbox::Error> for Failure {
    fn from(error: lodestate_sandbox::Error) -> Self {
        Self::Run(error.into())
    }
}
