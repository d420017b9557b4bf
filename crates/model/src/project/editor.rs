//! The JSON Schema that editors check a project file with.

use serde_json::{Map, Value, json};

use super::{Catalog, Description};
use crate::Port;

const DEFINITIONS: &str = "#/definitions/";

impl Catalog {
    /// The JSON Schema of a project file that uses these components, for editors.
    ///
    /// It follows the loader: any value may be a reference, text may be written as a number, and
    /// unknown fields are errors.
    pub fn project_schema(&self) -> Value {
        let mut definitions = Map::new();
        let cases: Vec<_> =
            self.components.iter().map(|component| case(component, &mut definitions)).collect();
        definitions.extend([
            ("reference".to_owned(), json!({"type": "string", "pattern": r"\$\{\{"})),
            ("wires".to_owned(), json!({"type": ["string", "array", "null"], "items": {"type": "string"}})),
            ("secrets".to_owned(), secrets()),
            ("instance".to_owned(), self.instance(&cases)),
        ]);
        let paths = |description| json!({"description": description, "type": ["array", "string"], "items": {"type": "string"}});
        let vars = json!({"description": "Values for `${{ vars.NAME }}`; `--var` overrides them.", "type": "object"});
        let namespace = text("The namespace for every instance that names none.");
        let state = closed(json!({
            "cluster": text("The instance whose cluster holds the state. Default: the only existing cluster."),
            "namespace": text("The namespace there. Default: `lodestate`."),
        }));
        let environment =
            closed(json!({"namespace": namespace, "vars": vars, "secrets": link("secrets"), "state": state}));
        json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": "Lodestate project",
            "type": "object",
            "properties": {
                "$schema": {"type": "string"},
                "name": text("The project's name, a DNS label. State is kept under it."),
                "namespace": namespace,
                "vars": vars,
                "secrets": link("secrets"),
                "defaults": {
                    "description": "Fills each of these inputs wherever it is left out.",
                    "type": "object",
                    "additionalProperties": link("wires"),
                },
                "environments": {
                    "description": "Variants chosen with `-e`, each with its own state.",
                    "type": "object",
                    "additionalProperties": environment,
                },
                "include": paths("Files and folders that hold more of this project."),
                "components": paths("Files and folders of composites."),
                "state": state,
                "instances": {"type": ["object", "null"], "additionalProperties": link("instance")},
            },
            "patternProperties": {"^x-": true},
            "additionalProperties": false,
            "definitions": definitions,
        })
    }

    fn instance(&self, cases: &[Value]) -> Value {
        let types: Vec<_> = self.components.iter().map(|component| &component.id).collect();
        let titles: Vec<_> = self.components.iter().map(|component| &component.title).collect();
        let flag = |description| json!({"description": description, "anyOf": [{"type": "boolean"}, link("reference")]});
        let ignored = closed(json!({
            "kind": text("Only objects of this kind."),
            "name": text("Only objects of this name."),
            "paths": {"description": "JSON pointers.", "type": "array", "items": {"type": "string"}},
        }));
        let mut instance = closed(json!({
            "type": {"description": "The component.", "enum": types, "enumDescriptions": titles},
            "args": {"description": "The component's arguments."},
            "inputs": {"description": "For each input: `instance`, `instance.output`, or a list of them."},
            "dependsOn": {"description": "Instances that must be ready first.", "allOf": [link("wires")]},
            "when": flag("Leaves the instance out when false or empty."),
            "forEach": {"description": "A list of names or a map: one instance for each item."},
            "ignoreFields": {
                "description": "Fields that others may change.",
                "anyOf": [{"type": "array", "items": ignored}, link("reference")],
            },
            "timeout": text("How long it may take to become ready, such as `5m`."),
            "failAfter": text("How long a crash loop may last, such as `90s`."),
            "wait": flag("Whether to wait until it is ready."),
            "protect": flag("Refuses to delete its objects."),
            "renamedFrom": text("Its former name, which keeps its objects and stored values."),
        }));
        instance["required"] = json!(["type"]);
        if !cases.is_empty() {
            instance["allOf"] = json!(cases);
        }
        instance
    }
}

/// The args and inputs of an instance, if it is of this type.
fn case(component: &Description, definitions: &mut Map<String, Value>) -> Value {
    let args = Loosener { component, definitions }.schema(&component.args, false);
    let input = |port: &Port| {
        let entity = port.entity.as_ref().map_or("", |entity| &entity.id);
        let description = format!("{} ({entity})", port.description);
        (port.name.clone(), json!({"description": description.trim(), "allOf": [link("wires")]}))
    };
    json!({
        "if": {"properties": {"type": {"const": component.id}}, "required": ["type"]},
        "then": {"properties": {"args": or_reference(args), "inputs": closed(component.inputs.iter().map(input).collect())}},
    })
}

/// Rewrites one component's schemas to accept what the loader accepts.
struct Loosener<'a> {
    component: &'a Description,
    definitions: &'a mut Map<String, Value>,
}

