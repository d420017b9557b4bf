//! Field-level differences, as people want to read them.

use std::collections::{BTreeSet, HashSet};

use lodestate_model::{Key, MASK, listeners};
use serde_json::{Map, Value};

use crate::{
    exposure, kinds,
    kube::fields::{self, MANAGER},
    object::LAST_APPLIED,
    owner,
    report::FieldChange,
};

/// The fields by which list items are told apart, tried in this order.
const ITEM_KEYS: &[&[&str]] = &[
    &["name"],
    &["mountPath"],
    &["port", "protocol"],
    &["containerPort", "protocol"],
];

/// An object without its status and without the bookkeeping of the server and of Lodestate.
pub(crate) fn essence(object: &Value) -> Value {
    let keep = |name: &str, fields: &Value, noise: &[&str]| {
        let is_noise = |field: &str| {
            noise.contains(&field)
                || field.starts_with(exposure::ANNOTATION)
                || listeners::is_mark(field)
        };
        let kept = fields
            .as_object()?
            .iter()
            .filter(|(field, _)| !is_noise(field));
        let kept: Map<_, _> = kept
            .map(|(field, value)| (field.clone(), value.clone()))
            .collect();
        (!kept.is_empty()).then(|| (name.to_owned(), Value::Object(kept)))
    };
    let metadata = &object["metadata"];
    let noise = [
        owner::ANNOTATION,
        owner::PROTECTED,
        LAST_APPLIED,
        "deployment.kubernetes.io/revision",
        "deprecated.daemonset.template.generation",
    ];
    let mut shown: Map<_, _> = keep("labels", &metadata["labels"], &[owner::LABEL])
        .into_iter()
        .chain(keep("annotations", &metadata["annotations"], &noise))
        .collect();
    shown.extend(
        ["finalizers", "ownerReferences"]
            .iter()
            .filter_map(|field| Some(((*field).to_owned(), metadata.get(field)?.clone()))),
    );
    let body = object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, _)| {
            !matches!(
                field.as_str(),
                "apiVersion" | "kind" | "metadata" | "status"
            )
        });
    let metadata = (!shown.is_empty()).then(|| ("metadata".to_owned(), Value::Object(shown)));
    metadata
        .into_iter()
        .chain(body.map(|(field, value)| (field.clone(), value.clone())))
        .collect::<Map<_, _>>()
        .into()
}

/// The fields of a new object.
pub(crate) fn created(object: &Value) -> Vec<FieldChange> {
    let Value::Object(fields) = essence(object) else {
        return Vec::new();
    };
    fields
        .into_iter()
        .map(|(path, value)| FieldChange {
            path,
            before: None,
            after: Some(value),
        })
        .collect()
}

pub(crate) fn between(before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare(
        "",
        Some(&essence(before)),
        Some(&essence(after)),
        &mut changes,
    );
    changes
}

/// The best guess where the server cannot be asked: `live` with the fields of `wanted`
/// laid over it.
pub(crate) fn overlaid(live: &Value, wanted: &Value) -> Value {
    match (live, wanted) {
        (Value::Object(fields), Value::Object(new)) => {
            let mut fields = fields.clone();
            for (name, value) in new {
                fields.insert(name.clone(), overlaid(&live[name], value));
            }
            fields.into()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => old
            .iter()
            .zip(new)
            .map(|(old, new)| overlaid(old, new))
            .collect(),
        _ => wanted.clone(),
    }
}

/// Who has changed the fields that the apply takes back.
pub(super) fn editors(live: &Value, after: &Value) -> Option<String> {
    let others: BTreeSet<_> = fields::entries(live)
        .map(fields::manager)
        .filter(|manager| *manager != MANAGER)
        .collect();
    let loses = |manager: &&str| {
        !fields::owned(live, |name| name == *manager)
            .is_subset(&fields::owned(after, |name| name == *manager))
    };
    let editors: Vec<_> = others.into_iter().filter(loses).collect();
    (!editors.is_empty()).then(|| format!("edited by {}", editors.join(" and ")))
}

/// Hides a Secret's values, whoever made them, and leaves which keys change.
pub(crate) fn hide_secret_data(key: &Key, change: &mut FieldChange) {
    if kinds::of(key).is_secret && change.path.starts_with("data") {
        change
            .before
            .iter_mut()
            .chain(&mut change.after)
            .for_each(hide);
    }
}

/// Replaces a value, or each value of a map, by the mask.
pub(crate) fn hide(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(hide),
        other => *other = MASK.into(),
    }
}

