//! Readiness as an instance's `waitFor` has it.

use lodestate_model::{
    json::{items, text},
    project::WaitFor,
};
use serde_json::Value;

use super::conditions::{
    Readiness::{self, Ready, Waiting},
    condition, explain, is_behind, unobserved,
};

/// Ready once `live` meets all the `rules`, at its current generation.
pub(crate) fn judge(live: &Value, rules: &[WaitFor]) -> Readiness {
    if is_behind(live) {
        return unobserved();
    }
    rules
        .iter()
        .find_map(|rule| unmet(live, rule))
        .map_or(Ready, Waiting)
}

fn unmet(live: &Value, rule: &WaitFor) -> Option<String> {
    let wanted = rule.equals.as_deref();
    let Some(name) = &rule.condition else {
        return unequal(live, rule.path.as_deref()?, wanted?);
    };
    let wanted = wanted.unwrap_or("True");
    // As for kubectl, the case of a condition makes no difference.
    let types = Vec::from_iter(
        items(&live["status"]["conditions"])
            .iter()
            .map(|it| text(&it["type"])),
    );
    let Some(spelt) = types.iter().find(|it| it.eq_ignore_ascii_case(name)) else {
        return Some(match types.is_empty() {
            true => format!("it has no condition {name} yet"),
            false => format!("it has no condition {name} yet, only {}", types.join(", ")),
        });
    };
    match condition(&live["status"], spelt, live) {
        Some(found) if text(&found["status"]).eq_ignore_ascii_case(wanted) => None,
        Some(found) => Some(format!(
            "its condition {name} is not {wanted}: {}",
            explain(found)
        )),
        None => Some(format!(
            "its condition {name} is about an earlier generation"
        )),
    }
}

fn unequal(live: &Value, path: &str, wanted: &str) -> Option<String> {
    let found = live.pointer(path).unwrap_or(&Value::Null);
    let is_equal = match found {
        Value::String(text) => text == wanted,
        Value::Number(number) => wanted.parse().ok() == number.as_f64(),
        Value::Bool(flag) => wanted.eq_ignore_ascii_case(&flag.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => false,
    };
    let reason = match found {
        Value::Null => format!("it has no {path} yet"),
        _ if live["kind"] == "Secret" => format!("{path} has another value"),
        Value::Array(_) | Value::Object(_) => {
            format!("{path} is a list or a map, and not {wanted}")
        }
        other => format!("{path} is {other}, and not {wanted}"),
    };
    (!is_equal).then_some(reason)
}
