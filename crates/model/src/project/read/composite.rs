//! The definition of a composite.

use jsonschema::Validator;
use serde_json::{Map, Value, json};

use super::{Body, Section, cases, document::conceal_values};
use crate::{
    project::{Diagnostic, problems::Problems, suggest},
    yaml::{Entry, Kind, Node, Span},
};

const FIELDS: [&str; 9] = [
    "type",
    "meta",
    "args",
    "inputs",
    "secrets",
    "defaults",
    "instances",
    "outputs",
    "tests",
];
/// JSON Schema ignores a keyword that it does not know, and so would hide a misspelling.
const KEYWORDS: &str = "type default description title examples enum const format pattern minLength maxLength \
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf items prefixItems minItems maxItems uniqueItems \
    contains minContains maxContains properties required additionalProperties patternProperties propertyNames \
    minProperties maxProperties dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties \
    anyOf oneOf allOf not if then else deprecated readOnly writeOnly contentEncoding contentMediaType \
    $ref $defs $comment";

pub(crate) struct Composite {
    pub id: String,
    /// Where its type id is.
    pub span: Span,
    /// `title`, `category`, `icon` and `description`, as far as they are given.
    pub meta: Map<String, Value>,
    pub args: Vec<Argument>,
    pub inputs: Vec<Input>,
    /// Those that are generated for each of its instances.
    pub secrets: Section,
    pub body: Body,
    pub outputs: Vec<Entry>,
    pub tests: Vec<Entry>,
    /// Whether an error was reported in it.
    pub flawed: bool,
}

pub(crate) struct Argument {
    /// Its name, and its schema as written, whose defaults keep their source text.
    pub entry: Entry,
    schema: Value,
    pub validator: Option<Validator>,
}

/// An input of a composite or of a unit.
#[derive(Clone)]
pub(crate) struct Input {
    pub name: String,
    pub description: String,
    /// The type id of its entity, and where a composite names it.
    pub entity: Option<String>,
    pub span: Option<Span>,
    pub required: bool,
    pub multiple: bool,
}

impl Composite {
    pub(super) fn read(root: &Node, problems: &mut Problems) -> Option<Self> {
        let before = problems.count();
        let Some((id, span)) = root
            .get("type")
            .and_then(|node| Some((node.text()?, &node.span)))
        else {
            let problem =
                Diagnostic::new("this is under `components`, but it has no `type`").at(&root.span);
            problems.report(
                problem
                    .help("a composite starts with its type id, such as `type: team.service.v1`"),
            );
            return None;
        };
        if id.is_empty()
            || !id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        {
            let problem = Diagnostic::new(format!("`{id}` cannot be a type id")).at(span);
            problems.report(
                problem.help("use letters, digits, dots and dashes, as in `team.service.v1`"),
            );
        }
        problems.check_fields(root, "a composite", &FIELDS);
        let mut meta = Map::new();
        if let Some(node) = root.get("meta") {
            let known = ["title", "category", "icon", "description"];
            problems.check_fields(node, "`meta`", &known);
            for name in known {
                meta.extend(
                    problems
                        .text(node.get(name), name)
                        .map(|text| (name.to_owned(), text.into())),
                );
            }
        }
        root.get("secrets")
            .into_iter()
            .for_each(|secrets| conceal_values(secrets, 0));
        let [args, inputs, secrets, instances, defaults, outputs] = [
            "args",
            "inputs",
            "secrets",
            "instances",
            "defaults",
            "outputs",
        ]
        .map(|field| problems.entries(root.get(field), &format!("`{field}`")));
        Some(Self {
            id: id.to_owned(),
            span: span.clone(),
            meta,
            args: args
                .iter()
                .map(|entry| Argument::read(entry, problems))
                .collect(),
            inputs: inputs
                .iter()
                .map(|entry| Input::read(entry, problems))
                .collect(),
            secrets: secrets
                .iter()
                .map(|entry| (entry.key.text.clone(), entry.clone()))
                .collect(),
            body: Body::read(instances, defaults, problems),
            outputs: outputs.to_vec(),
            tests: cases::read(root, problems),
            flawed: root.flawed || problems.count() > before,
        })
    }

