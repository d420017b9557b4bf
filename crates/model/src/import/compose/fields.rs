//! Taking fields out of the model, in which every scalar is text.

use jiff::SignedDuration;
use serde_json::Value;

use crate::{json::entries, yaml::Scalar};

/// Removes a field, which is then no longer reported as left over.
pub(super) fn take(map: &mut Value, key: &str) -> Value {
    map.as_object_mut()
        .and_then(|it| it.shift_remove(key))
        .unwrap_or_default()
}

/// The same for a dotted path.
pub(super) fn take_at(map: &mut Value, path: &str) -> Value {
    match path.split_once('.') {
        Some((key, rest)) => map
            .get_mut(key)
            .map(|it| take_at(it, rest))
            .unwrap_or_default(),
        None => take(map, path),
    }
}

/// Sets the field at a dotted path, unless there is no `value`.
pub(super) fn set(map: &mut Value, path: &str, value: Option<impl Into<Value>>) {
    let value = value
        .map(Into::into)
        .filter(|it| it.as_array().is_none_or(|it| !it.is_empty()));
    if let Some(value) = value {
        *path.split('.').fold(map, |map, key| &mut map[key]) = value;
    }
}

/// Adds an item to the list at `key`.
pub(super) fn push(map: &mut Value, key: &str, item: Value) {
    match &mut map[key] {
        Value::Array(items) => items.push(item),
        other => *other = vec![item].into(),
    }
}

/// The items of a list, or else the one value.
pub(super) fn listed(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

pub(super) fn flag(text: &str) -> Option<bool> {
    Scalar::plain(text).boolean()
}

/// A duration such as `1m30s`, rounded up.
pub(super) fn seconds(text: &str) -> Option<i64> {
    let duration: SignedDuration = text.parse().ok()?;
    Some(duration.as_secs() + i64::from(duration.subsec_nanos() > 0))
}

/// A size such as `512m` or `1.5GB` as a quantity. Docker's units are all binary.
pub(super) fn quantity(text: &str) -> Option<String> {
    let number = text.trim_end_matches(|it: char| it.is_alphabetic() || it == ' ');
    number.parse::<f64>().ok().filter(|it| *it > 0.0)?;
    let unit = text[number.len()..].trim().to_uppercase();
    match unit.trim_end_matches('B').trim_end_matches('I') {
        "" => Some(number.to_owned()),
        unit @ ("K" | "M" | "G" | "T") => Some(format!("{number}{unit}i")),
        _ => None,
    }
}

/// The dotted paths of what is left in `value`, extensions aside.
pub(super) fn left_over(value: &Value, nested: &[&str], prefix: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for (key, field) in entries(value).filter(|(key, it)| !key.starts_with("x-") && !it.is_null()) {
        match field.is_object() && nested.contains(&key.as_str()) {
            true => paths.extend(left_over(field, nested, &format!("{prefix}{key}."))),
            false => paths.push(format!("{prefix}{key}")),
        }
    }
    paths
}
