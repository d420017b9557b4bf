//! Why a run, or a step of it, failed.

use std::fmt::{self, Display};

use lodestate_model::{
    Masker,
    project::{Diagnostic, Diagnostics},
};

use crate::{code::Code, hint::Hint};

/// The result of anything that the engine does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text says what failed, on which object, and what to do next.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq)]
struct Details {
    code: Code,
    message: String,
    hint: Option<Hint>,
    located: Vec<Located>,
}

/// A failure at a line of the project.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Located {
    /// What sort of failure it is.
    pub code: Code,
    /// What is wrong, and where.
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
    #[serde(skip)]
    hint: Option<Hint>,
}

impl Error {
    /// A failure with this message.
    pub fn new(message: impl Display) -> Self {
        Self::of(Code::Failed, message)
    }

    /// Says what the failure is about.
    #[must_use]
    pub fn about(mut self, subject: impl Display) -> Self {
        if self.0.code != Code::Interrupted {
            self.0.message = format!("{subject}: {}", self.0.message);
        }
        self
    }

    /// A failure of a known sort.
    #[doc(hidden)]
    pub fn of(code: Code, message: impl Display) -> Self {
        Self(Box::new(Details {
            code,
            message: message.to_string(),
            hint: None,
            located: Vec::new(),
        }))
    }

    /// The user stopped the run.
    #[doc(hidden)]
    pub fn interrupted() -> Self {
        Self::of(Code::Interrupted, "interrupted")
    }

    /// What sort of failure it is.
    #[doc(hidden)]
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// What is wrong at which lines, if it is the project that cannot be applied as it stands.
    #[doc(hidden)]
    pub fn located(&self) -> &[Located] {
        &self.0.located
    }

    /// Gives a code to a failure that has no more specific one.
    pub(crate) fn or_code(mut self, code: Code) -> Self {
        if self.0.code == Code::Failed {
            self.0.code = code;
        }
        self
    }

    /// Names the way on. The front end puts it into words.
    pub(crate) fn hint(mut self, hint: Hint) -> Self {
        self.0.hint = Some(hint);
        self
    }

    /// Adds a sentence that reads the same in every front end.
    pub(crate) fn advise(mut self, advice: impl Display) -> Self {
        self.0.message = format!("{}. {advice}", self.0.message);
        self
    }

    /// Adds a line below a message that may end in a container's log.
    pub(crate) fn add_line(mut self, line: impl Display) -> Self {
        self.0.message = format!("{}\n{line}", self.0.message);
        self
    }

    /// Points the failure at the line that `locate` finds for its message, unless it has
    /// lines already.
    pub(crate) fn locate(self, locate: impl FnOnce(String) -> Diagnostic) -> Self {
        if !self.0.located.is_empty() {
            return self;
        }
        let Details {
            code,
            message,
            hint,
            ..
        } = *self.0;
        let code = if code == Code::Failed {
            Code::InvalidProject
        } else {
            code
        };
        Self::at_lines(vec![Located {
            code,
            diagnostic: locate(message),
            hint,
        }])
    }

    /// Fails with all the lines of these located `errors`, each once, unless there are none.
    pub(crate) fn join(errors: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut all: Vec<Located> = Vec::new();
        for located in errors.into_iter().flat_map(|error| error.0.located) {
            if !all.contains(&located) {
                all.push(located);
            }
        }
        if all.is_empty() {
            Ok(())
        } else {
            Err(Self::at_lines(all))
        }
    }

    pub(crate) fn masked(mut self, masker: &Masker) -> Self {
        self.0.message = masker.text(&self.0.message);
        self
    }

    /// Passes each text through `word`, along with the hint that belongs to it.
    pub(crate) fn reword(mut self, word: impl Fn(&str, Option<Hint>) -> String) -> Self {
        self.0.message = word(&self.0.message, self.0.hint.take());
        for Located {
            diagnostic, hint, ..
        } in &mut self.0.located
        {
            diagnostic.message = word(&diagnostic.message, hint.take());
            diagnostic.help = diagnostic.help.as_deref().map(|help| word(help, None));
        }
        self
    }

    fn at_lines(located: Vec<Located>) -> Self {
        let first = located.first().map(|located| located.code);
        let common = first.filter(|code| located.iter().all(|other| other.code == *code));
        let code = common.unwrap_or(Code::InvalidProject);
        Self(Box::new(Details {
            code,
            message: String::new(),
            hint: None,
            located,
        }))
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.located.is_empty() {
            return formatter.write_str(&self.0.message);
        }
        Diagnostics(
            self.0
                .located
                .iter()
                .map(|it| it.diagnostic.clone())
                .collect(),
        )
        .fmt(formatter)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<Diagnostics> for Error {
    fn from(Diagnostics(all): Diagnostics) -> Self {
        let locate = |diagnostic| Located {
            code: Code::InvalidProject,
            diagnostic,
            hint: None,
        };
        Self::at_lines(all.into_iter().map(locate).collect())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error)
    }
}

#[doc(hidden)]
impl From<lodestate_sandbox::Error> for Error {
    fn from(error: lodestate_sandbox::Error) -> Self {
        match error {
            lodestate_sandbox::Error::Cache(cause) => cause.into(),
            _ => Self::of(Code::Sandbox, error),
        }
    }
}

#[doc(hidden)]
impl From<lodestate_download::Error> for Error {
    fn from(error: lodestate_download::Error) -> Self {
        use lodestate_download::Error as Cause;
        let code = match error {
            Cause::Digest { .. } => Code::PinMismatch,
            Cause::File { .. } | Cause::NoCache => Code::File,
            _ => Code::Download,
        };
        Self::of(code, error)
    }
}
