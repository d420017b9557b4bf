//! What speaks against a deletion.

use lodestate_model::Key;
use serde_json::Value;

use crate::object::has_keep_policy;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reason {
    pub(crate) text: String,
    /// Whether it holds even where deleting data is permitted.
    pub(crate) firm: bool,
    /// The objects that would be lost.
    pub(crate) at_stake: Vec<Key>,
    /// Whether it serves others, for which it needs the rest of its instance too.
    pub(crate) is_traffic: bool,
}

impl Reason {
    pub(super) fn firm(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            firm: true,
            at_stake: Vec::new(),
            is_traffic: false,
        }
    }

    pub(super) fn data(text: impl Into<String>, at_stake: Vec<Key>) -> Self {
        Self {
            text: text.into(),
            firm: false,
            at_stake,
            is_traffic: false,
        }
    }

    /// For an `object` that would go along with another, if it has the resource policy
    /// against that.
    pub(super) fn keep_policy(key: &Key, object: &Value) -> Option<Self> {
        has_keep_policy(object).then(|| {
            Self::firm(format!(
                "{key} has the resource policy `keep`, and would go with it"
            ))
        })
    }
}
