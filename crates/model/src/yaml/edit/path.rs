//! Paths to the parts of a node or of a value.

use std::fmt;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::yaml::{Kind, Node};

/// One step of a path.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
pub enum Step {
    /// A list's item, from 0.
    Index(usize),
    /// A map's entry.
    Key(String),
}

impl Step {
    /// The key, if this step is into a map.
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Index(_) => None,
        }
    }

    /// The path with dots between its steps, for a message.
    pub fn join(path: &[Self]) -> String {
        path.iter()
            .map(Self::to_string)
            .collect::<Vec<_>>()
            .join(".")
    }
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => index.fmt(formatter),
            Self::Key(key) => key.fmt(formatter),
        }
    }
}

impl Node {
    /// Whether this is a collection in which exactly one entry or item is written.
    pub fn has_one_entry(&self) -> bool {
        self.children().len() == 1
    }

    /// The node that is written at `path`, following no alias or merge key.
    pub fn at(&self, path: &[Step]) -> Option<&Self> {
        path.iter().try_fold(self, |node, step| {
            Some(&node.children()[node.position(step)?].node)
        })
    }

    /// Visits each scalar that is written as a value, in the order of the text. `path`
    /// leads to this node.
    pub fn each_scalar(&self, path: &mut Vec<Step>, visit: &mut dyn FnMut(&[Step], &Self)) {
        if matches!(self.kind, Kind::Scalar(_)) && !self.is_alias() {
            visit(path, self);
        }
        for (index, child) in self.children().iter().enumerate() {
            path.push(child.key.clone().map_or(Step::Index(index), Step::Key));
            child.node.each_scalar(path, visit);
            path.pop();
        }
    }

    /// The node that counts at `path`, through aliases and merge keys.
    pub(super) fn resolve(&self, path: &[Step]) -> Option<&Self> {
        path.iter()
            .try_fold(self, |node, step| match (&node.kind, step) {
                (Kind::List(items), Step::Index(index)) => items.get(*index),
                (_, step) => node.get(step.key()?),
            })
    }

    /// The index of the written child that `step` leads to.
    pub(super) fn position(&self, step: &Step) -> Option<usize> {
        let children = self.children();
        match (&self.kind, step) {
            (Kind::Map(_), Step::Key(key)) => children
                .iter()
                .position(|child| child.key.as_ref() == Some(key)),
            (Kind::List(_), Step::Index(index)) => (*index < children.len()).then_some(*index),
            _ => None,
        }
    }
}

/// The part of `value` at `path`.
pub(super) fn find<'a>(value: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, step| match step {
        Step::Key(key) => value.get_mut(key),
        Step::Index(index) => value.get_mut(index),
    })
}

/// Like [`find`], but adds what is missing.
pub(super) fn find_or_create<'a>(value: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, step| {
        if value.is_null() {
            *value = if step.key().is_some() {
                Map::new().into()
            } else {
                Value::Array(Vec::new())
            };
        }
        match (value, step) {
            (Value::Object(fields), Step::Key(key)) => {
                Some(fields.entry(key).or_insert(Value::Null))
            }
            (Value::Array(items), Step::Index(index)) => {
                if *index == items.len() {
                    items.push(Value::Null);
                }
                items.get_mut(*index)
            }
            _ => None,
        }
    })
}

/// Removes an entry of the collection at `path`, and says whether it was there.
pub(super) fn remove(value: &mut Value, path: &[Step], entry: &Step) -> bool {
    match (find(value, path), entry) {
        (Some(Value::Object(fields)), Step::Key(key)) => fields.shift_remove(key).is_some(),
        (Some(Value::Array(items)), Step::Index(index)) if *index < items.len() => {
            items.remove(*index);
            true
        }
        _ => false,
    }
}