fn compare(
    path: &str,
    before: Option<&Value>,
    after: Option<&Value>,
    changes: &mut Vec<FieldChange>,
) {
    let empty = Map::new();
    // These maps come and go with their first and last key, and people think of the keys.
    let by_key = ["metadata", "labels", "annotations", "data"]
        .iter()
        .any(|name| path.rsplit('.').next() == Some(name));
    let fields = |side: Option<&'_ Value>| side.map_or(by_key, Value::is_object);
    if before == after {
        return;
    }
    if fields(before) && fields(after) {
        let old = before.and_then(Value::as_object).unwrap_or(&empty);
        let new = after.and_then(Value::as_object).unwrap_or(&empty);
        for name in new
            .keys()
            .chain(old.keys().filter(|name| !new.contains_key(*name)))
        {
            compare(&child(path, name), old.get(name), new.get(name), changes);
        }
        return;
    }
    let count = changes.len();
    if let (Some(Value::Array(old)), Some(Value::Array(new))) = (before, after) {
        compare_lists(path, old, new, changes);
    }
    if changes.len() == count {
        changes.push(FieldChange {
            path: path.to_owned(),
            before: before.cloned(),
            after: after.cloned(),
        });
    }
}

/// Adds nothing if the lists are best shown whole, as when only their order differs.
fn compare_lists(path: &str, old: &[Value], new: &[Value], changes: &mut Vec<FieldChange>) {
    let labels = |items: &[Value], keys: &[&str]| {
        let part = |value: &Value| {
            value
                .as_str()
                .map(str::to_owned)
                .or_else(|| value.as_i64().map(|number| number.to_string()))
        };
        let label = |item: &Value| {
            Some(
                keys.iter()
                    .map(|key| part(&item[key]))
                    .collect::<Option<Vec<_>>>()?
                    .join("/"),
            )
        };
        items
            .iter()
            .map(label)
            .collect::<Option<Vec<_>>>()
            .filter(|all| all.iter().collect::<HashSet<_>>().len() == all.len())
    };
    if let Some((old_labels, new_labels)) = ITEM_KEYS
        .iter()
        .find_map(|keys| labels(old, keys).zip(labels(new, keys)))
    {
        for label in new_labels.iter().chain(
            old_labels
                .iter()
                .filter(|label| !new_labels.contains(label)),
        ) {
            let position = |labels: &[String]| labels.iter().position(|other| other == label);
            let before = position(&old_labels).map(|at| &old[at]);
            let after = position(&new_labels).map(|at| &new[at]);
            compare(&format!("{path}[{label}]"), before, after, changes);
        }
    } else if old.len() == new.len() && old.iter().chain(new).all(Value::is_object) {
        for (index, (before, after)) in old.iter().zip(new).enumerate() {
            compare(
                &format!("{path}[{index}]"),
                Some(before),
                Some(after),
                changes,
            );
        }
    }
}

fn child(path: &str, name: &str) -> String {
    match path {
        _ if !name
            .chars()
            .all(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_')) =>
        {
            format!("{path}[{}]", Value::from(name))
        }
        "" => name.to_owned(),
        _ => format!("{path}.{name}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn list_items_are_named_and_bookkeeping_is_left_out() {
        let before = json!({"metadata": {"resourceVersion": "1"}, "spec": {"containers": [{"name": "a", "image": "1"}], "args": ["x"]}});
        let after = json!({
            "metadata": {"resourceVersion": "2", "labels": {"a.b/c": "d", owner::LABEL: "p"}},
            "spec": {"containers": [{"name": "new"}, {"name": "a", "image": "2"}], "args": ["x", "y"]},
        });
        let paths: Vec<_> = between(&before, &after)
            .into_iter()
            .map(|change| change.path)
            .collect();
        assert_eq!(
            paths,
            [
                r#"metadata.labels["a.b/c"]"#,
                "spec.containers[new]",
                "spec.containers[a].image",
                "spec.args"
            ]
        );
    }
}
