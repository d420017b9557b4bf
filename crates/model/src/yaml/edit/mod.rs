//! Lossless edits of YAML text.
//!
//! An edit replaces the bytes of the node that it is about and no others. Its result is
//! read back, and refused unless it means exactly what was asked.

mod lines;
mod path;
mod splice;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, path::Path, sync::Arc};

use serde_json::Value;

pub use self::path::Step;
use self::splice::Place;
use super::{Kind, Node, Scalar, Source, decode, emit::Style, parse};
use crate::project::Diagnostic;

type Result<T> = std::result::Result<T, EditError>;

/// The keys that usually come after the last one of a path, in the same map.
pub type LaterKeys = fn(&[Step]) -> &'static [&'static str];

/// Why a text cannot be edited, or an edit was refused. Paths are written with dots.
#[derive(Clone, Debug, thiserror::Error)]
pub enum EditError {
    /// The text does not parse. This says where and why, and does not quote the text.
    #[error("{0}")]
    Invalid(String),
    /// The text has more documents than expected.
    #[error("this holds several YAML documents: keep one")]
    SeveralDocuments,
    /// This path leads through a scalar, or past the end of a list.
    #[error("`{0}` is not in the file")]
    Missing(String),
    /// The map has this key already.
    #[error("`{0}` is taken: choose another name")]
    Taken(String),
    /// The edit at this path would change other values too.
    #[error("`{0}` cannot be changed alone, as when a YAML anchor shares it")]
    Shared(String),
}

impl From<Diagnostic> for EditError {
    fn from(mut problem: Diagnostic) -> Self {
        // The location would name a file, and a document has no name.
        problem.location = None;
        Self::Invalid(match problem.span() {
            Some(span) => format!("line {}, column {}: {problem}", span.line(), span.column()),
            None => problem.to_string(),
        })
    }
}

/// A YAML document within the text of its file. Each edit returns a new one.
///
/// ```
/// # use lodestate_model::yaml::Document;
/// let before = Document::parse("replicas: 1 # for now\n")?;
/// let after = before.set(&["replicas".into()], 3.into())?;
/// assert_eq!(after.text(), "replicas: 3 # for now\n");
/// # Ok::<(), lodestate_model::yaml::EditError>(())
/// ```
#[derive(Clone)]
pub struct Document {
    file: Arc<File>,
    /// Which of the file's documents this is.
    index: usize,
}

struct File {
    /// The text as it is saved, with its byte order mark if it has one.
    saved: String,
    /// The text without the mark, in which all positions are counted.
    source: Arc<Source>,
    /// The documents that are not empty, or else one that is.
    roots: Vec<Node>,
    /// Where each comment starts, in ascending order.
    comments: Vec<usize>,
}

impl File {
    fn parse(saved: String) -> Result<Arc<Self>> {
        let source = Source::new("", Path::new(""), decode(saved.as_bytes())?);
        let (mut roots, comments) = parse::for_editing(&source)?;
        if roots.iter().all(Node::is_null) {
            roots.truncate(1);
        } else {
            roots.retain(|root| !root.is_null());
        }
        if roots.is_empty() {
            let end = source.text.len();
            let kind = Kind::Scalar(Scalar::plain(""));
            roots.push(Node {
                span: source.span(end..end),
                kind,
                flawed: false,
                layout: None,
            });
        }
        Ok(Arc::new(Self {
            saved,
            source,
            roots,
            comments,
        }))
    }
}

impl Document {
    /// The only document of `text`.
    pub fn parse(text: impl Into<String>) -> Result<Self> {
        let file = File::parse(text.into())?;
        if file.roots.len() > 1 {
            return Err(EditError::SeveralDocuments);
        }
        Ok(Self { file, index: 0 })
    }

    /// The documents of `text`, of which there is at least one. An edit of one leaves the
    /// others alone.
    pub fn parse_all(text: impl Into<String>) -> Result<Vec<Self>> {
        let file = File::parse(text.into())?;
        Ok((0..file.roots.len())
            .map(|index| Self {
                file: file.clone(),
                index,
            })
            .collect())
    }

    /// The text of the whole file.
    pub fn text(&self) -> &str {
        &self.file.saved
    }

