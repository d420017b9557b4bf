//! Works out which bytes an edit replaces, and with what. Each edit returns the new text,
//! unverified.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Document, LaterKeys, Step, lines};
use crate::yaml::{
    Kind, Node,
    emit::{self, Style},
    layout::Child,
};

/// One child of a collection.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) parent: &'a Node,
    pub(super) index: usize,
}

impl<'a> Place<'a> {
    pub(super) fn child(self) -> &'a Child {
        &self.parent.children()[self.index]
    }
}

impl Document {
    /// The style of the text that is there.
    pub(super) fn style(&self) -> Style {
        let json = !self.root().children().is_empty()
            && serde_json::from_str::<IgnoredAny>(self.content()).is_ok();
        Style {
            indent: self.indent(),
            json,
            ..Style::HANDWRITTEN
        }
    }

    /// Writes the part of `wanted` at `path`, as deep down as the text has nodes.
    ///
    /// To set `a.b.c` in `a: {x: 1}`, this appends `b: {c: …}` to `a`. In `a: *shared` it
    /// replaces all of `a`.
    pub(super) fn write(
        &self,
        path: &[Step],
        mut wanted: &Value,
        style: Style,
        later: LaterKeys,
    ) -> String {
        let mut node = self.root();
        let mut deepest = None;
        for (depth, step) in path.iter().enumerate() {
            let part = match step {
                Step::Key(key) => &wanted[key],
                Step::Index(index) => &wanted[index],
            };
            let later = later(&path[..=depth]);
            let is_later =
                |child: &&Child| child.key.as_deref().is_some_and(|it| later.contains(&it));
            let next = node.children().iter().find(is_later);
            let place = match (node.position(step), node.children().last()) {
                (Some(index), _) => Place {
                    parent: node,
                    index,
                },
                (None, None) => break,
                (None, _) if let Some(next) = next => {
                    return self.insert(node, next, step.key(), part, style);
                }
                (None, Some(last)) if node.is_block() => {
                    return self.append_to_block(node, last, &style.child(step.key(), part));
                }
                (None, Some(last)) => {
                    return self.append_to_flow(node, last, &style.flow_child(step.key(), part));
                }
            };
            node = &place.child().node;
            wanted = part;
            deepest = Some(place);
        }
        match deepest {
            Some(place) => self.replace(place, wanted, style),
            None => self.replace_root(&style.block(wanted)),
        }
    }

    fn replace_root(&self, new: &str) -> String {
        let range = self.root().range();
        if !range.is_empty() {
            return self.spliced(range, new);
        }
        let end = self.content().len();
        let gap = if lines::before(self.content(), end).is_empty() {
            ""
        } else {
            "\n"
        };
        self.spliced(end..end, &format!("{gap}{new}\n"))
    }

    /// Puts a new entry before `next` and the comments about it, and spaces it alike.
    fn insert(
        &self,
        parent: &Node,
        next: &Child,
        key: Option<&str>,
        value: &Value,
        style: Style,
    ) -> String {
        let head = next.head.start;
        let new = match (parent.is_block(), self.starts_line(next)) {
            (true, _) => style.child(key, value),
            (false, true) => style.flow_child(key, value) + ",",
            (false, false) => {
                return self.spliced(head..head, &(style.flow_child(key, value) + ", "));
            }
        };
        let column = self.column(next);
        // The comments above a document's first key are about the document.
        let is_first_key = self
            .root()
            .children()
            .first()
            .is_some_and(|it| std::ptr::eq(it, next));
        if is_first_key || !self.starts_line(next) {
            let margin = " ".repeat(column);
            return self.spliced(
                head..head,
                &format!("{}\n{margin}", lines::hang(&new, column)),
            );
        }
        let start = self.start_of(next);
        let margin = lines::before(self.content(), head);
        let gap = if self.follows_blank_line(next) {
            "\n\n"
        } else {
            "\n"
        };
        self.spliced(
            start..start,
            &format!("{margin}{}{gap}", lines::hang(&new, column)),
        )
    }

    fn append_to_block(&self, parent: &Node, last: &Child, new: &str) -> String {
        let spaced =
            !parent.has_one_entry() && last.node.is_block() && self.follows_blank_line(last);
        let gap = if spaced { "\n\n" } else { "\n" };
        let end = self.end_of(last);
        self.spliced(
            end..end,
            &lines::hang(&format!("{gap}{new}"), self.column(last)),
        )
    }

