//! Works out which bytes an edit replaces, and with what.

use std::ops::Range;

use serde_json::Value;

use super::{
    Document,
    emit::{self, Strings, Style},
    lines,
    tree::{Entry, Kind, Node, Step},
};

/// An entry of a collection.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) parent: &'a Node,
    pub(super) index: usize,
}

impl<'a> Place<'a> {
    pub(super) fn entry(self) -> &'a Entry {
        &self.parent.entries()[self.index]
    }
}

impl Document {
    /// The text with the part of `wanted` at `path` written in, as deep down as the text has nodes.
    pub(super) fn write(&self, path: &[Step], mut wanted: &Value, strings: Strings) -> String {
        let style = Style { indent: self.indent(), strings };
        let (mut node, mut place) = (&self.root, None);
        for step in path {
            let part = match step {
                Step::Key(key) => &wanted[key],
                Step::Index(index) => &wanted[index],
            };
            match node.position(step) {
                Some(index) => place = Some(Place { parent: node, index }),
                None if node.entries().is_empty() => break,
                None => return self.append(node, step.key(), part, style),
            }
            (node, wanted) = (place.map_or(node, |place| &place.entry().node), part);
        }
        match place {
            Some(place) => self.replace(place, wanted, style),
            None if node.span.is_empty() => {
                let gap = if lines::before(&self.text, self.text.len()).is_empty() { "" } else { "\n" };
                let end = self.text.len();
                self.spliced(end..end, &format!("{gap}{}\n", emit::block(wanted, style)))
            }
            None => self.spliced(node.span.clone(), &emit::block(wanted, style)),
        }
    }

    fn append(&self, parent: &Node, key: Option<&str>, value: &Value, style: Style) -> String {
        let Some(last) = parent.entries().last() else { return self.text.clone() };
        let column = self.column(last);
        if !parent.block {
            let entry = key.map(|key| emit::key(key) + ": ").unwrap_or_default() + &emit::flow(value);
            let end = last.node.span.end;
            if !self.starts_line(last) || lines::end(&self.text, end) >= parent.span.end {
                return self.spliced(end..end, &format!(", {entry}"));
            }
            let line = end..lines::end(&self.text, end);
            let rest = &self.text[line.clone()];
            let (comma, trailing) = if rest.trim_start().starts_with(',') { ("", ",") } else { (",", "") };
            return self.spliced(line, &format!("{comma}{rest}\n{}{entry}{trailing}", " ".repeat(column)));
        }
        let spaced = parent.entries().len() > 1 && last.node.block && self.is_spaced(last);
        let entry = format!("{}{}", if spaced { "\n\n" } else { "\n" }, emit::entry(key, value, style));
        let end = self.end_of(last);
        self.spliced(end..end, &lines::hang(&entry, column))
    }

    fn replace(&self, place: Place<'_>, value: &Value, style: Style) -> String {
        let Entry { key, head, node } = place.entry();
        let bracketed = !node.block && !node.entries().is_empty();
        if !place.parent.block && node.span.is_empty() {
            return self.spliced(head.end..node.span.end, &format!(": {}", emit::flow(value)));
        }
        if !place.parent.block || bracketed {
            return self.spliced(node.span.clone(), &emit::flow(value));
        }
        let body = emit::body(key.is_some(), value, style);
        if !node.block && !node.span.is_empty() && !body.contains('\n') {
            return self.spliced(node.span.clone(), &emit::block(value, style));
        }
        // The comment on the entry's first line is about the entry, and so outlives its value.
        let line = head.end..lines::end(&self.text, head.end);
        let comment = self.comments.iter().find(|start| line.contains(start));
        let comment = comment.map_or("", |start| &self.text[self.text[..*start].trim_end().len()..line.end]);
        let (first, rest) = body.split_at(body.find('\n').unwrap_or(body.len()));
        let body = lines::hang(&format!("{first}{comment}{rest}"), self.column(place.entry()));
        self.spliced(head.end..lines::end(&self.text, node.span.end), &body)
    }

    /// The text without one of several entries.
    pub(super) fn cut(&self, place: Place<'_>) -> String {
        let (text, entry) = (self.text.as_str(), place.entry());
        let next = place.parent.entries().get(place.index + 1);
        if !place.parent.block {
            return self.cut_from_brackets(place);
        }
        if let (Some(next), false) = (next, self.starts_line(entry)) {
            // The entry shares its line with a dash, which the next one takes over.
            let end = lines::next(text, self.end_of(entry));
            return match text[end..next.head.start].trim() {
                "" => self.spliced(entry.head.start..next.head.start, ""),
                _ => self.spliced(text[..entry.head.start].trim_end().len()..end, "\n"),
            };
        }
        // What stands above a file's first key is about the file.
        let top = std::ptr::eq(place.parent, &self.root) && place.index == 0;
        let mut start = if top { lines::start(text, entry.head.start) } else { self.start_of(entry) };
        let mut end = lines::next(text, self.end_of(entry));
        let below = &text[end..lines::next(text, end)];
        match lines::above(text, start).filter(|line| line.trim().is_empty()) {
            Some(blank) if below.trim().is_empty() => start -= blank.len(),
            None if place.index == 0 && below.trim().is_empty() => end += below.len(),
            _ => {}
        }
        self.spliced(start..end, "")
    }

