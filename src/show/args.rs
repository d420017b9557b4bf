//! A component's args as rows.

use lodestate_model::shape::{ANY, Choice, Form, Object, ResolvedSchema, ShapeId, Shapes};
use serde_json::Value;

const REQUIRED: &str = ", required";

/// One arg, or one field of one.
pub(crate) struct Row {
    /// Such as `container.port`.
    pub(crate) path: String,
    /// Its type in words, and whether it is required or has a default.
    pub(crate) shape: String,
    pub(crate) is_required: bool,
    pub(crate) description: String,
}

pub(crate) fn rows(schema: &ResolvedSchema) -> Vec<Row> {
    let mut table = Table {
        shapes: &schema.shapes,
        rows: Vec::new(),
        listed: Vec::new(),
        open: Vec::new(),
    };
    for object in schema.shapes[schema.root].objects() {
        table.list_fields(object, "", REQUIRED);
    }
    table.rows
}

struct Table<'a> {
    shapes: &'a Shapes,
    rows: Vec<Row>,
    /// The path under which each object's fields were listed.
    listed: Vec<(&'a Object, String)>,
    /// The lists and maps whose content is being named. A composite's schema may contain itself.
    open: Vec<ShapeId>,
}

impl<'a> Table<'a> {
    fn list_fields(&mut self, object: &'a Object, prefix: &str, required: &str) {
        let shapes = self.shapes;
        let (native, own): (Vec<_>, Vec<_>) = object
            .fields
            .iter()
            .partition(|(_, id)| shapes[**id].native);
        if !native.is_empty() {
            let names: Vec<_> = native.iter().map(|(name, _)| format!("`{name}`")).collect();
            self.rows.push(Row {
                path: format!("{prefix}…"),
                shape: "as in Kubernetes".to_owned(),
                is_required: false,
                description: names.join(", "),
            });
        }
        for (name, id) in own {
            let field = &shapes[*id];
            let path = format!("{prefix}{name}");
            // Naming the type adds the rows of its fields, which come after this one.
            let position = self.rows.len();
            let mut shape = self.type_name(*id, &path);
            let is_required = object.required.contains(name);
            if is_required {
                shape.push_str(required);
            } else if let Some(default) =
                field.default.as_ref().filter(|default| !is_empty(default))
            {
                shape.push_str(&format!(", default {}", literal(default)));
            }
            let description = one_line(field.description.as_deref().unwrap_or_default());
            self.rows.insert(
                position,
                Row {
                    path,
                    shape,
                    is_required,
                    description,
                },
            );
        }
    }

    /// Names the type of the value at `path`, and lists the fields of an object the first
    /// time that it appears.
    fn type_name(&mut self, id: ShapeId, path: &str) -> String {
        let shape = &self.shapes[id];
        if shape.any {
            return "any".to_owned();
        }
        let required = match shape.objects().nth(1) {
            Some(_) => ", chooses this form",
            None => REQUIRED,
        };
        let mut names: Vec<_> = shape
            .choices
            .iter()
            .map(|choice| self.choice_name(choice, path, required))
            .collect();
        names.dedup();
        if names.is_empty() {
            "null".to_owned()
        } else {
            names.join(" or ")
        }
    }

    fn choice_name(&mut self, choice: &'a Choice, path: &str, required: &str) -> String {
        if let Some(entity) = &choice.entity {
            return entity.id.clone();
        }
        if let Some(name) = choice.kubernetes_type() {
            return format!("Kubernetes {name}");
        }
        match &choice.form {
            Form::Bool => "boolean".to_owned(),
            Form::Number { whole: true, .. } => "integer".to_owned(),
            Form::Number { .. } => "number".to_owned(),
            Form::Text | Form::Path | Form::Quantity => "string".to_owned(),
            Form::Enum(values) => values.iter().map(literal).collect::<Vec<_>>().join(" or "),
            Form::List(item) => {
                format!("list of {}", self.content_name(*item, &format!("{path}[]")))
            }
            Form::Object(object) if object.fields.is_empty() => match object.rest {
                None | Some(ANY) => "object".to_owned(),
                Some(value) => format!("map of {}", self.content_name(value, &format!("{path}.*"))),
            },
            Form::Object(object) => {
                if let Some((_, first)) = self.listed.iter().find(|(listed, _)| *listed == object) {
                    return format!("object like {first}");
                }
                self.listed.push((object, path.to_owned()));
                self.list_fields(object, &format!("{path}."), required);
                "object".to_owned()
            }
        }
    }

    fn content_name(&mut self, id: ShapeId, path: &str) -> String {
        if self.open.contains(&id) {
            return "…".to_owned();
        }
        self.open.push(id);
        let name = self.type_name(id, path);
        self.open.pop();
        name
    }
}

pub(super) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn literal(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "" || other == false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_that_contains_itself_is_listed_once() {
        let schema = ResolvedSchema::new(&json!({"properties": {
            "tree": {"properties": {"left": {"$ref": "#/properties/tree"}, "size": {"type": "integer"}}},
            "nest": {"items": {"$ref": "#/properties/nest"}},
        }}));
        let rows: Vec<_> = rows(&schema)
            .iter()
            .map(|row| format!("{}: {}", row.path, row.shape))
            .collect();
        assert_eq!(
            rows,
            [
                "tree: object",
                "tree.left: object like tree",
                "tree.size: integer",
                "nest: list of list of …"
            ]
        );
    }
}