    /// Where the last child has a line to itself, so does the new one, with a final comma
    /// if that had one.
    fn append_to_flow(&self, parent: &Node, last: &Child, new: &str) -> String {
        let text = self.content();
        let end = last.node.range().end;
        let line_end = lines::end(text, end);
        if !self.starts_line(last) || line_end >= parent.range().end {
            return self.spliced(end..end, &format!(", {new}"));
        }
        let rest = &text[end..line_end];
        let margin = lines::before(text, last.head.start);
        if rest.trim_start().starts_with(',') {
            self.spliced(line_end..line_end, &format!("\n{margin}{new},"))
        } else {
            self.spliced(end..line_end, &format!(",{rest}\n{margin}{new}"))
        }
    }

    fn replace(&self, place: Place<'_>, value: &Value, style: Style) -> String {
        let text = self.content();
        let Child { key, head, node } = place.child();
        let range = node.range();
        if let Some(quoted) = value
            .as_str()
            .and_then(|new| emit::quoted_like(&text[range.clone()], new))
        {
            return self.spliced(range, &quoted);
        }
        if !place.parent.is_block() && range.is_empty() {
            return self.spliced(head.end..range.end, &format!(": {}", style.flow(value)));
        }
        let bracketed = !node.is_block() && !node.children().is_empty();
        if !place.parent.is_block() || bracketed {
            return self.spliced(range, &style.flow(value));
        }
        let body = style.after_head(key.is_some(), value);
        if !node.is_block() && !range.is_empty() && !body.contains('\n') {
            return self.spliced(range, &style.block(value));
        }
        // The comment on the entry's first line is about the entry, and so outlives its value.
        let line = head.end..lines::end(text, head.end);
        let comment = match self.file.comments.iter().find(|start| line.contains(start)) {
            Some(start) => &text[text[..*start].trim_end().len()..line.end],
            None => "",
        };
        let (first, rest) = body.split_at(body.find('\n').unwrap_or(body.len()));
        let body = lines::hang(
            &format!("{first}{comment}{rest}"),
            self.column(place.child()),
        );
        self.spliced(head.end..lines::end(text, range.end), &body)
    }

    /// Removes a child with its comments.
    pub(super) fn cut(&self, place: Place<'_>) -> String {
        if !place.parent.is_block() {
            return self.cut_from_flow(place);
        }
        let text = self.content();
        let child = place.child();
        let mut end = lines::next(text, self.end_of(child));
        if let Some(next) = place.parent.children().get(place.index + 1)
            && !self.starts_line(child)
        {
            // The child shares its line with a dash, which the next one takes over.
            return if is_blank(text, end..next.head.start) {
                self.spliced(child.head.start..next.head.start, "")
            } else {
                self.spliced(text[..child.head.start].trim_end().len()..end, "\n")
            };
        }
        // The comments above a document's first key are about the document.
        let is_first_key = std::ptr::eq(place.parent, self.root()) && place.index == 0;
        let mut start = if is_first_key {
            lines::start(text, child.head.start)
        } else {
            self.start_of(child)
        };
        // Of the blank lines on both sides, one goes.
        let below = &text[end..lines::next(text, end)];
        if below.trim().is_empty() {
            match lines::above(text, start).filter(|line| line.trim().is_empty()) {
                Some(blank) => start -= blank.len(),
                None if place.index == 0 => end += below.len(),
                None => {}
            }
        }
        self.spliced(start..end, "")
    }

    fn cut_from_flow(&self, place: Place<'_>) -> String {
        let text = self.content();
        let child = place.child();
        let after_value = text[child.node.range().end..].trim_start_matches(' ');
        let after_comma = after_value
            .strip_prefix(',')
            .map(|rest| rest.trim_start_matches(' '));
        let end = text.len() - after_comma.unwrap_or(after_value).len();
        // A child with no comma after it takes the one before it along, as JSON requires.
        let comma_before = self.comma_before(place).filter(|_| after_comma.is_none());
        if self.starts_line(child) && text[end..].starts_with(['#', '\r', '\n']) {
            let start = self.start_of(child);
            let mut cut = self.spliced(start..lines::next(text, end), "");
            if let Some(comma) = comma_before {
                cut.remove(comma);
            }
            return cut;
        }
        match comma_before.filter(|comma| is_blank(text, comma + 1..child.head.start)) {
            Some(comma) => self.spliced(comma..child.node.range().end, ""),
            None if text[end..].starts_with('#') => self.spliced(child.head.start..end, " "),
            None => self.spliced(child.head.start..end, ""),
        }
    }

    /// The comma that directly follows the previous child of a flow collection.
    fn comma_before(&self, place: Place<'_>) -> Option<usize> {
        let previous = &place.parent.children()[place.index.checked_sub(1)?];
        let rest = self.content()[previous.node.range().end..].trim_start();
        rest.starts_with(',')
            .then(|| self.content().len() - rest.len())
    }

