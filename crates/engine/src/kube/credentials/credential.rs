//! One proof of identity.

use http::HeaderValue;
use jiff::Timestamp;

#[derive(Clone)]
pub(in crate::kube) struct Credential {
    pub(in crate::kube) authorization: Option<HeaderValue>,
    /// A client certificate's chain and key, as PEM.
    pub(in crate::kube) identity: Option<Vec<u8>>,
    pub(super) expires: Option<Timestamp>,
}

impl Credential {
    pub(super) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= Timestamp::now())
    }

    pub(in crate::kube) fn proves_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.identity == other.identity
    }
}

/// The value of an `Authorization` header.
pub(super) fn authorization(scheme: &str, token: &str) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::try_from(format!("{scheme} {}", token.trim()))
        .map_err(|_| "its token has a character that HTTP does not allow".to_owned())?;
    value.set_sensitive(true);
    Ok(value)
}
