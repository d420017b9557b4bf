//! The objects of every DNS provider.

use serde::{Deserialize, Serialize};

use crate::{error::Result, provider::Stored};

/// The `spec` of a record set.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct RecordSet {
    /// Addresses or one host name, in canonical text and sorted as text.
    pub(super) values: Vec<String>,
    pub(super) ttl: u32,
    /// Absent where the provider has no proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) proxied: Option<bool>,
}

impl RecordSet {
    /// The records of `stored`; none if it is absent.
    pub(super) fn of(stored: Option<&Stored>) -> Result<Self> {
        Ok(stored
            .map(|stored| Self::deserialize(&stored.spec))
            .transpose()?
            .unwrap_or_default())
    }

    pub(super) fn owned_by(mut self, mut owners: Vec<String>) -> Result<Stored> {
        self.values.sort();
        owners.sort();
        owners.dedup();
        Ok(Stored {
            spec: serde_json::to_value(self)?,
            owners,
        })
    }
}

/// Whether two states of a record set are the same, whatever the order of their owners.
pub(super) fn same(one: Option<&Stored>, other: Option<&Stored>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => {
            one.spec == other.spec
                && one.owners.len() == other.owners.len()
                && one.owners.iter().all(|owner| other.owners.contains(owner))
        }
        (one, other) => one.is_none() && other.is_none(),
    }
}
