//! Native Kubernetes fields: accepting them beside conveniences, and merging them over
//! generated ones.

use std::{borrow::Cow, fmt, marker::PhantomData};

pub(crate) use lodestate_model::json::items;
use lodestate_model::{Error, Native, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Marks the properties of a schema that come from Kubernetes.
const NATIVE: &str = "x-native";

/// Merges `overlay` over `base` as server-side apply would: objects field by field, lists
/// by their keys (ports by number and protocol), and other lists as a whole. A null
/// removes a field.
pub fn merge(base: &mut Value, overlay: Value) {
    merge_field("", base, overlay);
}

fn merge_field(field: &str, base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (name, value) in overlay {
                if value.is_null() {
                    base.shift_remove(&name);
                } else if let Some(present) = base.get_mut(&name) {
                    merge_field(&name, present, value);
                } else {
                    base.insert(name, value);
                }
            }
        }
        (Value::Array(base), Value::Array(overlay)) if !list_keys(field).is_empty() => {
            for item in overlay {
                match base
                    .iter_mut()
                    .find(|present| same_item(field, present, &item))
                {
                    // A variable has a value or a source, and a volume has one source.
                    Some(present)
                        if matches!(field, "env" | "volumes") && other_source(present, &item) =>
                    {
                        *present = item;
                    }
                    Some(present) => merge_field("", present, item),
                    None => base.push(item),
                }
            }
        }
        (base, overlay) => *base = overlay,
    }
}

fn other_source(present: &Value, item: &Value) -> bool {
    item.as_object()
        .is_some_and(|item| item.keys().any(|field| present.get(field).is_none()))
}

/// The fields that identify an item in a list of this name; none for a list that is replaced whole.
fn list_keys(field: &str) -> &'static [&'static str] {
    match field {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "resourceClaims"
        | "claims"
        | "schedulingGates"
        | "listeners" => &["/name"],
        "ports" => &["/port", "/containerPort", "/protocol"],
        "volumeMounts" => &["/mountPath"],
        "volumeDevices" => &["/devicePath"],
        "hostAliases" => &["/ip"],
        "topologySpreadConstraints" => &["/topologyKey", "/whenUnsatisfiable"],
        // The server replaces this list whole, but the generated mounts need the
        // generated templates.
        "volumeClaimTemplates" => &["/metadata/name"],
        _ => &[],
    }
}

fn same_item(field: &str, one: &Value, other: &Value) -> bool {
    list_keys(field).iter().all(|key| match *key {
        "/protocol" => protocol(one) == protocol(other),
        key => one.pointer(key) == other.pointer(key),
    })
}

/// The protocol of a native port.
pub(crate) fn protocol(port: &Value) -> &str {
    port["protocol"].as_str().unwrap_or("TCP")
}

/// An object without those of its own fields that are null or empty.
pub(crate) fn lean(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| match value {
            Value::Null => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        });
    }
    object
}

/// The items of an argument that has a singular and a plural, each with its path for errors.
pub(crate) fn joined<'a, T>(
    singular: &'a str,
    one: &'a Option<T>,
    many: &'a [T],
) -> impl Iterator<Item = (String, &'a T)> {
    let many = many
        .iter()
        .enumerate()
        .map(move |(index, item)| (format!("{singular}s.{index}"), item));
    one.iter()
        .map(|item| (singular.to_owned(), item))
        .chain(many)
}

/// The native fields of `T`, for `#[serde(flatten)]` into args that add conveniences.
///
/// Declare it as the struct's first field, so that a convenience replaces a native field
/// of its name.
#[derive(Deserialize)]
#[serde(transparent, bound = "")]
pub struct Fields<T> {
    /// The fields as the user wrote them.
    pub values: Map<String, Value>,
    #[serde(skip)]
    schema: PhantomData<fn() -> T>,
}

impl<T> Fields<T> {
    /// The fields as an object.
    pub(crate) fn to_value(&self) -> Value {
        Value::Object(self.values.clone())
    }
}

impl<T> Default for Fields<T> {
    fn default() -> Self {
        Self {
            values: Map::new(),
            schema: PhantomData,
        }
    }
}

impl<T> Clone for Fields<T> {
    fn clone(&self) -> Self {
        Self {
            values: self.values.clone(),
            schema: PhantomData,
        }
    }
}

impl<T> fmt::Debug for Fields<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.values.fmt(formatter)
    }
}

impl<T: JsonSchema> JsonSchema for Fields<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Fields_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        schema.remove("required");
        schema.remove("description");
        let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
        for property in properties
            .into_iter()
            .flat_map(Map::values_mut)
            .filter_map(Value::as_object_mut)
        {
            property.insert(NATIVE.to_owned(), true.into());
        }
        schema
    }
}

/// A schema transform that lists conveniences before native fields, for the reference and
/// for forms.
pub(crate) fn natives_last(schema: &mut Schema) {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        let mut sorted: Vec<_> = std::mem::take(properties).into_iter().collect();
        sorted.sort_by_key(|(_, property)| property.get(NATIVE).is_some());
        // A plural that replaced a native field has that field's place, ahead of its singular.
        for (singular, plural) in [("port", "ports"), ("volumeMount", "volumeMounts")] {
            let place = |wanted| sorted.iter().position(|(name, _)| name == wanted);
            if let (Some(singular), Some(plural)) = (place(singular), place(plural))
                && plural < singular
            {
                sorted[plural..=singular].rotate_left(1);
            }
        }
        properties.extend(sorted);
    }
}

/// A port: its number, or its native fields.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, bound = "")]
#[schemars(inline, bound = "T: JsonSchema")]
#[non_exhaustive]
pub enum Port<T> {
    /// The number of a TCP port.
    Number(u16),
    /// The native fields.
    Native(Native<T>),
}

impl<T> Port<T> {
    /// The native form, in which the field `number` holds the number.
    pub(crate) fn native(&self, number: &str) -> Result<Value> {
        let port = match self {
            Self::Number(port) => json!({number: port}),
            Self::Native(port) => port.value.clone(),
        };
        if !["TCP", "UDP", "SCTP"].contains(&protocol(&port)) {
            let message = format!(
                "`{}` is not a port's protocol: use `TCP`, `UDP` or `SCTP`",
                protocol(&port)
            );
            return Err(Error::new(message));
        }
        match port[number].as_u64() {
            Some(1..=65535) => Ok(port),
            _ => Err(Error::new(format!(
                "a port needs `{number}`, a number from 1 to 65535"
            ))),
        }
    }
}

/// A container's port, by number or by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum NameOrNumber {
    /// Its number.
    Number(u16),
    /// Its name.
    Name(String),
}

impl fmt::Display for NameOrNumber {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Name(name) => name.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_merge_by_their_apply_keys() {
        let mut base = json!({"gone": 1, "containers": [{
            "name": "a",
            "args": ["x", "y"],
            "ports": [{"containerPort": 53}],
            "env": [{"name": "A", "value": "1"}],
        }]});
        let overlay = json!({"gone": null, "containers": [{"name": "b"}, {
            "name": "a",
            "args": ["z"],
            "ports": [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53, "protocol": "TCP"}],
            "env": [{"name": "A", "valueFrom": {}}],
        }]});
        merge(&mut base, overlay);
        let merged = json!({
            "name": "a",
            "args": ["z"],
            "ports": [{"containerPort": 53, "protocol": "TCP"}, {"containerPort": 53, "protocol": "UDP"}],
            "env": [{"name": "A", "valueFrom": {}}],
        });
        assert_eq!(base, json!({"containers": [merged, {"name": "b"}]}));
    }
}