    fn cut_from_brackets(&self, place: Place<'_>) -> String {
        let (text, entry) = (self.text.as_str(), place.entry());
        let after = text[entry.node.span.end..].trim_start_matches(' ');
        let rest = after.strip_prefix(',').map(|rest| rest.trim_start_matches(' '));
        let end = text.len() - rest.unwrap_or(after).len();
        if self.starts_line(entry) && text[end..].starts_with(['#', '\r', '\n']) {
            return self.spliced(self.start_of(entry)..lines::next(text, end), "");
        }
        let before = text[..entry.head.start].trim_end_matches(' ');
        match before.strip_suffix(',').filter(|_| rest.is_none() && !self.starts_line(entry)) {
            Some(kept) => self.spliced(kept.len()..entry.node.span.end, ""),
            None if text[end..].starts_with('#') => self.spliced(entry.head.start..end, " "),
            None => self.spliced(entry.head.start..end, ""),
        }
    }

    /// An entry's value as it is written, at the left margin.
    pub(super) fn excerpt(&self, place: Place<'_>) -> String {
        let (entry, text) = (place.entry(), self.text.as_str());
        let node = &entry.node;
        if matches!(node.kind, Kind::Alias(_)) {
            return emit::document(&node.value());
        }
        let Some(first) = node.entries().first().filter(|_| node.block) else {
            return lines::dedent(&text[node.span.clone()], self.column(entry));
        };
        let start = if self.starts_line(first) { lines::next(text, entry.head.end) } else { node.span.start };
        lines::dedent(&text[start..self.end_of(entry)], self.column(first))
    }

    /// The text with `source` in place of an entry's value: the reverse of [`Self::excerpt`].
    pub(super) fn paste(&self, place: Place<'_>, source: &str) -> String {
        let (entry, source) = (place.entry(), source.trim_end());
        let (node, column) = (&entry.node, self.column(entry));
        let nested = Self::parse(source).is_ok_and(|new| new.root.block && !new.root.entries().is_empty());
        match node.entries().first().filter(|_| node.block) {
            Some(first) if nested && self.starts_line(first) => {
                let start = lines::end(&self.text, entry.head.end);
                let column = if self.column(first) > column || source.starts_with('-') {
                    self.column(first)
                } else {
                    column + self.indent()
                };
                self.spliced(start..self.end_of(entry), &lines::hang(&format!("\n{source}"), column))
            }
            None if !nested && !node.span.is_empty() => {
                self.spliced(node.span.clone(), &lines::hang(source, column + 2))
            }
            _ => {
                let end = lines::end(&self.text, node.span.end);
                let comment = if node.block { "" } else { &self.text[node.span.end..end] };
                let colon = if entry.key.is_some() { ":" } else { "" };
                let body = if nested {
                    format!("{colon}{comment}\n{source}")
                } else {
                    format!("{colon} {source}{comment}")
                };
                self.spliced(entry.head.end..end, &lines::hang(&body, column + self.indent()))
            }
        }
    }

    pub(super) fn spliced(&self, range: Range<usize>, new: &str) -> String {
        [&self.text[..range.start], &lines::with_breaks_of(&self.text, new), &self.text[range.end..]].concat()
    }

    fn column(&self, entry: &Entry) -> usize {
        lines::before(&self.text, entry.head.start).len()
    }

    fn starts_line(&self, entry: &Entry) -> bool {
        lines::before(&self.text, entry.head.start).trim().is_empty()
    }

    /// Whether the line that starts at `start` holds only a comment, and if so its column.
    fn comment_column(&self, start: usize) -> Option<usize> {
        let margin = lines::margin(&self.text[start..]);
        self.comments.binary_search(&(start + margin)).is_ok().then_some(margin)
    }

    /// The start of an entry's first line, counting the comments right above it.
    fn start_of(&self, entry: &Entry) -> usize {
        let mut start = lines::start(&self.text, entry.head.start);
        while let Some(line) = lines::above(&self.text, start)
            && self.comment_column(start - line.len()) == Some(self.column(entry))
        {
            start -= line.len();
        }
        start
    }

    /// The end of an entry's last line, counting the comments that are indented under it.
    fn end_of(&self, entry: &Entry) -> usize {
        let mut end = lines::end(&self.text, entry.node.span.end);
        while self
            .comment_column(lines::next(&self.text, end))
            .is_some_and(|column| column > self.column(entry))
        {
            end = lines::end(&self.text, lines::next(&self.text, end));
        }
        end
    }

    fn is_spaced(&self, entry: &Entry) -> bool {
        lines::above(&self.text, self.start_of(entry)).is_some_and(|line| line.trim().is_empty())
    }

    /// How far the file indents a nested map.
    fn indent(&self) -> usize {
        let step = |entry: &Entry| match &entry.node.kind {
            Kind::Map(fields) if entry.node.block => {
                self.column(fields.first()?).checked_sub(self.column(entry))
            }
            _ => None,
        };
        self.root.entries().iter().find_map(step).filter(|step| *step > 0).unwrap_or(2)
    }
}
