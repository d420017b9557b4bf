//! Why a unit gave no result.

use std::fmt::Display;

/// The result of a unit or a builder.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A unit's complaint about its arguments, or its way of waiting for an answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    path: Vec<String>,
}

impl Error {
    /// An error whose message says what is wrong and what to do next.
    pub fn new(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            path: Vec::new(),
        }
    }

    /// Places the error under a dotted argument path, such as `container.ports.0`, so
    /// that it is shown at that line of the project file. Outer callers prepend their own
    /// part. A path that starts with `inputs` points at an input.
    #[must_use]
    pub fn at(mut self, path: &str) -> Self {
        self.path.splice(..0, path.split('.').map(str::to_owned));
        self
    }

    /// The argument that the error is about; empty for the instance as a whole.
    pub fn path(&self) -> &[String] {
        &self.path
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error)
    }
}
