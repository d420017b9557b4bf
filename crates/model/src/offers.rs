//! What a project offers to others: the `outputs` at its top.
//!
//! They become the args of one more instance, whose unit declares a ConfigMap beside the state,
//! and a Secret for each output that holds a secret. So they are planned, applied, pruned and
//! rolled back like any object.
//!
//! The reader's loader cannot know their types, so the values carry *tags*, which are taken off
//! before a unit sees them. A database connection is offered as:
//!
//! ```json
//! {"$entity": "postgresql.connection.v1 endpoints=network.l4-endpoint.v1",
//!  "host": "db.data.svc", "password": {"$withheld": ""}}
//! ```

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    EntityType, Inclusion, MASK, Question, Target, entity,
    shape::{ANY, ResolvedSchema, ShapeId, Shapes, schema_of},
};

/// The unit that declares the objects. No project can name it.
pub const WRITER: &str = "project.offer.v1";
/// The name of its instance.
pub const INSTANCE: &str = "outputs";
/// The unit that reads them.
pub const READER: &str = "project.outputs.v1";
/// The ConfigMap's annotation with its [`Header`].
pub const ANNOTATION: &str = "lodestate.dev/outputs";
/// The format of the objects that this version writes.
pub const FORMAT: u64 = 1;
/// The Secret's key that has the whole output.
pub const VALUE_KEY: &str = "value";
/// The Secret's key that lists the secrets in it.
pub const SECRETS_KEY: &str = "secrets";

/// In an entity, the field that has its type id, followed by those that it extends, and by
/// `FIELD=ID` for each that it includes.
pub const ENTITY: &str = "$entity";
/// The only field of what takes the place of a part that the reader cannot have. It says why.
pub const WITHHELD: &str = "$withheld";
/// In the reader's outputs, all as anyone can read it. That is what the reader's state keeps.
pub const PUBLIC: &str = "$public";
/// In the reader's outputs when there is no cluster, a mock of each entity by its type id.
pub const MOCKS: &str = "$mocks";

/// What the ConfigMap says beside the outputs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    /// See [`FORMAT`].
    pub format: u64,
    /// The project's id for the cluster that has the ConfigMap. A reader may have another.
    pub cluster: String,
    /// The hosts of its database servers that admit the clients of other projects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
}

/// Reads the outputs of another project.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadOffer {
    /// The cluster of its state.
    pub target: Target,
    /// The namespace of its state.
    pub namespace: String,
    /// Its name, followed by `.` and the environment if there is one.
    pub project: String,
    /// The outputs whose secrets may be needed; none for all.
    pub used: Option<BTreeSet<String>>,
}

impl Question for ReadOffer {
    const TOPIC: &'static str = "offer";
    /// None with no cluster.
    type Answer = Option<Offer>;
}

/// The outputs of another project.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Offer {
    /// What goes with them.
    pub header: Header,
    /// All of them, without their secrets.
    pub public: Map<String, Value>,
    /// The same, with the secrets that are used and may be read.
    pub values: Map<String, Value>,
    /// Those secrets.
    pub secrets: Vec<String>,
}

/// The name of the ConfigMap of the project with this id.
pub fn config_map_name(project: &str) -> String {
    format!("{INSTANCE}.{project}")
}

/// The name of the Secret of its `output`.
pub fn secret_name(project: &str, output: &str) -> String {
    let output = output.to_ascii_lowercase().replace('_', "-");
    format!("{INSTANCE}.{project}.{output}")
}

/// `value`, which is a `T`, with a tag in each entity.
pub fn tagged<T: JsonSchema>(mut value: Value) -> Value {
    let ResolvedSchema { shapes, root } = ResolvedSchema::new(&schema_of::<T>());
    tag(&mut value, root, &shapes);
    value
}

/// Gives each entity in `value`, which has the shape `id`, its tag.
pub(crate) fn tag(value: &mut Value, id: ShapeId, shapes: &Shapes) {
    let shape = &shapes[id];
    match value {
        Value::Array(all) if let Some(item) = shape.items() => {
            all.iter_mut().for_each(|it| tag(it, item, shapes));
        }
        Value::Object(fields) if !shape.any => {
            for (name, field) in fields.iter_mut() {
                let rest = || shape.objects().find_map(|object| object.rest);
                tag(
                    field,
                    shape.field(name).or_else(rest).unwrap_or(ANY),
                    shapes,
                );
            }
            if let Some(entity) = shape.entities().next() {
                let mut words = [std::slice::from_ref(&entity.id), &entity.extends[..]].concat();
                for Inclusion { field, types } in &entity.includes {
                    words.extend(types.iter().map(|id| format!("{field}={id}")));
                }
                fields.shift_insert(0, ENTITY.to_owned(), words.join(" ").into());
            }
        }
        _ => {}
    }
}

/// The type of `value`, if it is tagged as an entity.
pub fn entity_of(value: &Value) -> Option<EntityType> {
    let mut words = value.get(ENTITY)?.as_str()?.split(' ');
    let own = entity(words.next()?, "");
    Some(words.fold(own, |own, word| match word.split_once('=') {
        Some((field, id)) => own.includes(field, &[id]),
        None => own.extends(&[word]),
    }))
}

/// What stands for a part that the reader cannot have.
pub fn withheld(reason: &str) -> Value {
    json!({WITHHELD: reason})
}

/// Why a part of `value` is withheld, if one is.
pub fn withheld_within(value: &Value) -> Option<&str> {
    match value {
        Value::Object(fields) => {
            let own = fields.get(WITHHELD).and_then(Value::as_str);
            own.or_else(|| fields.values().find_map(withheld_within))
        }
        Value::Array(items) => items.iter().find_map(withheld_within),
        _ => None,
    }
}

/// Visits `value` and then all its parts, as `visit` has left them.
pub fn each_part(value: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    visit(value);
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| each_part(it, visit)),
        Value::Array(items) => items.iter_mut().for_each(|it| each_part(it, visit)),
        _ => {}
    }
}

/// `value` without its tags, and with the mask for what is withheld.
pub fn untagged(mut value: Value) -> Value {
    each_part(&mut value, &mut |part| match part {
        Value::Object(fields) if fields.contains_key(WITHHELD) => *part = MASK.into(),
        Value::Object(fields) => fields.retain(|key, _| !is_tag(key)),
        _ => {}
    });
    value
}

/// Whether a field of this name is one of this module's, and no part of a value.
pub fn is_tag(key: &str) -> bool {
    [ENTITY, PUBLIC, MOCKS].contains(&key)
}