    /// The outermost node.
    pub fn root(&self) -> &Node {
        &self.file.roots[self.index]
    }

    /// What the document means, with aliases and merge keys expanded: see [`Node::value`].
    pub fn value(&self) -> Value {
        self.root().value()
    }

    /// The value at `path`; null if there is none.
    pub fn get(&self, path: &[Step]) -> Value {
        self.root()
            .resolve(path)
            .map(Node::value)
            .unwrap_or_default()
    }

    /// The path of the scalar at a line and a column in characters, both from 1.
    pub fn path_at(&self, line: usize, column: usize) -> Option<Vec<Step>> {
        let text = self.content();
        let start = (1..line).fold(0, |at, _| lines::next(text, at));
        let offset = start + text[start..].char_indices().nth(column.checked_sub(1)?)?.0;
        let mut found = None;
        self.root().each_scalar(&mut Vec::new(), &mut |path, node| {
            if node.range().contains(&offset) {
                found = Some(path.to_vec());
            }
        });
        found
    }

    /// Sets a value, creating the maps above it. An index just past a list's end appends.
    pub fn set(&self, path: &[Step], value: Value) -> Result<Self> {
        self.set_before(path, value, |_| &[])
    }

    /// The same, where a new key goes before the first of the keys that `later` gives for its path.
    pub fn set_before(&self, path: &[Step], value: Value, later: LaterKeys) -> Result<Self> {
        let wanted = self.value_with(path, value)?;
        if wanted == self.value() {
            return Ok(self.clone());
        }
        let style = self.style();
        // A literal block swallows deeply indented comments below it, which quotes never do.
        let quoting = Style {
            literal_blocks: false,
            ..style
        };
        let attempt =
            |style| self.verified(&self.write(path, &wanted, style, later), &wanted, path);
        attempt(style).or_else(|_| attempt(quoting))
    }

    /// Removes an entry together with the comments on it and right above it.
    pub fn remove(&self, path: &[Step]) -> Result<Self> {
        let mut wanted = self.value();
        let Some((last, above)) = path.split_last() else {
            return Ok(self.clone());
        };
        if !path::remove(&mut wanted, above, last) {
            return Ok(self.clone());
        }
        let style = Style {
            literal_blocks: false,
            ..self.style()
        };
        let text = match self.place(path) {
            Some(place) if !place.parent.has_one_entry() => self.cut(place),
            // Cutting first keeps the comments in the collection that are not about this entry.
            Some(place)
                if !above.is_empty()
                    && place.parent.is_block()
                    && self.starts_line(place.child()) =>
            {
                let emptied = self.reparse(&self.cut(place)).map_err(|_| shared(path))?;
                emptied.write(above, &wanted, style, |_| &[])
            }
            _ => self.write(above, &wanted, style, |_| &[]),
        };
        self.verified(&text, &wanted, path)
    }

    /// Removes as many of these entries as can go in one pass, and at least one. They are in the
    /// order of the text, and none is inside another. The paths of those that stay may change.
    pub fn remove_some(&self, paths: &[Vec<Step>]) -> Result<Self> {
        let Some(last) = paths.last() else {
            return Ok(self.clone());
        };
        let (mut text, mut wanted) = (self.content().to_owned(), self.value());
        let mut untouched = text.len() + 1;
        let mut left = HashMap::new();
        for path in paths.iter().rev() {
            let (Some(place), Some((step, above))) = (self.place(path), path.split_last()) else {
                continue;
            };
            let left = left
                .entry(Step::join(above))
                .or_insert(place.parent.children().len());
            // A collection that is emptied has to be written anew.
            if *left == 1 {
                continue;
            }
            let cut = self.cut(place);
            let (range, new) = lines::difference(self.content(), &cut);
            if range.end < untouched {
                (untouched, *left) = (range.start, *left - 1);
                text.replace_range(range, new);
                path::remove(&mut wanted, above, step);
            }
        }
        let at_once = self.verified(&text, &wanted, last).ok();
        at_once
            .filter(|_| text != self.content())
            .map_or_else(|| self.remove(last), Ok)
    }

