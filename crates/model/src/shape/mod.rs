//! JSON Schemas with `$ref`, `allOf`, `anyOf` and `oneOf` resolved.
//!
//! Only `compile` reads a schema's keywords. The loader, the ports of a component, the
//! editor schema, the reference and the designer's forms all work from the shapes, and so
//! agree on what a place takes.
//!
//! For example, the schema of `Option<Port>`, where `Port` is an untagged enum of a
//! number and a struct, becomes one nullable [`Shape`] with two choices: a
//! [`Form::Number`] and a [`Form::Object`].

mod compile;
#[cfg(test)]
mod tests;

use std::ops::Index;

use indexmap::IndexMap;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value};
use ts_rs::TS;

use crate::EntityType;

/// How the names of Kubernetes' own definitions start.
const KUBERNETES: &str = "io.k8s.";

/// The index of a shape among its `Shapes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
pub struct ShapeId(usize);

/// The shape of a place that no schema describes.
pub const ANY: ShapeId = ShapeId(0);

/// Shapes that refer to one another by id, as schemas may be recursive. The first takes any value.
#[derive(Clone, Debug, Serialize, TS)]
pub struct Shapes(Vec<Shape>);

/// The shapes of one schema.
#[derive(Clone, Debug, Serialize, TS)]
pub struct ResolvedSchema {
    /// The shape of each place in it.
    pub shapes: Shapes,
    /// The shape of the whole value.
    pub root: ShapeId,
}

/// What a place accepts.
#[derive(Clone, Debug, Default, Serialize, TS)]
pub struct Shape {
    /// Whether it accepts every value.
    pub any: bool,
    /// Whether it accepts null.
    pub nullable: bool,
    /// Whether it holds a credential.
    pub secret: bool,
    /// Whether it is a Kubernetes field that stands among a component's own.
    pub native: bool,
    /// The documentation of the field, or else of its type.
    pub description: Option<String>,
    /// What applies when it is left out.
    pub default: Option<Value>,
    /// The ways to write it, other than null.
    pub choices: Vec<Choice>,
}

/// One way to write a value.
#[derive(Clone, Debug, Serialize, TS)]
pub struct Choice {
    /// What sort of value it is.
    pub form: Form,
    /// The entity that it stands for.
    #[serde(skip)]
    pub entity: Option<EntityType>,
    /// The name of the schema's definition that it comes from; empty if it is written in place.
    #[serde(skip)]
    pub definition: String,
    /// The documentation of this alternative alone, such as that of an enum's variant.
    #[serde(skip)]
    pub description: Option<String>,
    /// The keywords that shapes leave to a validator, such as `pattern`: a map for each
    /// schema that has any.
    #[serde(skip)]
    pub other_keywords: Vec<Map<String, Value>>,
}

/// A sort of value.
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(tag = "kind", content = "of", rename_all = "camelCase")]
pub enum Form {
    /// `true` or `false`.
    Bool,
    /// A number.
    Number {
        /// Whether it must be an integer.
        whole: bool,
        /// The least that is allowed.
        minimum: Option<f64>,
        /// The most that is allowed.
        maximum: Option<f64>,
    },
    /// Any text.
    Text,
    /// A path that starts at the file that holds it, or a URL.
    Path,
    /// A Kubernetes quantity, such as `512Mi`.
    Quantity,
    /// One of these scalars.
    Enum(Vec<Value>),
    /// A list of items of this shape.
    List(ShapeId),
    /// A map.
    Object(Object),
}

/// The fields of a map. Two that have fields are equal only if they come from the same schema.
#[derive(Clone, Debug, Default, PartialEq, Serialize, TS)]
#[ts(rename = "ObjectShape")]
pub struct Object {
    /// The declared fields, in the order of declaration.
    pub fields: IndexMap<String, ShapeId>,
    /// The names of those that must be there.
    pub required: Vec<String>,
    /// Those that restrict something, so that to leave one unset allows more.
    #[serde(skip)]
    pub restrictions: Vec<(String, Restriction)>,
    /// Set if everything in it restricts, however deep, as in a selector.
    #[serde(skip)]
    pub throughout: Option<Restriction>,
    /// The shape of any other field; none if there may be no other.
    pub rest: Option<ShapeId>,
}

/// What becomes of a restricting field when a reference has no value to give it, as when
/// its instance is left out. A null that someone has written still leaves it unset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restriction {
    /// It is the empty list, which allows nothing.
    Empty,
    /// That is an error.
    Error,
}

impl Restriction {
    const KEYWORD: &str = "x-when-missing";
    const THROUGHOUT: &str = "x-restricts-throughout";

    /// For `#[schemars(transform)]` on the field.
    pub fn empty(schema: &mut schemars::Schema) {
        schema.insert(Self::KEYWORD.into(), "empty".into());
    }

