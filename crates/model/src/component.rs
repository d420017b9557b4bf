//! The component contract.

use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use ts_rs::TS;

use crate::{
    Closeness, Context, EntityType, Error, Result,
    flatten::read_args,
    shape::{ResolvedSchema, schema_of},
};

/// A component written in Rust: a pure function from args, inputs and observations to
/// objects and outputs.
///
/// A unit is called several times in one run, as answers to its questions arrive, and
/// must give the same result for the same answers. Doc comments on the three types become
/// the reference, the editor schema and the designer's forms.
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
        Self {
            id,
            title,
            description,
            category: "Custom",
            icon: "box",
            connects: false,
        }
    }

    /// Sets the palette's heading and the icon.
    #[must_use]
    pub const fn shown(self, category: &'static str, icon: &'static str) -> Self {
        Self {
            category,
            icon,
            ..self
        }
    }

    /// Marks a component that calls [`Context::provide`].
    #[must_use]
    pub const fn connects(self) -> Self {
        Self {
            connects: true,
            ..self
        }
    }
}

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[ts(rename = "PortDescription")]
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

impl Port {
    /// How well the entity of `output` fits this input; none if it does not, or either
    /// has no entity.
    pub fn closeness(&self, output: &Self) -> Option<Closeness> {
        output.entity.as_ref()?.closeness(&self.entity.as_ref()?.id)
    }
}

/// A registered unit, with its types erased.
pub struct Component {
    /// How it is named and presented.
    pub meta: Meta,
    run: fn(&mut Context<'_>, &Value, &Value) -> Result<Value>,
    describe: fn() -> Description,
    // Native Kubernetes schemas are large, so a run builds only those of the components
    // that it uses.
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
        Self {
            meta: U::META,
            run: run::<U>,
            describe: describe::<U>,
            description: OnceLock::new(),
        }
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
    // Outputs mean nothing while a question is open, and turning them into JSON is a
    // third of a call.
    if cx.is_waiting() {
        Ok(Value::Null)
    } else {
        Ok(serde_json::to_value(outputs)?)
    }
}

fn describe<U: Unit>() -> Description {
    let inputs = schema_of::<U::Inputs>();
    let outputs = schema_of::<U::Outputs>();
    Description {
        args: schema_of::<U::Args>(),
        input_ports: ports(&inputs),
        output_ports: ports(&outputs),
        inputs,
        outputs,
    }
}

/// A port for each field of a struct of inputs or outputs.
fn ports(schema: &Value) -> Vec<Port> {
    let ResolvedSchema { shapes, root } = ResolvedSchema::new(schema);
    let Some(object) = shapes[root].objects().next() else {
        return Vec::new();
    };
    let mut ports = Vec::new();
    for (name, id) in &object.fields {
        let (content, multiple) = shapes.unwrap_list(*id);
        let choices = &shapes[content].choices;
        let first = choices.first().and_then(|choice| choice.entity.as_ref());
        let entity = first.filter(|_| choices.iter().all(|choice| choice.entity.as_ref() == first));
        ports.push(Port {
            name: name.clone(),
            description: shapes[*id].description.clone().unwrap_or_default(),
            entity: entity.cloned(),
            required: object.required.contains(name),
            multiple,
        });
    }
    ports
}
