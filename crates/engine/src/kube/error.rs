//! What a cluster answered when it did not do as asked.

use serde::Deserialize;
use serde_json::Value;

use crate::{code::Code, error::Error};

/// Why the write fence refuses a request.
pub(super) const LOCK_LOST: &str =
    "this run does not hold the project's lock, so it stopped writing: run it again";

const NOT_ASKED: &str = "a read-only plan makes no dry run";

pub(super) type Result<T, E = ApiError> = std::result::Result<T, E>;

/// The server reports these faults of a manifest as internal errors of its own.
const MANIFEST_FAULTS: &[&str] = &[
    "failed to create typed",
    "field not declared",
    "unable to convert unstructured object",
    "request is too large",
    "message larger than max",
];

/// A refusal from the API server, or the lack of an answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    /// The HTTP status; 0 when there was no answer.
    pub(crate) code: u16,
    pub(crate) message: String,
    /// For an invalid object, each field with what is wrong with it.
    pub(crate) causes: Vec<(String, String)>,
    /// Whether the same request may succeed later.
    pub(crate) retryable: bool,
}

impl ApiError {
    /// The error in a response with this status and body.
    pub(super) fn from_response(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let message = match status["message"].as_str() {
            Some(message) if code == 401 => {
                format!("the cluster refused the credentials ({message})")
            }
            Some(message) => message.to_owned(),
            None => format!(
                "HTTP {code}: {}",
                String::from_utf8_lossy(&body[..body.len().min(200)]).trim()
            ),
        };
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        let causes = causes
            .map(|cause| (text(&cause["field"]), text(&cause["message"])))
            .collect();
        let manifest_is_at_fault = MANIFEST_FAULTS.iter().any(|sign| message.contains(sign));
        let retryable = code == 429 || (code >= 500 && code != 501 && !manifest_is_at_fault);
        // A proxy's own 404 page says nothing about the object.
        let is_proxy_page =
            code == 404 && status["kind"] != "Status" && !body.starts_with(b"404 page not found");
        Self {
            code: if is_proxy_page { 0 } else { code },
            message,
            causes,
            retryable,
        }
    }

    /// A request that got no answer.
    pub(super) fn from_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let chain = || std::iter::successors(Some(error), |error| error.source());
        if let Some(unsent) = chain().find_map(|error| error.downcast_ref::<Self>()) {
            return unsent.clone();
        }
        let root = chain().last().unwrap_or(error).to_string();
        let terminal = root.contains("certificate");
        Self {
            retryable: !terminal,
            ..Self::local(format!("no answer from the cluster: {root}"))
        }
    }

    /// A request that was never sent.
    pub(super) fn local(message: impl ToString) -> Self {
        Self {
            code: 0,
            message: message.to_string(),
            causes: Vec::new(),
            retryable: false,
        }
    }

    /// In place of the answer to a dry run, for a run that may make none.
    pub(crate) fn not_asked() -> Self {
        Self::local(NOT_ASKED)
    }

    /// The same, with the way on for someone who may only read.
    pub(crate) fn of_dry_run(mut self) -> Self {
        let verbs = [" cannot patch resource ", " cannot create resource "];
        if self.is_forbidden() && verbs.iter().any(|it| self.message.contains(it)) {
            self.message +=
                ". A dry run takes that right too; `lodestate plan --read-only` makes none";
        }
        self
    }

    pub(crate) fn was_not_asked(&self) -> bool {
        self.code == 0 && self.message == NOT_ASKED
    }

    /// Why there was no answer, for a trace. A failure of the network is given in full.
    /// Any other is cut at its first colon, since the rest may come from an exec plugin
    /// or an identity provider.
    pub(super) fn summary(&self) -> String {
        match self.message.split_once(':') {
            Some((start, _)) if !self.retryable => start.to_owned(),
            _ => self.message.clone(),
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// Whether a creation may have been refused only because there is an object of that name.
    pub(crate) fn may_be_over_namesake(&self) -> bool {
        self.is_conflict()
            || ["already allocated", "exceeded quota"]
                .iter()
                .any(|sign| self.message.contains(sign))
    }

    /// Whether an admission or conversion webhook could not be asked.
    pub(crate) fn is_webhook_down(&self) -> bool {
        [
            "failed calling webhook",
            "does not support dry run",
            "conversion webhook for",
        ]
        .iter()
        .any(|sign| self.message.contains(sign))
    }
}

/// Parses JSON that the cluster sent.
pub(super) fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(malformed)
}

pub(super) fn malformed(error: serde_json::Error) -> ApiError {
    ApiError::local(format!(
        "the cluster's answer is not what Kubernetes sends: {error}"
    ))
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let code = match error.code {
            401 => Code::Unauthorized,
            403 => Code::Forbidden,
            404 => Code::NotFound,
            409 => Code::Conflict,
            _ if error.retryable => Code::ClusterUnavailable,
            0 if error.message == LOCK_LOST => Code::LockLost,
            0 => Code::ClusterUnavailable,
            _ => Code::InvalidObject,
        };
        Self::of(code, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_internal_error_is_retried_unless_the_manifest_caused_it() {
        let converting =
            "failed to convert new object (shop/web; apps/v1, Kind=Deployment) to proper version";
        let unfit = "unable to convert unstructured object to apps/v1, Kind=Deployment";
        for (message, retryable) in [
            (
                format!("{converting}: {unfit}: quantities must match the regular expression"),
                false,
            ),
            (
                format!("{converting}: {unfit}: cannot convert float64 to int32"),
                false,
            ),
            ("etcdserver: request is too large".to_owned(), false),
            (
                format!("{converting}: conversion webhook for example.test/v1, Kind=Thing failed"),
                true,
            ),
            ("etcdserver: leader changed".to_owned(), true),
        ] {
            let status = serde_json::json!({"kind": "Status", "message": message}).to_string();
            assert_eq!(
                ApiError::from_response(500, status.as_bytes()).retryable,
                retryable,
                "{message}"
            );
        }
    }
}
