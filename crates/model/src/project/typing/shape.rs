//! JSON Schemas boiled down to what the loader asks of them.

use std::ops::Index;

use indexmap::IndexMap;
use serde_json::Value;

use crate::{EntityType, project::suggest};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShapeId(pub(super) usize);

/// The shape of a place that no schema describes.
pub(crate) const ANY: ShapeId = ShapeId(0);

/// Every shape of one load. They refer to one another by id, as schemas may be recursive.
pub(crate) struct Shapes(pub(super) Vec<Shape>);

/// What a place accepts.
#[derive(Default)]
pub(crate) struct Shape {
    pub any: bool,
    pub nullable: bool,
    /// Whether it holds a credential.
    pub secret: bool,
    pub(super) choices: Vec<Choice>,
}

pub(super) struct Choice {
    pub form: Form,
    pub entity: Option<EntityType>,
}

pub(crate) enum Form {
    Bool,
    Number { whole: bool, minimum: Option<f64>, maximum: Option<f64> },
    Text,
    Path,
    Quantity,
    Enum(Vec<Value>),
    List(ShapeId),
    Object(Object),
}

#[derive(Default)]
pub(crate) struct Object {
    pub fields: IndexMap<String, ShapeId>,
    pub required: Vec<String>,
    /// The shape of any other field; none if there may be no other.
    pub rest: Option<ShapeId>,
}

impl Default for Shapes {
    fn default() -> Self {
        Self(vec![Shape { any: true, ..Shape::default() }])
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
    pub(crate) fn peel(&self, id: ShapeId) -> (ShapeId, bool) {
        match self[id].choices.as_slice() {
            [Choice { form: Form::List(items), .. }] => (*items, true),
            _ => (id, false),
        }
    }
}

impl Shape {
    pub(crate) fn forms(&self) -> impl Iterator<Item = &Form> {
        self.choices.iter().map(|choice| &choice.form)
    }

    pub(crate) fn entities(&self) -> impl Iterator<Item = &EntityType> {
        self.choices.iter().filter_map(|choice| choice.entity.as_ref())
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.forms().filter_map(|form| if let Form::Object(object) = form { Some(object) } else { None })
    }

    /// The shape of a declared field.
    pub(crate) fn field(&self, name: &str) -> Option<ShapeId> {
        self.objects().find_map(|object| object.fields.get(name).copied())
    }

    /// The shape of its items, if it may be a list.
    pub(crate) fn items(&self) -> Option<ShapeId> {
        self.forms().find_map(|form| if let Form::List(items) = form { Some(*items) } else { None })
    }

    /// The values of its enums, as they would be written.
    pub(super) fn words(&self) -> Vec<String> {
        let values =
            self.forms().flat_map(|form| if let Form::Enum(values) = form { &values[..] } else { &[] });
        values.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).collect()
    }

    /// What it accepts, in words.
    pub(crate) fn describe(&self) -> String {
        let mut parts = Vec::new();
        for Choice { form, entity } in &self.choices {
            let part = match (form, entity) {
                (Form::Object(_), Some(entity)) => format!("a `{}`", entity.id),
                (Form::Object(_), None) => "a map".to_owned(),
                (Form::List(_), _) => "a list".to_owned(),
                (Form::Bool, _) => "`true` or `false`".to_owned(),
                (Form::Number { whole: true, .. }, _) => "a whole number".to_owned(),
                (Form::Number { .. }, _) => "a number".to_owned(),
                (Form::Text, _) => "text".to_owned(),
                (Form::Path, _) => "a path".to_owned(),
                (Form::Quantity, _) => "a quantity such as `500m`, `2` or `512Mi`".to_owned(),
                (Form::Enum(_), _) => suggest::list(self.words().iter().map(String::as_str), "or"),
            };
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        match (parts.is_empty(), self.any) {
            (_, true) => "a value".to_owned(),
            (true, _) => "left out".to_owned(),
            _ => parts.join(" or "),
        }
    }
}

impl Form {
    pub(crate) fn is_scalar(&self) -> bool {
        !matches!(self, Self::List(_) | Self::Object(_))
    }
}
