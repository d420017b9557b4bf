//! What the server would do to a write, for a plan that may not ask it.
//!
//! It would respell quantities, leave out empty values, and fill in defaults. Where the live
//! object shows that it has done so, none of that is a change.

use lodestate_model::{Key, json::text, quantity};
use serde_json::Value;

use crate::{kinds, kube::schema};

/// The defaults in those lists and maps of the built-in kinds that a write replaces as a whole,
/// each as a field and its value in JSON.
const DEFAULTS: &[(&str, &str)] = &[
    ("apiGroup", r#""rbac.authorization.k8s.io""#),
    ("apiVersion", r#""v1""#),
    ("defaultMode", "420"),
    ("divisor", r#""0""#),
    ("kind", r#""PersistentVolumeClaim""#),
    ("protocol", r#""TCP""#),
    ("scope", r#""*""#),
    ("status", r#"{"phase":"Pending"}"#),
    ("volumeMode", r#""Filesystem""#),
];
/// The maps whose values are quantities.
const QUANTITIES: &[&str] = &["capacity", "hard", "limits", "requests"];
/// The maps in which an empty value is content.
const FREE_FORM: &[&str] = &["annotations", "data", "labels", "matchLabels"];

/// `merged` without the differences from `live` that the server would even out. `schemas` are the
/// server's for its API version. A custom resource is stored as it is sent, with its schema's defaults.
pub(super) fn settled(live: &Value, mut merged: Value, schemas: Option<&Value>) -> Value {
    match schemas.and_then(|it| schema::of_custom(it, &merged)) {
        Some(own) => schema::fill_defaults(&mut merged, own),
        None => settle("", live, &mut merged),
    }
    merged
}

/// `field` is the one that has `merged`.
fn settle(field: &str, live: &Value, merged: &mut Value) {
    match (live, merged) {
        (Value::Object(old), Value::Object(new)) => {
            for (name, value) in new.iter_mut() {
                match old.get(name) {
                    Some(was) if is_same_quantity(field, name, was, value) => value.clone_from(was),
                    Some(was) => settle(name, was, value),
                    None => {}
                }
            }
            if FREE_FORM.contains(&field) {
                return;
            }
            new.retain(|name, value| old.contains_key(name) || !is_empty(name, value));
            for (name, was) in old {
                if !new.contains_key(name)
                    && (was.is_null() || DEFAULTS.contains(&(name, &was.to_string())))
                {
                    new.insert(name.clone(), was.clone());
                }
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            for (index, item) in new.iter_mut().enumerate() {
                let named = old
                    .iter()
                    .find(|it| it["name"].is_string() && it["name"] == item["name"]);
                named
                    .or(old.get(index))
                    .into_iter()
                    .for_each(|was| settle(field, was, item));
            }
        }
        _ => {}
    }
}

fn is_same_quantity(map: &str, name: &str, one: &Value, other: &Value) -> bool {
    let amount = |value: &Value| value.as_f64().or_else(|| quantity::parse(text(value)));
    (QUANTITIES.contains(&map) || name == "sizeLimit")
        && amount(one).is_some()
        && amount(one) == amount(other)
}

/// Whether the server leaves out a field with this value. Most flags and numbers are stored
/// even when they are false or zero.
fn is_empty(name: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() && name != "storageClassName",
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => {
            fields.is_empty() && (FREE_FORM.contains(&name) || name == "nodeSelector")
        }
        Value::Bool(flag) => {
            !flag
                && matches!(
                    name,
                    "hostIPC" | "hostNetwork" | "hostPID" | "readOnly" | "stdin" | "tty"
                )
        }
        Value::Number(_) => {
            *value == 0 && matches!(name, "initialDelaySeconds" | "minReadySeconds")
        }
    }
}

/// Whether the server is known to refuse a change to the field at `path` of `live`.
pub(super) fn is_immutable(key: &Key, live: &Value, path: &str) -> bool {
    let kind = kinds::of(key);
    let is_under = |fields: &[&str]| fields.iter().any(|it| path.starts_with(it));
    is_under(kind.immutable_fields)
        || (!kind.mutable_fields.is_empty()
            && path.starts_with("spec.")
            && !is_under(kind.mutable_fields))
        || (live["immutable"] == true && !path.starts_with("metadata"))
}
