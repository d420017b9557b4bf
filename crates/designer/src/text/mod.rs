//! Lossless edits of YAML text.
//!
//! An edit replaces the bytes of the node that it is about and no others. Its result is read back,
//! and refused unless it means exactly what was asked.

mod emit;
mod lines;
mod parse;
mod splice;
#[cfg(test)]
mod tests;
mod tree;

use serde_json::Value;

use self::{emit::Strings, splice::Place};
pub(crate) use self::{
    emit::flow as inline,
    tree::{Node, Step},
};
use crate::{Error, Result};

/// The text of a YAML file, and where each of its nodes is.
#[derive(Clone)]
pub(crate) struct Document {
    text: String,
    root: Node,
    comments: Vec<usize>,
}

impl Document {
    pub(crate) fn parse(text: impl Into<String>) -> Result<Self> {
        let text = text.into();
        let (root, comments) = parse::parse(&text)?;
        Ok(Self { text, root, comments })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn root(&self) -> &Node {
        &self.root
    }

    /// What the document means, with aliases and merge keys expanded.
    pub(crate) fn value(&self) -> Value {
        self.root.value()
    }

    /// The value at `path`; null if there is none.
    pub(crate) fn get(&self, path: &[Step]) -> Value {
        tree::reach(&mut self.value(), path).map(Value::take).unwrap_or_default()
    }

    /// The path of the scalar at a line and a column in characters, both from 1.
    pub(crate) fn path_at(&self, line: usize, column: usize) -> Option<Vec<Step>> {
        let start = (1..line).fold(lines::after_mark(&self.text), |at, _| lines::next(&self.text, at));
        let offset = start + self.text[start..].char_indices().nth(column.checked_sub(1)?)?.0;
        let mut found = None;
        self.root.each_scalar(&mut Vec::new(), &mut |path, node| {
            if node.span.contains(&offset) {
                found = Some(path.to_vec());
            }
        });
        found
    }

    /// Sets a value, creating the maps above it. An index just past a list's end appends.
    pub(crate) fn set(&self, path: &[Step], value: Value) -> Result<Self> {
        let wanted = self.with_value(path, value)?;
        if wanted == self.value() {
            return Ok(self.clone());
        }
        // A literal block swallows deeply indented comments below it, which quotes never do.
        self.checked(self.write(path, &wanted, Strings::Literal), &wanted, path)
            .or_else(|_| self.checked(self.write(path, &wanted, Strings::Quoted), &wanted, path))
    }

    /// Removes an entry together with the comments on it and right above it.
    pub(crate) fn remove(&self, path: &[Step]) -> Result<Self> {
        let mut wanted = self.value();
        let Some((last, above)) = path.split_last() else { return Ok(self.clone()) };
        if !tree::take(&mut wanted, above, last) {
            return Ok(self.clone());
        }
        match self.place(path) {
            Some(place) if place.parent.entries().len() > 1 => self.checked(self.cut(place), &wanted, path),
            _ => self.checked(self.write(above, &wanted, Strings::Quoted), &wanted, path),
        }
    }

    /// Gives a key another name, in place.
    pub(crate) fn rename(&self, path: &[Step], name: &str) -> Result<Self> {
        let (Some(place), Some((_, above))) = (self.place(path), path.split_last()) else {
            return Err(shared(path));
        };
        if place.parent.value().get(name).is_some() {
            return Err(Error::new(format!("`{name}` is taken: choose another name")));
        }
        let mut wanted = self.value();
        if let Some(Value::Object(fields)) = tree::reach(&mut wanted, above)
            && let Some(value) = place.entry().key.as_ref().and_then(|key| fields.remove(key))
        {
            fields.insert(name.to_owned(), value);
        }
        self.checked(self.spliced(place.entry().head.clone(), &emit::key(name)), &wanted, path)
    }

    /// The text of the node at `path`, moved to the left margin.
    pub(crate) fn source(&self, path: &[Step]) -> String {
        if path.is_empty() {
            return self.text.clone();
        }
        match self.place(path) {
            Some(place) => self.excerpt(place),
            None => {
                tree::reach(&mut self.value(), path).map(|value| emit::document(value)).unwrap_or_default()
            }
        }
    }

    /// Puts YAML text, comments and all, at `path`.
    pub(crate) fn set_source(&self, path: &[Step], source: &str) -> Result<Self> {
        if path.is_empty() {
            return Self::parse(lines::with_breaks_of(&self.text, source));
        }
        let value = Self::parse(source)?.value();
        let wanted = self.with_value(path, value.clone())?;
        let present = if self.place(path).is_some() { self.clone() } else { self.set(path, value.clone())? };
        let pasted = present.place(path).map(|place| present.paste(place, source));
        // Between brackets only bracketed text fits, so there the value is written afresh.
        pasted
            .and_then(|text| self.checked(text, &wanted, path).ok())
            .map_or_else(|| self.set(path, value), Ok)
    }

    /// Replaces the text of scalars. `rewrite` gets each one's path, node and source.
    pub(crate) fn rewrite(
        &self,
        mut rewrite: impl FnMut(&[Step], &Node, &str) -> Option<String>,
    ) -> Result<Self> {
        let (mut text, mut done) = (String::new(), 0);
        self.root.each_scalar(&mut Vec::new(), &mut |path, node| {
            if let Some(new) = rewrite(path, node, &self.text[node.span.clone()]) {
                text.push_str(&self.text[done..node.span.start]);
                text.push_str(&new);
                done = node.span.end;
            }
        });
        if done == 0 { Ok(self.clone()) } else { Self::parse(text + &self.text[done..]) }
    }

    fn with_value(&self, path: &[Step], value: Value) -> Result<Value> {
        let mut wanted = self.value();
        let missing = || Error::new(format!("`{}` is not in the file", Step::join(path)));
        *tree::make(&mut wanted, path).ok_or_else(missing)? = value;
        Ok(wanted)
    }

    fn place(&self, path: &[Step]) -> Option<Place<'_>> {
        let (last, above) = path.split_last()?;
        let parent = self.root.at(above)?;
        Some(Place { parent, index: parent.position(last)? })
    }

    fn checked(&self, text: String, wanted: &Value, path: &[Step]) -> Result<Self> {
        Self::parse(text).ok().filter(|result| result.value() == *wanted).ok_or_else(|| shared(path))
    }
}

fn shared(path: &[Step]) -> Error {
    Error::new(format!(
        "`{}` cannot be changed alone, as when a YAML anchor shares it: edit it in the YAML view",
        Step::join(path)
    ))
}
