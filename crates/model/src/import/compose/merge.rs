//! Laying one file or service over another, as Compose does.

use serde_json::Value;

use super::fields::take;

/// The lists that replace an earlier one. All others add to it.
const REPLACED: [&str; 3] = ["command", "entrypoint", "test"];
/// The maps whose entries replace an earlier one as a whole, even with no value.
const BY_ENTRY: [&str; 2] = ["environment", "volumes"];

/// `key` is the one that both stand under.
pub(super) fn merge(base: &mut Value, over: Value, key: &str) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) if BY_ENTRY.contains(&key) => base.extend(over),
        (Value::Object(base), Value::Object(over)) => {
            for (name, field) in over {
                // A service may have any name.
                let inner = if key == "services" { "" } else { &name };
                merge(base.entry(&name).or_insert(Value::Null), field, inner);
            }
        }
        (Value::Array(base), Value::Array(over)) if !REPLACED.contains(&key) => {
            base.retain(|it| !over.contains(it));
            base.extend(over);
        }
        (_, Value::Null) if !REPLACED.contains(&key) => {}
        (base, over) => *base = over,
    }
}

/// Removes what a later file has tagged `!reset` or `!override`.
pub(super) fn remove(value: &mut Value, path: &[String]) {
    match path {
        [] => {}
        [key] => drop(take(value, key)),
        [key, rest @ ..] => value
            .get_mut(key)
            .into_iter()
            .for_each(|it| remove(it, rest)),
    }
}
