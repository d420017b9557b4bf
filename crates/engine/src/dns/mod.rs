//! DNS providers. Their objects are record sets: all the records of one type under one name.

mod cloudflare;
mod rfc2136;

use std::{sync::Arc, time::Duration};

use lodestate_model::Target;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Provider, Result, Stored};

/// How often a request is sent before a passing failure counts as a lasting one.
const ATTEMPTS: u32 = 5;

/// The built-in providers, by the names that targets use.
pub(crate) fn providers() -> Vec<(String, Arc<dyn Provider>)> {
    vec![
        ("rfc2136".to_owned(), Arc::new(rfc2136::Rfc2136)),
        ("cloudflare".to_owned(), Arc::new(cloudflare::Cloudflare::default())),
    ]
}

/// The `spec` of a record set.
#[derive(Debug, Default, Serialize, Deserialize)]
struct RecordSet {
    /// Addresses or one host name, in canonical text and sorted as text.
    values: Vec<String>,
    ttl: u32,
    /// Absent where the provider has no proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    proxied: Option<bool>,
}

impl RecordSet {
    /// The records of `stored`; none if it is absent.
    fn of(stored: Option<&Stored>) -> Result<Self> {
        Ok(stored.map(|stored| Self::deserialize(&stored.spec)).transpose()?.unwrap_or_default())
    }

    fn owned_by(mut self, mut owners: Vec<String>) -> Result<Stored> {
        self.values.sort();
        owners.sort();
        owners.dedup();
        Ok(Stored { spec: serde_json::to_value(self)?, owners })
    }
}

/// Whether two states of a record set are the same, whatever the order of their owners.
fn same(one: Option<&Stored>, other: Option<&Stored>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => {
            one.spec == other.spec
                && one.owners.len() == other.owners.len()
                && one.owners.iter().all(|owner| other.owners.contains(owner))
        }
        (one, other) => one.is_none() && other.is_none(),
    }
}

fn settings<T: DeserializeOwned>(target: &Target) -> Result<T> {
    // The parser's own message may quote the credentials.
    serde_json::from_str(target.credentials.expose())
        .map_err(|_| Error::new(format!("the settings of DNS provider `{}` are malformed", target.name)))
}

fn backoff(attempt: u32) -> Duration {
    Duration::from_millis((200 << attempt) + fastrand::u64(..100))
}
