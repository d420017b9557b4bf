//! Turns a JSON Schema into shapes.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{ANY, Choice, Form, KUBERNETES, Object, Shape, ShapeId, Shapes};
use crate::EntityType;

const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";
/// Bounds the work on one place whose schema refers to itself or multiplies its branches.
const BRANCH_LIMIT: usize = 256;
/// The keywords that give a value its form.
const STRUCTURAL: [&str; 6] = [
    "type",
    "properties",
    "additionalProperties",
    "items",
    "enum",
    "const",
];
/// The keywords that shapes pass on without reading them.
const PASSED_ON: [&str; 21] = [
    "pattern",
    "minLength",
    "maxLength",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "uniqueItems",
    "contains",
    "minProperties",
    "maxProperties",
    "propertyNames",
    "dependentRequired",
    "not",
    "if",
    "then",
    "else",
    "examples",
    "deprecated",
    "contentMediaType",
];

impl Shapes {
    /// Adds the schema of an object such as a unit's args, which refers only to parts of itself.
    pub(crate) fn add(&mut self, root: &Value) -> ShapeId {
        let mut compiler = Compiler {
            root,
            shapes: self,
            known: HashMap::new(),
            pending: Vec::new(),
        };
        let id = compiler.id(root);
        while let Some((id, schema)) = compiler.pending.pop() {
            compiler.shapes.0[id.0] = compiler.shape(schema);
        }
        id
    }
}

struct Compiler<'a> {
    root: &'a Value,
    shapes: &'a mut Shapes,
    known: HashMap<*const Value, ShapeId>,
    pending: Vec<(ShapeId, &'a Value)>,
}

/// One of the schemas that a value has to meet at once.
#[derive(Clone, Copy)]
struct Part<'a> {
    schema: &'a Value,
    /// The name of the definition that it is in.
    definition: &'a str,
    /// Whether it is one of those under an `allOf`, `anyOf` or `oneOf`.
    listed: bool,
}

/// Parts that hold together, outermost first.
type Branch<'a> = Vec<Part<'a>>;

fn keyword<'a>(branch: &[Part<'a>], name: &str) -> impl Iterator<Item = &'a Value> {
    branch.iter().filter_map(move |part| part.schema.get(name))
}

impl<'a> Compiler<'a> {
    fn id(&mut self, schema: &'a Value) -> ShapeId {
        if *schema == true {
            return ANY;
        }
        *self.known.entry(schema).or_insert_with(|| {
            let id = ShapeId(self.shapes.0.len());
            self.shapes.0.push(Shape::default());
            self.pending.push((id, schema));
            id
        })
    }

    fn shape(&mut self, schema: &'a Value) -> Shape {
        let mut shape = Shape {
            native: schema["x-native"] == true,
            ..Shape::default()
        };
        // schemars gives a root schema the name of its type as the title.
        let definition = schema["title"].as_str().unwrap_or_default();
        let branches = self.branches(
            Part {
                schema,
                definition,
                listed: false,
            },
            &mut { BRANCH_LIMIT },
        );
        if let Some(first) = branches.first() {
            shape.description = first
                .iter()
                .filter(|part| !part.listed)
                .find_map(Part::description);
            shape.default = keyword(first, "default").next().cloned();
        }
        for branch in branches {
            shape.secret |= keyword(&branch, "format").any(|format| format == "password");
            let forms = self.forms(&branch, &mut shape);
            shape
                .choices
                .extend(forms.into_iter().map(|form| choice(form, &branch)));
        }
        shape
    }