    /// Gives a key another name, in place.
    pub fn rename(&self, path: &[Step], name: &str) -> Result<Self> {
        let place = self.place(path).ok_or_else(|| shared(path))?;
        if place.parent.get(name).is_some() {
            return Err(EditError::Taken(name.to_owned()));
        }
        let child = place.child();
        let mut wanted = self.value();
        if let Some(Value::Object(fields)) = path::find(&mut wanted, &path[..path.len() - 1])
            && let Some(value) = child.key.as_ref().and_then(|key| fields.remove(key))
        {
            fields.insert(name.to_owned(), value);
        }
        self.verified(
            &self.spliced(child.head.clone(), &self.style().flow_text(name)),
            &wanted,
            path,
        )
    }

    /// The text of the node at `path`, moved to the left margin.
    pub fn source(&self, path: &[Step]) -> String {
        if path.is_empty() {
            return self.content().to_owned();
        }
        if let Some(place) = self
            .place(path)
            .filter(|place| !place.child().node.is_alias())
        {
            return self.excerpt(place);
        }
        self.root()
            .resolve(path)
            .map(|node| Style::HANDWRITTEN.block(&node.value()))
            .unwrap_or_default()
    }

    /// Puts YAML text, comments and all, at `path`.
    pub fn set_source(&self, path: &[Step], source: &str) -> Result<Self> {
        if path.is_empty() {
            return self.reparse(&lines::with_breaks_of(self.content(), source));
        }
        let new = Self::parse(source)?;
        let wanted = self.value_with(path, new.value())?;
        let with_place = if self.place(path).is_some() {
            self.clone()
        } else {
            self.set(path, new.value())?
        };
        if let Some(place) = with_place.place(path)
            && let Ok(pasted) = self.verified(&with_place.paste(place, &new), &wanted, path)
        {
            return Ok(pasted);
        }
        // Between brackets only bracketed text fits, so there the value is written afresh.
        self.set(path, new.value())
    }

    /// Replaces the text of scalars. `rewrite` gets each one's path, node and source.
    pub fn rewrite(
        &self,
        mut rewrite: impl FnMut(&[Step], &Node, &str) -> Option<String>,
    ) -> Result<Self> {
        let old = self.content();
        let mut new = String::new();
        let mut copied = 0;
        self.root().each_scalar(&mut Vec::new(), &mut |path, node| {
            let range = node.range();
            if let Some(replacement) = rewrite(path, node, &old[range.clone()]) {
                new.extend([&old[copied..range.start], &replacement]);
                copied = range.end;
            }
        });
        if copied == 0 {
            Ok(self.clone())
        } else {
            self.reparse(&(new + &old[copied..]))
        }
    }

    /// The text that positions refer to.
    fn content(&self) -> &str {
        &self.file.source.text
    }

    fn value_with(&self, path: &[Step], value: Value) -> Result<Value> {
        let mut wanted = self.value();
        let missing = || EditError::Missing(Step::join(path));
        *path::find_or_create(&mut wanted, path).ok_or_else(missing)? = value;
        Ok(wanted)
    }

    fn place(&self, path: &[Step]) -> Option<Place<'_>> {
        let (last, above) = path.split_last()?;
        let parent = self.root().at(above)?;
        Some(Place {
            parent,
            index: parent.position(last)?,
        })
    }

    /// This document in a file whose content has changed.
    fn reparse(&self, content: &str) -> Result<Self> {
        let byte_order_mark = self.text().strip_suffix(self.content()).unwrap_or_default();
        let file = File::parse([byte_order_mark, content].concat())?;
        if file.roots.len() != self.file.roots.len() {
            return Err(EditError::SeveralDocuments);
        }
        Ok(Self {
            file,
            index: self.index,
        })
    }

    /// Like [`Self::reparse`], but refuses the edit at `path` unless the result means `wanted`.
    fn verified(&self, content: &str, wanted: &Value, path: &[Step]) -> Result<Self> {
        self.reparse(content)
            .ok()
            .filter(|edited| edited.value() == *wanted)
            .ok_or_else(|| shared(path))
    }
}

fn shared(path: &[Step]) -> EditError {
    EditError::Shared(Step::join(path))
}
