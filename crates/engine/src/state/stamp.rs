//! Which state was read, and when.

use serde::{Deserialize, Serialize};

use crate::{
    code::Code,
    error::{Error, Result},
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stamp {
    /// The id of its cluster.
    pub(crate) cluster: String,
    pub(crate) namespace: String,
    pub(crate) lineage: Option<String>,
    pub(crate) serial: u64,
}

impl Stamp {
    /// Fails unless the state that is `found` now is the same, and has not been saved since.
    pub(crate) fn require(&self, found: &Self) -> Result<()> {
        let difference = if self.cluster != found.cluster {
            format!(
                "it is for the cluster {}, and this is {}",
                self.cluster, found.cluster
            )
        } else if self.namespace != found.namespace {
            format!(
                "it is for the state in the namespace {}, and not in {}",
                self.namespace, found.namespace
            )
        } else if self != found {
            "another run has changed the project's state since".to_owned()
        } else {
            return Ok(());
        };
        Err(stale(difference))
    }
}

/// The error for a plan that was made earlier and no longer holds.
pub(crate) fn stale(difference: impl std::fmt::Display) -> Error {
    let message = format!("the plan is stale, so nothing was changed: {difference}. Plan again");
    Error::of(Code::PlanChanged, message)
}
