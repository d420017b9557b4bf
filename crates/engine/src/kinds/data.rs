//! A Secret that [stands for data](lodestate_model::data).

use lodestate_model::data::{ANNOTATION, DELETION, Deletion};
use serde_json::Value;

use crate::object::secret_value;

/// What `secret` stands for, and how that is deleted. None for any other object.
pub(crate) fn stood_for(secret: &Value) -> Option<(&str, Deletion)> {
    let what = secret["metadata"]["annotations"][ANNOTATION].as_str()?;
    let deletion = serde_json::from_slice(&secret_value(secret, DELETION)?).ok()?;
    Some((what, deletion))
}
