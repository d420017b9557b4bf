//! Small facts about any object.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::json::text;
use serde_json::Value;

/// What a client-side `kubectl apply` leaves on an object.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(crate) fn uid(object: &Value) -> Option<String> {
    object["metadata"]["uid"].as_str().map(str::to_owned)
}

/// A value of a Secret's `data` as text.
pub(crate) fn decode(data: &Value) -> String {
    String::from_utf8_lossy(&STANDARD.decode(text(data)).unwrap_or_default()).into_owned()
}

/// What the manifest of a Secret gives `key`, as the server would read it.
pub(crate) fn secret_value(secret: &Value, key: &str) -> Option<Vec<u8>> {
    if let Some(text) = secret["stringData"][key].as_str() {
        return Some(text.into());
    }
    let encoded = secret["data"][key].as_str()?.replace(['\n', '\r'], "");
    STANDARD.decode(encoded).ok()
}

/// Whether it has Helm's annotation against deletion.
pub(crate) fn has_keep_policy(object: &Value) -> bool {
    let policy = &object["metadata"]["annotations"]["helm.sh/resource-policy"];
    text(policy).trim().eq_ignore_ascii_case("keep")
}
