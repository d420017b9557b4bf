//! YAML nodes with their places in the text, and paths to them.

use std::{fmt, ops::Range, sync::Arc};

use serde::Deserialize;
use serde_json::{Map, Value};

/// One step of a path.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
pub(crate) enum Step {
    Index(usize),
    Key(String),
}

impl Step {
    pub(crate) fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Index(_) => None,
        }
    }

    pub(crate) fn join(path: &[Self]) -> String {
        path.iter().map(Self::to_string).collect::<Vec<_>>().join(".")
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

#[derive(Clone)]
pub(crate) struct Node {
    pub(super) kind: Kind,
    /// Its content, without anchor, tag, or the comments around it.
    pub(super) span: Range<usize>,
    /// Whether its extent depends on indentation rather than on brackets or quotes.
    pub(super) block: bool,
}

#[derive(Clone)]
pub(super) enum Kind {
    Scalar { text: String, plain: bool },
    Alias(Arc<Value>),
    Map(Vec<Entry>),
    List(Vec<Entry>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) key: Option<String>,
    /// The key or the dash; empty for an item between brackets.
    pub(super) head: Range<usize>,
    pub(super) node: Node,
}

impl Node {
    /// Its meaning. A number that JSON would print differently, such as `1.10`, stays text.
    pub(crate) fn value(&self) -> Value {
        match &self.kind {
            Kind::Scalar { text, plain: true } => match text.as_str() {
                "" | "~" | "null" | "Null" | "NULL" => Value::Null,
                "true" | "True" | "TRUE" => true.into(),
                "false" | "False" | "FALSE" => false.into(),
                _ => (text.parse::<serde_json::Number>().ok())
                    .filter(|number| number.to_string() == *text)
                    .map_or_else(|| text.as_str().into(), Value::Number),
            },
            Kind::Scalar { text, .. } => text.as_str().into(),
            Kind::Alias(value) => Value::clone(value),
            Kind::List(items) => items.iter().map(|item| item.node.value()).collect(),
            Kind::Map(entries) => {
                let mut fields = Map::new();
                for entry in entries {
                    match (entry.key.as_deref().unwrap_or_default(), entry.node.value()) {
                        ("<<", Value::Array(bases)) => {
                            bases.into_iter().for_each(|base| inherit(&mut fields, base))
                        }
                        ("<<", base) => inherit(&mut fields, base),
                        (key, value) => drop(fields.insert(key.to_owned(), value)),
                    }
                }
                fields.into()
            }
        }
    }

    /// The text of a scalar, without quotes and escapes.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub(crate) fn has_one_entry(&self) -> bool {
        self.entries().len() == 1
    }

    /// The node that is written at `path`, not counting aliases.
    pub(crate) fn at(&self, path: &[Step]) -> Option<&Self> {
        path.iter().try_fold(self, |node, step| Some(&node.entries()[node.position(step)?].node))
    }

    pub(super) fn entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Map(entries) | Kind::List(entries) => entries,
            Kind::Scalar { .. } | Kind::Alias(_) => &[],
        }
    }

    pub(super) fn position(&self, step: &Step) -> Option<usize> {
        match (&self.kind, step) {
            (Kind::Map(entries), Step::Key(key)) => {
                entries.iter().position(|entry| entry.key.as_ref() == Some(key))
            }
            (Kind::List(items), Step::Index(index)) => (*index < items.len()).then_some(*index),
            _ => None,
        }
    }

    /// Visits the scalars that are values, in the order of the text.
    pub(crate) fn each_scalar(&self, path: &mut Vec<Step>, visit: &mut dyn FnMut(&[Step], &Self)) {
        if matches!(self.kind, Kind::Scalar { .. }) {
            visit(path, self);
        }
        for (index, entry) in self.entries().iter().enumerate() {
            path.push(entry.key.clone().map_or(Step::Index(index), Step::Key));
            entry.node.each_scalar(path, visit);
            path.pop();
        }
    }
}

fn inherit(fields: &mut Map<String, Value>, base: Value) {
    if let Value::Object(base) = base {
        for (key, value) in base {
            fields.entry(key).or_insert(value);
        }
    }
}

/// The part of `value` at `path`.
pub(super) fn reach<'a>(value: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, step| match step {
        Step::Key(key) => value.get_mut(key),
        Step::Index(index) => value.get_mut(index),
    })
}

/// Like [`reach`], but adds what is missing.
pub(super) fn make<'a>(value: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, step| {
        if value.is_null() {
            *value = if step.key().is_some() { Map::new().into() } else { Value::Array(Vec::new()) };
        }
        match (value, step) {
            (Value::Object(fields), Step::Key(key)) => Some(fields.entry(key).or_insert(Value::Null)),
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
pub(super) fn take(value: &mut Value, path: &[Step], entry: &Step) -> bool {
    match (reach(value, path), entry) {
        (Some(Value::Object(fields)), Step::Key(key)) => fields.shift_remove(key).is_some(),
        (Some(Value::Array(items)), Step::Index(index)) if *index < items.len() => {
            items.remove(*index);
            true
        }
        _ => false,
    }
}
