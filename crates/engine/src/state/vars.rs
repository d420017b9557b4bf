//! The `--var` values of earlier applies.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// By name.
pub(crate) type Vars = BTreeMap<String, RecordedVar>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedVar {
    /// The text after `NAME=`.
    pub(crate) value: String,
    /// A digest of the value that the project's files had then; none if they had none.
    pub(crate) own: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RecordedVars {
    /// Those in the inventory, which commands with no right to Secrets can read.
    pub(crate) open: Vars,
    /// Those that may be credentials.
    pub(crate) private: Vars,
}

impl RecordedVars {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &RecordedVar)> {
        self.open.iter().chain(&self.private)
    }
}