    /// A child's value as it is written, at the left margin.
    pub(super) fn excerpt(&self, place: Place<'_>) -> String {
        let text = self.content();
        let child = place.child();
        let range = child.node.range();
        let Some(first) = first_block_child(&child.node) else {
            return lines::dedent(&text[range], self.column(child));
        };
        let start = if self.starts_line(first) {
            lines::next(text, child.head.end)
        } else {
            range.start
        };
        lines::dedent(
            text.get(start..self.end_of(child)).unwrap_or_default(),
            self.column(first),
        )
    }

    /// Puts the text of `new` in place of a child's value: the reverse of [`Self::excerpt`].
    pub(super) fn paste(&self, place: Place<'_>, new: &Self) -> String {
        let text = self.content();
        let child = place.child();
        let range = child.node.range();
        let column = self.column(child);
        let source = new.content().trim_end();
        let is_block_collection = first_block_child(new.root()).is_some();
        match first_block_child(&child.node) {
            Some(first) if is_block_collection && self.starts_line(first) => {
                // Only a list may start in the column of its key.
                let column = if self.column(first) > column || source.starts_with('-') {
                    self.column(first)
                } else {
                    column + self.indent()
                };
                let start = lines::end(text, child.head.end);
                self.spliced(
                    start..self.end_of(child),
                    &lines::hang(&format!("\n{source}"), column),
                )
            }
            None if !is_block_collection && !range.is_empty() => {
                self.spliced(range, &lines::hang(source, column + 2))
            }
            _ => {
                let end = lines::end(text, range.end);
                let comment = if child.node.is_block() {
                    ""
                } else {
                    &text[range.end..end]
                };
                let colon = if child.key.is_some() { ":" } else { "" };
                let body = if is_block_collection {
                    format!("{colon}{comment}\n{source}")
                } else {
                    format!("{colon} {source}{comment}")
                };
                self.spliced(
                    child.head.end..end,
                    &lines::hang(&body, column + self.indent()),
                )
            }
        }
    }

    /// The text with `new` in place of `range`, in the file's kind of line break.
    pub(super) fn spliced(&self, range: Range<usize>, new: &str) -> String {
        let text = self.content();
        [
            &text[..range.start],
            &lines::with_breaks_of(text, new),
            &text[range.end..],
        ]
        .concat()
    }

    pub(super) fn starts_line(&self, child: &Child) -> bool {
        lines::before(self.content(), child.head.start)
            .trim()
            .is_empty()
    }

    fn column(&self, child: &Child) -> usize {
        lines::before(self.content(), child.head.start).len()
    }

    /// The column of the comment on the line that starts at `start`, if that is all the line holds.
    fn comment_column(&self, start: usize) -> Option<usize> {
        let margin = lines::margin(&self.content()[start..]);
        self.file
            .comments
            .binary_search(&(start + margin))
            .is_ok()
            .then_some(margin)
    }

    /// The start of a child's first line, counting the comments right above it.
    fn start_of(&self, child: &Child) -> usize {
        let mut start = lines::start(self.content(), child.head.start);
        while let Some(line) = lines::above(self.content(), start)
            && self.comment_column(start - line.len()) == Some(self.column(child))
        {
            start -= line.len();
        }
        start
    }

    /// The end of a child's last line, counting the comments that are indented under it.
    fn end_of(&self, child: &Child) -> usize {
        let text = self.content();
        let mut end = lines::end(text, child.node.range().end);
        while let Some(column) = self.comment_column(lines::next(text, end))
            && column > self.column(child)
        {
            end = lines::end(text, lines::next(text, end));
        }
        end
    }

    fn follows_blank_line(&self, child: &Child) -> bool {
        lines::above(self.content(), self.start_of(child))
            .is_some_and(|line| line.trim().is_empty())
    }

    /// How far the file indents a nested map.
    fn indent(&self) -> usize {
        let maps = self
            .root()
            .children()
            .iter()
            .filter(|child| matches!(child.node.kind, Kind::Map(_)));
        let mut indents = maps.filter_map(|map| {
            self.column(first_block_child(&map.node)?)
                .checked_sub(self.column(map))
        });
        indents
            .find(|indent| *indent > 0)
            .unwrap_or(Style::HANDWRITTEN.indent)
    }
}

/// An empty key or value is placed at the end of the token before it, so `range` may be reversed.
fn is_blank(text: &str, range: Range<usize>) -> bool {
    text.get(range)
        .is_none_or(|between| between.trim().is_empty())
}

/// The first child, if `node` is a block collection.
fn first_block_child(node: &Node) -> Option<&Child> {
    node.children().first().filter(|_| node.is_block())
}
