//! What the providers' connections have in common.

use lodestate_model::Target;
use serde::de::DeserializeOwned;

use crate::{
    error::{Error, Result},
    retry::Backoff,
};

/// How often a request is sent again after a retryable failure.
const RETRIES: usize = 4;

/// A provider's settings, which a target holds as its credentials.
pub(super) fn settings<T: DeserializeOwned>(target: &Target) -> Result<T> {
    // The parser's own message may quote the credentials.
    serde_json::from_str(target.credentials.expose()).map_err(|_| {
        Error::new(format!(
            "the settings of DNS provider `{}` are malformed",
            target.name
        ))
    })
}

pub(super) fn backoff() -> Backoff {
    Backoff::times(RETRIES)
}
