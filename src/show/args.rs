//! A component's args as rows, read from its JSON Schema.

use std::collections::HashMap;

use lodestate_model::{
    EntityType,
    json::{entries, items},
};
use serde_json::Value;

/// Composites bring their own schemas, which may refer to themselves.
const DEEPEST: usize = 12;
const NATIVE: &str = "io.k8s.";

/// One arg, or one field of one.
pub(crate) struct Row {
    /// Such as `container.port`.
    pub(crate) path: String,
    /// Its type in words, and whether it is required or has a default.
    pub(crate) shape: String,
    pub(crate) description: String,
}

pub(crate) fn rows(schema: &Value) -> Vec<Row> {
    let mut reader = Reader { root: schema, rows: Vec::new(), listed: HashMap::new() };
    reader.fields(schema, "", 0);
    reader.rows
}

struct Reader<'a> {
    root: &'a Value,
    rows: Vec<Row>,
    /// The path under which each definition's fields were listed.
    listed: HashMap<&'a str, String>,
}

impl<'a> Reader<'a> {
    fn fields(&mut self, schema: &'a Value, prefix: &str, depth: usize) {
        let (native, own): (Vec<_>, Vec<_>) =
            entries(&schema["properties"]).partition(|(_, field)| field["x-native"] == true);
        if !native.is_empty() {
            let names: Vec<_> = native.iter().map(|(name, _)| format!("`{name}`")).collect();
            let (path, shape) = (format!("{prefix}…"), "as in Kubernetes".to_owned());
            self.rows.push(Row { path, shape, description: names.join(", ") });
        }
        for (name, field) in own {
            let (path, row) = (format!("{prefix}{name}"), self.rows.len());
            let described = [field, self.definition(field).map_or(field, |(_, definition)| definition)];
            let description = described.iter().find_map(|it| it["description"].as_str()).unwrap_or_default();
            let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
            self.rows.push(Row { path: path.clone(), shape: String::new(), description });
            let mut shape = self.shape(field, &path, depth + 1);
            if schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name)) {
                shape.push_str(", required");
            } else if let Some(default) = field.get("default").filter(|default| !is_empty(default)) {
                shape.push_str(&format!(", default {}", literal(default)));
            }
            self.rows[row].shape = shape;
        }
    }

    /// Names a type, and lists its fields the first time that it appears.
    fn shape(&mut self, schema: &'a Value, path: &str, depth: usize) -> String {
        if depth > DEEPEST {
            return "…".to_owned();
        }
        if let Some(entity) = EntityType::of(schema) {
            return entity.id;
        }
        if let Some((name, definition)) = self.definition(schema) {
            if name.starts_with(NATIVE) {
                return format!("Kubernetes {}", name.rsplit('.').next().unwrap_or_default());
            }
            if let Some(first) = self.listed.get(name) {
                return format!("object like {first}");
            }
            if definition.get("properties").is_some() && EntityType::of(definition).is_none() {
                self.listed.insert(name, path.to_owned());
            }
            return self.shape(definition, path, depth + 1);
        }
        let mut shapes: Vec<_> =
            items(&schema["enum"]).iter().chain(schema.get("const")).map(literal).collect();
        if shapes.is_empty() && schema.get("properties").is_none() {
            let alternatives = items(&schema["anyOf"]).iter().chain(items(&schema["oneOf"]));
            shapes.extend(alternatives.map(|alternative| self.shape(alternative, path, depth + 1)));
        }
        if shapes.is_empty() {
            let types = items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
            shapes.extend(types.map(|name| self.of_type(name, schema, path, depth)));
        }
        if shapes.len() > 1 {
            shapes.retain(|shape| shape != "null");
        }
        shapes.dedup();
        if shapes.is_empty() { "any".to_owned() } else { shapes.join(" or ") }
    }

    fn of_type(&mut self, name: &str, schema: &'a Value, path: &str, depth: usize) -> String {
        let values = &schema["additionalProperties"];
        match name {
            "array" => format!("list of {}", self.shape(&schema["items"], &format!("{path}[]"), depth + 1)),
            "object" if values.is_object() && schema.get("properties").is_none() => {
                format!("map of {}", self.shape(values, &format!("{path}.*"), depth + 1))
            }
            "object" => {
                self.fields(schema, &format!("{path}."), depth);
                name.to_owned()
            }
            _ => name.to_owned(),
        }
    }

    fn definition(&self, schema: &'a Value) -> Option<(&'a str, &'a Value)> {
        let reference = schema["$ref"].as_str()?;
        Some((reference.rsplit('/').next()?, self.root.pointer(reference.strip_prefix('#')?)?))
    }
}

fn literal(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "" || other == false,
    }
}
