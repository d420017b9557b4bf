//! A document that remembers how and where each value was written.

use std::sync::Arc;

use serde_json::Value;

use super::{Scalar, Span};

/// A value with its aliases and merge keys resolved. Clones share their content.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub span: Span,
    pub kind: Kind,
    /// Whether something in it, such as a repeated key, was reported and leaves its meaning in doubt.
    pub flawed: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Scalar(Scalar),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Scalar,
    /// Where the key is.
    pub span: Span,
    pub value: Node,
}

impl Node {
    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar(scalar) if scalar.is_null())
    }

    /// The value under `key`, if this is a map that has it.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Kind::Map(entries) = &self.kind else { return None };
        entries.iter().find(|entry| &*entry.key.text == key).map(|entry| &entry.value)
    }

    /// Its text, if this is a scalar.
    pub(crate) fn text(&self) -> Option<&str> {
        if let Kind::Scalar(scalar) = &self.kind { Some(&scalar.text) } else { None }
    }

    /// What it means to kubectl.
    pub(crate) fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(scalar) => scalar.to_value(),
            Kind::List(items) => items.iter().map(Self::to_value).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|entry| (entry.key.to_key(), entry.value.to_value())).collect()
            }
        }
    }
}
