//! What an instance shows to people once it is applied.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Key;

/// The part of an instance that `apply`, `status` and `terminal` present. Stored in state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Surface {
    /// Where it can be reached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// Text to print after it has changed, such as a chart's notes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
    /// The workloads that `terminal` and `logs` reach.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terminals: Vec<Terminal>,
    /// What runs out unless it is applied again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expiries: Vec<Expiry>,
}

/// A workload whose pods can be entered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Terminal {
    /// The workload.
    pub workload: Key,
    /// The shell to try before `sh`.
    pub shell: Option<String>,
}

impl Terminal {
    /// A way into the pods of `workload`.
    pub fn new(workload: Key, shell: Option<String>) -> Self {
        Self { workload, shell }
    }
}

/// Something that is valid until a known time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Expiry {
    /// What it is, such as `certificate for shop.example.com`.
    pub what: String,
    /// When it runs out.
    pub at: Timestamp,
}

impl Expiry {
    /// Says that `what` runs out at this time.
    pub fn new(what: &str, at: Timestamp) -> Self {
        Self {
            what: what.to_owned(),
            at,
        }
    }
}
