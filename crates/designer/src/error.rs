//! Why a request, or the designer itself, failed.

use std::fmt::Display;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use lodestate_model::{project::Diagnostic, yaml::EditError};
use serde_json::json;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text says what failed and what to do next.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    status: StatusCode,
    message: String,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self {
            status: StatusCode::UNPROCESSABLE_ENTITY,
            message: message.to_string(),
        }
    }

    /// The request was made for a state of things that has since changed.
    pub(crate) fn stale(message: impl Display) -> Self {
        Self {
            status: StatusCode::CONFLICT,
            ..Self::new(message)
        }
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self {
            status: StatusCode::FORBIDDEN,
            ..Self::new(message)
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.message}))).into_response()
    }
}

impl From<lodestate_engine::Error> for Error {
    fn from(error: lodestate_engine::Error) -> Self {
        match error.located() {
            [] => Self::new(error),
            located => {
                Self::from(&Vec::from_iter(located.iter().map(|it| it.diagnostic.clone()))[..])
            }
        }
    }
}

impl From<EditError> for Error {
    fn from(error: EditError) -> Self {
        match error {
            EditError::Shared(_) => Self::new(format!("{error}: edit it in the YAML view")),
            _ => Self::new(error),
        }
    }
}

/// Leaves out the source lines, which may hold a secret.
impl From<&[Diagnostic]> for Error {
    fn from(diagnostics: &[Diagnostic]) -> Self {
        Self::new(
            diagnostics
                .iter()
                .map(Diagnostic::to_string)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}
