//! The JSON Schema that editors check a project file with, written from the shapes that
//! the loader uses.

use serde_json::{Map, Value, json};

use super::{Catalog, Description, SYNTAX};
use crate::{
    Port,
    shape::{ANY, Choice, Form, Object, ShapeId, Shapes},
};

impl Catalog {
    /// The JSON Schema of a project file that uses these components, for editors.
    ///
    /// It follows the loader: any value may be a reference, text may be written as a
    /// number, and unknown fields are errors.
    pub fn project_schema(&self) -> Value {
        let mut definitions = Map::new();
        definitions.insert(
            "reference".to_owned(),
            json!({"type": "string", "pattern": r"\$\{\{"}),
        );
        Writer::new(&SYNTAX.schema.shapes, "", &mut definitions).alternatives(SYNTAX.schema.root);
        // These three are the definitions of the types in `syntax`, which also take
        // fields for extensions.
        for name in ["project", "environment", "instance"] {
            definitions[name]["patternProperties"] = json!({"^x-": true, r"^\$schema$": true});
        }

        let cases: Vec<_> = self
            .components
            .iter()
            .map(|it| instance_case(it, &mut definitions))
            .collect();
        let types: Vec<_> = self
            .components
            .iter()
            .map(|component| &component.id)
            .collect();
        let titles: Vec<_> = self
            .components
            .iter()
            .map(|component| &component.title)
            .collect();
        let instance = &mut definitions["instance"];
        let description = instance["properties"]["type"]["description"].take();
        instance["properties"]["type"] =
            json!({"description": description, "enum": types, "enumDescriptions": titles});
        if !cases.is_empty() {
            instance["allOf"] = cases.into();
        }

        let mut project = definitions.shift_remove("project").unwrap_or_default();
        project["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        project["title"] = "Lodestate project".into();
        project["definitions"] = definitions.into();
        project
    }
}

/// The args and inputs of an instance, if it is of this type.
fn instance_case(component: &Description, definitions: &mut Map<String, Value>) -> Value {
    let schema = component.resolved_args();
    let args =
        Writer::new(&schema.shapes, &format!("{}.", component.id), definitions).place(schema.root);
    let input = |port: &Port| {
        let entity = port.entity.as_ref().map_or("", |entity| &entity.id);
        let description = format!("{} ({entity})", port.description);
        (
            port.name.clone(),
            json!({"description": description.trim()}),
        )
    };
    let inputs: Value = component.inputs.iter().map(input).collect();
    json!({
        "if": {"properties": {"type": {"const": component.id}}, "required": ["type"]},
        "then": {"properties": {"args": args, "inputs": {"properties": inputs, "additionalProperties": false}}},
    })
}

/// Writes the shapes of one schema.
struct Writer<'a> {
    shapes: &'a Shapes,
    /// Keeps its definitions apart from those of other components. Kubernetes' own are shared.
    prefix: &'a str,
    definitions: &'a mut Map<String, Value>,
    /// The name that each list and map is defined under.
    defined: Vec<(&'a Choice, String)>,
    /// The places that are being written, outermost first.
    open: Vec<ShapeId>,
}

impl<'a> Writer<'a> {
    fn new(shapes: &'a Shapes, prefix: &'a str, definitions: &'a mut Map<String, Value>) -> Self {
        Self {
            shapes,
            prefix,
            definitions,
            defined: Vec::new(),
            open: Vec::new(),
        }
    }

    /// The schema of a field or an item, which may also be a reference or be left empty.
    fn place(&mut self, id: ShapeId) -> Value {
        let shape = &self.shapes[id];
        let mut schema = json!({});
        // A place can contain itself with no definition between; from there on the loader
        // alone checks it.
        if !shape.any && !self.open.contains(&id) {
            self.open.push(id);
            let mut alternatives = self.alternatives(id);
            self.open.pop();
            alternatives.extend([link("reference"), json!({"type": "null"})]);
            schema["anyOf"] = alternatives.into();
        }
        if let Some(description) = &shape.description {
            schema["description"] = description.as_str().into();
        }
        if let Some(default) = shape.default.as_ref().filter(|default| !default.is_null()) {
            schema["default"] = default.clone();
        }
        schema
    }

    fn alternatives(&mut self, id: ShapeId) -> Vec<Value> {
        self.shapes[id]
            .choices
            .iter()
            .map(|choice| self.choice(choice))
            .collect()
    }

    fn choice(&mut self, choice: &'a Choice) -> Value {
        let mut schema = if choice.form.is_scalar() || choice.definition.is_empty() {
            self.form(&choice.form)
        } else {
            link(&self.define(choice))
        };
        if !choice.other_keywords.is_empty() {
            let mut all = vec![schema];
            all.extend(choice.other_keywords.iter().cloned().map(Value::Object));
            schema = json!({"allOf": all});
        }
        if let Some(description) = &choice.description {
            schema["description"] = description.as_str().into();
        }
        schema
    }

    /// Adds the choice to the definitions if it is not there yet, and returns its name there.
    fn define(&mut self, choice: &'a Choice) -> String {
        let name = if choice.kubernetes_type().is_some() {
            let name = plain_name(&choice.definition);
            if self.definitions.contains_key(&name) {
                return name;
            }
            name
        } else {
            let is_same =
                |other: &Choice| other.definition == choice.definition && other.form == choice.form;
            if let Some((_, name)) = self.defined.iter().find(|(other, _)| is_same(other)) {
                return name.clone();
            }
            // The variants of a union share their definition's name.
            let mut name = format!("{}{}", self.prefix, plain_name(&choice.definition));
            while self.definitions.contains_key(&name) {
                name.push('_');
            }
            self.defined.push((choice, name.clone()));
            name
        };
        // Holds the place, as a definition may refer to itself.
        self.definitions.insert(name.clone(), true.into());
        let outer = std::mem::take(&mut self.open);
        let schema = self.form(&choice.form);
        self.open = outer;
        self.definitions.insert(name.clone(), schema);
        name
    }

    fn form(&mut self, form: &Form) -> Value {
        match form {
            Form::Bool => json!({"type": "boolean"}),
            Form::Number {
                whole,
                minimum,
                maximum,
            } => {
                let mut schema = json!({"type": if *whole { "integer" } else { "number" }});
                for (keyword, bound) in [("minimum", minimum), ("maximum", maximum)] {
                    if let Some(bound) = bound {
                        schema[keyword] = json!(bound);
                    }
                }
                schema
            }
            Form::Text | Form::Path => json!({"type": ["string", "number", "boolean"]}),
            Form::Quantity => json!({"type": ["string", "number"]}),
            Form::Enum(values) => json!({"enum": values}),
            Form::List(item) => json!({"type": "array", "items": self.place(*item)}),
            Form::Object(object) => self.object(object),
        }
    }

    fn object(&mut self, object: &Object) -> Value {
        let mut schema = json!({"type": "object"});
        if !object.fields.is_empty() {
            schema["properties"] = object
                .fields
                .iter()
                .map(|(name, id)| (name, self.place(*id)))
                .collect();
        }
        if !object.required.is_empty() {
            schema["required"] = json!(object.required);
        }
        match object.rest {
            Some(ANY) => {}
            Some(rest) => schema["additionalProperties"] = self.place(rest),
            None => schema["additionalProperties"] = false.into(),
        }
        schema
    }
}

/// `name` with only characters that need no escaping in a `$ref`.
fn plain_name(name: &str) -> String {
    name.replace(
        |character: char| !character.is_ascii_alphanumeric() && !".-".contains(character),
        "_",
    )
}

fn link(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}
