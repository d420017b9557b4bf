//! A document that remembers how and where each value was written.

use std::{ops::Range, sync::Arc};

use serde_json::Value;

use super::{
    Scalar, Span,
    layout::{Child, Form, Layout},
};

/// A value with its aliases and merge keys resolved. Clones share their content.
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) span: Span,
    pub(crate) kind: Kind,
    /// Whether something in it, such as a repeated key, was reported and leaves its
    /// meaning in doubt.
    pub(crate) flawed: bool,
    /// Recorded only for the editor, so that large manifests do not pay for it.
    pub(super) layout: Option<Arc<Layout>>,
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
    /// A map with this one's entries, and then those of `more` whose keys it lacks.
    pub(crate) fn or(&self, more: &[Entry]) -> Self {
        let added = more.iter().filter(|it| self.get(&it.key.text).is_none());
        self.with_entries(self.entries().iter().chain(added).cloned().collect())
    }

    /// A map of `entries` in its place.
    pub(crate) fn with_entries(&self, entries: Vec<Entry>) -> Self {
        Self {
            kind: Kind::Map(entries.into()),
            layout: None,
            ..self.clone()
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar(scalar) if scalar.is_null())
    }

    /// Its entries; none unless this is a map.
    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The value under `key`, if this is a map that has it.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries()
            .iter()
            .find(|entry| &*entry.key.text == key)
            .map(|entry| &entry.value)
    }

    /// Its text without quotes and escapes, if this is a scalar.
    pub fn text(&self) -> Option<&str> {
        if let Kind::Scalar(scalar) = &self.kind {
            Some(&scalar.text)
        } else {
            None
        }
    }

    /// What it means to kubectl.
    pub(crate) fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(scalar) => scalar.to_value(),
            Kind::List(items) => items.iter().map(Self::to_value).collect(),
            Kind::Map(entries) => entries
                .iter()
                .map(|entry| (entry.key.to_key(), entry.value.to_value()))
                .collect(),
        }
    }

    /// What it means to someone who edits it: `NO`, `007` and `1.10` stay text, and so do all keys.
    pub fn value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(scalar) => scalar.to_lossless_value(),
            Kind::List(items) => items.iter().map(Self::value).collect(),
            Kind::Map(entries) => entries
                .iter()
                .map(|entry| (&*entry.key.text, entry.value.value()))
                .collect(),
        }
    }

    /// The bytes of its content, without anchor, tag, or the comments around it.
    pub(super) fn range(&self) -> Range<usize> {
        self.layout
            .as_ref()
            .map_or_else(|| self.span.range(), |layout| layout.range.clone())
    }

    pub(super) fn is_block(&self) -> bool {
        self.layout
            .as_ref()
            .is_some_and(|layout| layout.form == Form::Block)
    }

    pub(super) fn is_alias(&self) -> bool {
        self.layout
            .as_ref()
            .is_some_and(|layout| layout.form == Form::Alias)
    }

    /// The children that are written in it. An alias has none.
    pub(super) fn children(&self) -> &[Child] {
        self.layout.as_ref().map_or(&[], |layout| &layout.children)
    }
}
