//! Why a run, or a step of it, failed.

use std::fmt::Display;

use lodestate_model::project::Diagnostics;

/// The result of anything that the engine does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text says what failed, on which object, and what to do next.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The project is wrong, or cannot be applied as it stands. Nothing was written.
    #[doc(hidden)]
    #[error(transparent)]
    Project(#[from] Diagnostics),
    /// The user stopped the run.
    #[doc(hidden)]
    #[error("interrupted")]
    Interrupted,
    /// Anything else.
    #[doc(hidden)]
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A failure with this message.
    pub fn new(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// Says what the failure is about.
    #[must_use]
    pub fn about(self, subject: impl Display) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(format!("{subject}: {message}")),
            other => other,
        }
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
        Self::new(error)
    }
}
