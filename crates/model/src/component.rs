//! The component contract.

use std::sync::OnceLock;

use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Context, EntityType, Error, Result, flatten::read_args, json};

/// A component written in Rust: a pure function from args, inputs and observations to objects and
/// outputs.
///
/// A unit is called several times in one run, as answers to its questions arrive, and must give the
/// same result for the same answers. Doc comments on the three types become the reference, the
/// editor schema and the designer's forms.
pub trait Unit: 'static {
    /// The type id and how the component is presented.
    const META: Meta;
    /// What the user writes under `args`.
    type Args: DeserializeOwned + JsonSchema;
    /// One field for each input: an entity, an `Option` of one, or a `Vec`.
    type Inputs: DeserializeOwned + JsonSchema;
    /// One field for each output: entities or plain values.
    type Outputs: Serialize + JsonSchema;

    /// Declares the instance's objects in `cx` and returns its outputs.
    fn run(cx: &mut Context<'_>, args: Self::Args, inputs: Self::Inputs) -> Result<Self::Outputs>;
}

/// The inputs of a unit that has none.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct NoInputs {}

/// How a component is named and presented.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Meta {
    /// The type id, such as `k8s.namespace.v1`.
    pub id: &'static str,
    /// A short name for people.
    pub title: &'static str,
    /// The palette's heading.
    pub category: &'static str,
    /// The name of a Lucide icon.
    pub icon: &'static str,
    /// What it is for, in a few sentences of Markdown.
    pub description: &'static str,
    /// Whether it holds the credentials of a cluster or provider, which even `destroy` needs.
    pub connects: bool,
}

impl Meta {
    /// A component with a default category and icon.
    pub const fn new(id: &'static str, title: &'static str, description: &'static str) -> Self {
        Self { id, title, description, category: "Custom", icon: "box", connects: false }
    }

    /// Sets the palette's heading and the icon.
    #[must_use]
    pub const fn shown(self, category: &'static str, icon: &'static str) -> Self {
        Self { category, icon, ..self }
    }

    /// Marks a component that calls [`Context::provide`].
    #[must_use]
    pub const fn connects(self) -> Self {
        Self { connects: true, ..self }
    }
}

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the project file.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The entity that it carries; none for a plain value or a map.
    pub entity: Option<EntityType>,
    /// Whether it is always there.
    pub required: bool,
    /// Whether it is a list.
    pub multiple: bool,
}

/// A registered unit, with its types erased.
pub struct Component {
    /// How it is named and presented.
    pub meta: Meta,
    run: fn(&mut Context<'_>, &Value, &Value) -> Result<Value>,
    describe: fn() -> Description,
    // Native Kubernetes schemas are large, so a run builds only those of the components that it uses.
    description: OnceLock<Description>,
}

struct Description {
    args: Value,
    inputs: Value,
    outputs: Value,
    input_ports: Vec<Port>,
    output_ports: Vec<Port>,
}

impl Component {
    /// Erases the types of `U`.
    pub fn of<U: Unit>() -> Self {
        Self { meta: U::META, run: run::<U>, describe: describe::<U>, description: OnceLock::new() }
    }

    /// Calls the unit.
    pub fn run(&self, cx: &mut Context<'_>, args: &Value, inputs: &Value) -> Result<Value> {
        (self.run)(cx, args, inputs)
    }

    /// The JSON Schema of its args, with its own `$defs`.
    pub fn args_schema(&self) -> &Value {
        &self.description().args
    }

    /// The JSON Schema of its inputs, with its own `$defs`.
    pub fn inputs_schema(&self) -> &Value {
        &self.description().inputs
    }

    /// The JSON Schema of its outputs, with its own `$defs`.
    pub fn outputs_schema(&self) -> &Value {
        &self.description().outputs
    }

    /// Its inputs, in the order of declaration.
    pub fn inputs(&self) -> &[Port] {
        &self.description().input_ports
    }

    /// Its outputs, in the order of declaration.
    pub fn outputs(&self) -> &[Port] {
        &self.description().output_ports
    }

    fn description(&self) -> &Description {
        self.description.get_or_init(self.describe)
    }
}

impl std::fmt::Debug for Component {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.meta.id)
    }
}

fn run<U: Unit>(cx: &mut Context<'_>, args: &Value, inputs: &Value) -> Result<Value> {
    let args = read_args(args)?;
    let inputs = U::Inputs::deserialize(inputs).map_err(|error| Error::new(error).at("inputs"))?;
    let outputs = U::run(cx, args, inputs)?;
    // Outputs mean nothing while a question is open, and turning them into JSON is a third of a call.
    if cx.is_waiting() { Ok(Value::Null) } else { Ok(serde_json::to_value(outputs)?) }
}

fn describe<U: Unit>() -> Description {
    fn schema<T: JsonSchema>() -> Value {
        SchemaGenerator::default().into_root_schema_for::<T>().to_value()
    }
    let (inputs, outputs) = (schema::<U::Inputs>(), schema::<U::Outputs>());
    let (input_ports, output_ports) = (ports(&inputs), ports(&outputs));
    Description { args: schema::<U::Args>(), inputs, outputs, input_ports, output_ports }
}

fn ports(root: &Value) -> Vec<Port> {
    let required = json::items(&root["required"]);
    let port = |(name, schema): (&String, &Value)| {
        let content = unwrap(root, schema);
        let items = content.get("items").map(|items| unwrap(root, items));
        Port {
            name: name.clone(),
            description: json::text(&schema["description"]).to_owned(),
            entity: EntityType::of(items.unwrap_or(content)),
            required: required.iter().any(|field| field == name),
            multiple: items.is_some(),
        }
    };
    json::entries(&root["properties"]).map(port).collect()
}

/// Looks through references and `Option`s.
fn unwrap<'a>(root: &'a Value, schema: &'a Value) -> &'a Value {
    if EntityType::of(schema).is_some() {
        return schema;
    }
    let referenced = schema["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
    let optional = match schema["anyOf"].as_array().map(Vec::as_slice) {
        Some([some, none]) if none["type"] == "null" => Some(some),
        _ => None,
    };
    referenced.or(optional).map_or(schema, |inner| unwrap(root, inner))
}