    /// The ways of meeting a schema, with `$ref`, `allOf`, `anyOf` and `oneOf` multiplied out.
    fn branches(&self, part: Part<'a>, fuel: &mut usize) -> Vec<Branch<'a>> {
        let mut branches = if *part.schema == false {
            Vec::new()
        } else {
            vec![vec![part]]
        };
        let Some(left) = fuel.checked_sub(1) else {
            return branches;
        };
        *fuel = left;
        let listed = |name| {
            let schemas = part.schema.get(name).and_then(Value::as_array);
            schemas.map(|schemas| {
                schemas
                    .iter()
                    .map(move |schema| Part {
                        schema,
                        listed: true,
                        ..part
                    })
                    .collect::<Vec<_>>()
            })
        };
        let referenced = part.schema["$ref"].as_str().and_then(|path| {
            let schema = self.root.pointer(path.strip_prefix('#')?)?;
            Some(Part {
                schema,
                definition: path.rsplit('/').next()?,
                listed: false,
            })
        });
        let all = referenced
            .into_iter()
            .chain(listed("allOf").into_iter().flatten())
            .map(|part| vec![part]);
        for either in all.chain(listed("anyOf")).chain(listed("oneOf")) {
            let tails: Vec<_> = either
                .into_iter()
                .flat_map(|part| self.branches(part, fuel))
                .collect();
            let joined = branches
                .iter()
                .flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat()));
            branches = joined.take(BRANCH_LIMIT).collect();
        }
        branches
    }

    fn forms(&mut self, branch: &[Part<'a>], shape: &mut Shape) -> Vec<Form> {
        let has = |name| keyword(branch, name).next().is_some();
        if branch.iter().any(|part| part.definition == QUANTITY) {
            return vec![Form::Quantity];
        }
        if has("x-kubernetes-int-or-string") {
            return vec![number(branch, true), Form::Text];
        }
        let constant = keyword(branch, "const")
            .next()
            .map(|value| vec![value.clone()]);
        if let Some(mut values) =
            constant.or_else(|| keyword(branch, "enum").next()?.as_array().cloned())
            && values
                .iter()
                .all(|value| !value.is_object() && !value.is_array())
        {
            shape.nullable |= values.contains(&Value::Null);
            values.retain(|value| !value.is_null());
            return if values.is_empty() {
                Vec::new()
            } else {
                vec![Form::Enum(values)]
            };
        }
        let names = [
            "null", "boolean", "integer", "number", "string", "array", "object",
        ]
        .map(Value::from);
        let allowed = |name: &&Value| match name.as_str() {
            _ if has("type") => keyword(branch, "type").all(|types| {
                types == *name || types.as_array().is_some_and(|all| all.contains(name))
            }),
            Some("object") => has("properties") || has("additionalProperties"),
            Some("array") => has("items"),
            _ => false,
        };
        let types: Vec<_> = names
            .iter()
            .filter(allowed)
            .filter_map(Value::as_str)
            .collect();
        shape.any |= types.is_empty();
        shape.nullable |= types.contains(&"null");
        let form = |name| match name {
            "boolean" => Some(Form::Bool),
            "integer" | "number" => Some(number(branch, name == "integer")),
            "string" if keyword(branch, "format").any(|format| format == "path") => {
                Some(Form::Path)
            }
            "string" => Some(Form::Text),
            "array" => Some(Form::List(
                keyword(branch, "items")
                    .next()
                    .map_or(ANY, |items| self.id(items)),
            )),
            "object" => Some(Form::Object(self.object(branch))),
            _ => None,
        };
        types.into_iter().filter_map(form).collect()
    }

    fn object(&mut self, branch: &[Part<'a>]) -> Object {
        let mut object = Object::default();
        for (name, schema) in keyword(branch, "properties")
            .filter_map(Value::as_object)
            .flatten()
        {
            if !object.fields.contains_key(name) {
                object.fields.insert(name.clone(), self.id(schema));
                let restriction = super::Restriction::of(schema);
                object
                    .restrictions
                    .extend(restriction.map(|it| (name.clone(), it)));
            }
        }
        object.throughout = keyword(branch, super::Restriction::THROUGHOUT)
            .next()
            .map(|_| super::Restriction::Error);
        // Native fields are merged over generated ones, which supply whatever Kubernetes requires.
        let own = branch
            .iter()
            .filter(|part| !part.definition.starts_with(KUBERNETES));
        let required = own
            .filter_map(|part| part.schema["required"].as_array())
            .flatten();
        object.required = required
            .filter_map(|name| Some(name.as_str()?.to_owned()))
            .collect();

        let patterns =
            keyword(branch, "patternProperties").filter_map(|all| all.as_object()?.values().next());
        let others: Vec<_> = patterns
            .chain(keyword(branch, "additionalProperties"))
            .chain(keyword(branch, "unevaluatedProperties"))
            .collect();
        // schemars writes no `properties` for a struct without fields, and that must stay closed.
        let is_root = branch
            .first()
            .is_some_and(|part| std::ptr::eq(part.schema, self.root));
        let is_free = others.is_empty() && object.fields.is_empty() && !is_root;
        let rest = others.into_iter().find(|schema| **schema != false);
        object.rest = rest
            .map(|schema| self.id(schema))
            .or(is_free.then_some(ANY));
        object
    }
}

impl Part<'_> {
    fn description(&self) -> Option<String> {
        self.schema["description"]
            .as_str()
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
    }

    /// Leaves out a keyword with a `$ref` in it, which would lead nowhere in another schema.
    fn other_keywords(&self) -> Option<Map<String, Value>> {
        let keywords = self.schema.as_object()?.iter();
        let others =
            keywords.filter(|(name, value)| PASSED_ON.contains(&name.as_str()) && !has_ref(value));
        let others: Map<_, _> = others
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        (!others.is_empty()).then_some(others)
    }
}

fn choice(form: Form, branch: &[Part<'_>]) -> Choice {
    // A struct that flattens a Kubernetes type has fields of its own, and so does not get
    // that type's name.
    let is_structural = |part: &&Part<'_>| {
        STRUCTURAL
            .iter()
            .any(|name| part.schema.get(name).is_some())
    };
    let origin = branch.iter().find(is_structural).or(branch.last());
    Choice {
        form,
        entity: branch.iter().find_map(|part| EntityType::of(part.schema)),
        definition: origin
            .map(|part| part.definition)
            .unwrap_or_default()
            .to_owned(),
        description: branch
            .iter()
            .rev()
            .filter(|part| part.listed)
            .find_map(Part::description),
        other_keywords: branch.iter().filter_map(Part::other_keywords).collect(),
    }
}

fn has_ref(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.contains_key("$ref") || fields.values().any(has_ref),
        Value::Array(items) => items.iter().any(has_ref),
        _ => false,
    }
}

fn number(branch: &[Part<'_>], whole: bool) -> Form {
    let (lowest, highest) = match keyword(branch, "format").next().and_then(Value::as_str) {
        Some("int32") => (Some(i32::MIN.into()), Some(i32::MAX.into())),
        Some("uint32") => (None, Some(u32::MAX.into())),
        _ => (None, None),
    };
    Form::Number {
        whole,
        minimum: keyword(branch, "minimum")
            .filter_map(Value::as_f64)
            .chain(lowest)
            .reduce(f64::max),
        maximum: keyword(branch, "maximum")
            .filter_map(Value::as_f64)
            .chain(highest)
            .reduce(f64::min),
    }
}