    /// The JSON Schema of all its args.
    pub(crate) fn args_schema(&self) -> Value {
        let name = |argument: &Argument| argument.entry.key.text.to_string();
        let properties: Value = self
            .args
            .iter()
            .map(|argument| (name(argument), argument.schema.clone()))
            .collect();
        let required = self
            .args
            .iter()
            .filter(|argument| argument.entry.value.get("default").is_none());
        let required: Value = required.map(name).collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }
}

impl Argument {
    fn read(entry: &Entry, problems: &mut Problems) -> Self {
        let name = &entry.key.text;
        let node = &entry.value;
        let unchecked = || Self {
            entry: entry.clone(),
            schema: json!({}),
            validator: None,
        };
        let problem =
            Diagnostic::new(format!("the schema of the arg `{name}` is not valid")).at(&node.span);
        if !matches!(node.kind, Kind::Map(_)) {
            problems.report(
                problem
                    .help("write a JSON Schema, such as `{type: string}`, or `{}` for any value"),
            );
            return unchecked();
        }
        if node
            .get("required")
            .is_some_and(|required| required.text().is_some())
        {
            let help =
                "an arg is required unless it has a `default`; `default: null` makes it optional";
            problems.report(problem.help(help));
            return unchecked();
        }
        check_keywords(node, problems);
        let schema = schema_value(node, false);
        match jsonschema::validator_for(&schema) {
            Ok(validator) => Self {
                entry: entry.clone(),
                schema,
                validator: Some(validator),
            },
            Err(_)
                if node
                    .get("type")
                    .and_then(Node::text)
                    .is_some_and(|name| !TYPES.contains(&name)) =>
            {
                problems.report(problem.help(format!("`type` is {}", suggest::list(TYPES, "or"))));
                unchecked()
            }
            Err(error) => {
                problems.report(problem.help(error.to_string()));
                unchecked()
            }
        }
    }
}

const TYPES: [&str; 6] = ["string", "integer", "number", "boolean", "array", "object"];

fn check_keywords(schema: &Node, problems: &mut Problems) {
    let Kind::Map(entries) = &schema.kind else {
        return;
    };
    problems.check_fields(
        schema,
        "this schema",
        &KEYWORDS.split_whitespace().collect::<Vec<_>>(),
    );
    for Entry { key, value, .. } in entries.iter() {
        match (&*key.text, &value.kind) {
            ("items" | "additionalProperties", _) => check_keywords(value, problems),
            ("properties", Kind::Map(fields)) => fields
                .iter()
                .for_each(|field| check_keywords(&field.value, problems)),
            _ => {}
        }
    }
}

/// A schema as JSON, in which names, and the values of a text field, keep their source text.
fn schema_value(node: &Node, is_text: bool) -> Value {
    match &node.kind {
        Kind::Scalar(scalar) if is_text && !scalar.is_null() => Value::from(&*scalar.text),
        Kind::Scalar(scalar) => scalar.to_value(),
        Kind::List(items) => items
            .iter()
            .map(|item| schema_value(item, is_text))
            .collect(),
        Kind::Map(entries) => {
            let describes_text = node.get("type").and_then(Node::text) == Some("string");
            let field = |Entry { key, value, .. }: &Entry| {
                let is_text = match &*key.text {
                    "default" | "enum" | "const" | "examples" => describes_text,
                    name => matches!(name, "required" | "pattern" | "title" | "description"),
                };
                (key.text.to_string(), schema_value(value, is_text))
            };
            entries.iter().map(field).collect()
        }
    }
}

impl Input {
    fn read(Entry { key, span, value }: &Entry, problems: &mut Problems) -> Self {
        let before = problems.count();
        problems.check_fields(
            value,
            "an input",
            &["entity", "required", "multiple", "description"],
        );
        let entity = problems.text(value.get("entity"), "`entity`");
        if entity.is_none() && problems.count() == before {
            let problem =
                Diagnostic::new(format!("the input `{}` names no `entity`", key.text)).at(span);
            problems.report(problem.help("add one, as in `{entity: k8s.cluster.v1}`"));
        }
        let multiple = problems
            .flag(value.get("multiple"), "`multiple`")
            .unwrap_or(false);
        Self {
            name: key.text.to_string(),
            description: problems
                .text(value.get("description"), "`description`")
                .unwrap_or_default()
                .to_owned(),
            entity: entity.map(str::to_owned),
            span: value.get("entity").map(|node| node.span.clone()),
            required: problems
                .flag(value.get("required"), "`required`")
                .unwrap_or(!multiple),
            multiple,
        }
    }
}