impl Loosener<'_> {
    fn schema(&mut self, schema: &Value, native: bool) -> Value {
        let Some(mut keywords) = schema.as_object().cloned() else { return schema.clone() };
        keywords.retain(|name, _| match name.as_str() {
            "$schema" | "$defs" | "x-entity" | "format" => false,
            "required" => !native,
            _ => true,
        });
        if keywords.contains_key("properties") {
            self.absorb_bases(&mut keywords);
        }
        // A reference may stand in for whatever tells the branches apart.
        if let Some(branches) = keywords.shift_remove("oneOf") {
            keywords.insert("anyOf".to_owned(), branches);
        }
        for (name, value) in &mut keywords {
            match (name.as_str(), &mut *value) {
                ("$ref", Value::String(path)) => *path = self.define(path),
                ("properties", Value::Object(fields)) => {
                    fields.values_mut().for_each(|field| *field = or_reference(self.schema(field, false)));
                }
                ("items" | "additionalProperties", Value::Object(_)) => {
                    *value = or_reference(self.schema(value, false));
                }
                ("anyOf" | "allOf", Value::Array(branches)) => {
                    for branch in branches {
                        *branch = self.schema(branch, native);
                        // A branch that adds to the fields beside it must not refuse those.
                        if let (Some(branch), Some(_)) = (branch.as_object_mut(), schema.get("properties")) {
                            branch.shift_remove("additionalProperties");
                        }
                    }
                }
                ("type", _) => *value = loosen_type(value),
                _ => {}
            }
        }
        if keywords.contains_key("properties") && !keywords.contains_key("anyOf") {
            keywords.entry("additionalProperties").or_insert(false.into());
        }
        keywords.into()
    }

    /// Takes over the fields of the schemas that an object extends, so that it can be closed.
    fn absorb_bases(&self, keywords: &mut Map<String, Value>) {
        let mut bases = Vec::new();
        let mut next = keywords.clone();
        keywords.retain(|name, _| name != "$ref" && name != "allOf");
        for _ in 0..32 {
            bases.extend(
                next.get("$ref").and_then(Value::as_str).and_then(|path| self.resolve(path)).cloned(),
            );
            bases.extend(next.get("allOf").and_then(Value::as_array).into_iter().flatten().cloned());
            let Some(Value::Object(base)) = bases.pop() else { return };
            if let (Some(Value::Object(own)), Some(Value::Object(inherited))) =
                (keywords.get_mut("properties"), base.get("properties"))
            {
                for (name, field) in inherited {
                    own.entry(name).or_insert_with(|| field.clone());
                }
            }
            next = base;
        }
    }

    fn resolve(&self, path: &str) -> Option<&Value> {
        self.component.args.pointer(path.strip_prefix('#')?)
    }

    /// Copies a definition into the project's schema, and returns its path there.
    fn define(&mut self, path: &str) -> String {
        let own = path.rsplit('/').next().unwrap_or_default();
        let native = own.starts_with("io.k8s.");
        let name =
            if native { own.to_owned() } else { format!("{}.{own}", self.component.id).replace('#', "") };
        if !self.definitions.contains_key(&name) {
            // Holds the place, as a definition may refer to itself.
            self.definitions.insert(name.clone(), true.into());
            let original = self.resolve(path).cloned().unwrap_or(true.into());
            let loosened = self.schema(&original, native);
            self.definitions.insert(name.clone(), loosened);
        }
        format!("{DEFINITIONS}{name}")
    }
}

fn loosen_type(types: &Value) -> Value {
    let mut types = types.as_array().cloned().unwrap_or_else(|| vec![types.clone()]);
    if types.iter().any(|name| name == "string") {
        types.retain(|name| name != "number" && name != "boolean");
        types.extend(["number".into(), "boolean".into()]);
    }
    types.into()
}

fn or_reference(mut schema: Value) -> Value {
    let description = schema.as_object_mut().and_then(|keywords| keywords.shift_remove("description"));
    let mut either = json!({"anyOf": [schema, link("reference"), {"type": "null"}]});
    if let Some(description) = description {
        either["description"] = description;
    }
    either
}

fn secrets() -> Value {
    json!({
        "description": "Values for `${{ secrets.NAME }}`, which are never printed.",
        "type": "object",
        "additionalProperties": closed(json!({
            "generate": {"description": "Makes the value once and keeps it in state.", "enum": ["password", "hex"]},
            "length": {"description": "How many characters to generate.", "type": "integer"},
            "env": text("The environment variable that holds it."),
            "file": text("The file that holds it."),
            "encrypted": text("Ciphertext from `lodestate secret set`."),
        })),
    })
}

fn closed(properties: Value) -> Value {
    json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
}

fn text(description: &str) -> Value {
    json!({"description": description, "type": "string"})
}

fn link(name: &str) -> Value {
    json!({"$ref": format!("{DEFINITIONS}{name}")})
}