    /// Likewise.
    pub fn error(schema: &mut schemars::Schema) {
        schema.insert(Self::KEYWORD.into(), "error".into());
    }

    /// For a type in which every part restricts: none may be missing.
    pub fn throughout(schema: &mut schemars::Schema) {
        schema.insert(Self::THROUGHOUT.into(), true.into());
    }

    fn of(schema: &Value) -> Option<Self> {
        let word = schema[Self::KEYWORD].as_str()?;
        Some(if word == "empty" {
            Self::Empty
        } else {
            Self::Error
        })
    }
}

/// One step from a value to a part of it.
#[derive(Clone, Copy, Debug)]
pub enum Segment<'a> {
    /// To the field with this key.
    Key(&'a str),
    /// To any item of a list.
    Item,
}

/// The JSON Schema of `T`, with its own `$defs`.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    SchemaGenerator::default()
        .into_root_schema_for::<T>()
        .to_value()
}

impl Default for Shapes {
    fn default() -> Self {
        Self(vec![Shape {
            any: true,
            ..Shape::default()
        }])
    }
}

impl Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        &self.0[id.0]
    }
}

impl Shapes {
    /// The shape of the items and true, for a shape that is always a list; else itself and false.
    pub(crate) fn unwrap_list(&self, id: ShapeId) -> (ShapeId, bool) {
        match self[id].choices.as_slice() {
            [
                Choice {
                    form: Form::List(items),
                    ..
                },
            ] => (*items, true),
            _ => (id, false),
        }
    }

    /// Where `segment` leads from any choice of any of `places`.
    fn step(&self, places: &[ShapeId], segment: Segment<'_>) -> Vec<ShapeId> {
        let part = |form: &Form| match (form, segment) {
            (Form::Object(object), Segment::Key(key)) => {
                object.fields.get(key).copied().or(object.rest)
            }
            (Form::List(item), Segment::Item) => Some(*item),
            _ => None,
        };
        let mut parts: Vec<_> = places
            .iter()
            .flat_map(|id| self[*id].forms())
            .filter_map(part)
            .collect();
        parts.sort_unstable_by_key(|id| id.0);
        parts.dedup();
        parts
    }
}

impl ResolvedSchema {
    /// Resolves a schema that refers only to parts of itself.
    pub fn new(schema: &Value) -> Self {
        let mut shapes = Shapes::default();
        let root = shapes.add(schema);
        Self { shapes, root }
    }

    /// Every shape that the value at `path` may have; several where the way leads through a union.
    pub fn at<'a>(
        &self,
        path: impl IntoIterator<Item = Segment<'a>>,
    ) -> impl Iterator<Item = &Shape> {
        let places = path.into_iter().fold(vec![self.root], |places, next| {
            self.shapes.step(&places, next)
        });
        places.into_iter().map(|id| &self.shapes[id])
    }

    /// Whether the value at `path` may be a credential, or a part of one.
    pub fn is_secret(&self, path: &[Segment<'_>]) -> bool {
        (0..=path.len()).any(|length| {
            self.at(path[..length].iter().copied())
                .any(|shape| shape.secret)
        })
    }
}

impl Shape {
    /// The form of each choice.
    pub fn forms(&self) -> impl Iterator<Item = &Form> {
        self.choices.iter().map(|choice| &choice.form)
    }

    pub(crate) fn entities(&self) -> impl Iterator<Item = &EntityType> {
        self.choices
            .iter()
            .filter_map(|choice| choice.entity.as_ref())
    }

    /// The maps that it may be.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.forms().filter_map(|form| {
            if let Form::Object(object) = form {
                Some(object)
            } else {
                None
            }
        })
    }

    /// The declared fields of every map that it may be.
    pub fn fields(&self) -> impl Iterator<Item = (&str, ShapeId)> {
        self.objects()
            .flat_map(|object| &object.fields)
            .map(|(name, id)| (name.as_str(), *id))
    }

    /// The shape of a declared field.
    pub fn field(&self, name: &str) -> Option<ShapeId> {
        self.objects()
            .find_map(|object| object.fields.get(name).copied())
    }

    /// The shape of its items, if it may be a list.
    pub fn items(&self) -> Option<ShapeId> {
        self.forms().find_map(|form| {
            if let Form::List(items) = form {
                Some(*items)
            } else {
                None
            }
        })
    }
}

impl Choice {
    /// The name of its type, such as `Container`, if that is one of Kubernetes' own.
    pub fn kubernetes_type(&self) -> Option<&str> {
        self.definition.strip_prefix(KUBERNETES)?.rsplit('.').next()
    }
}

impl Form {
    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self, Self::List(_) | Self::Object(_))
    }
}
