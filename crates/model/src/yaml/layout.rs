//! The exact bytes that each node takes up, which the editor needs and other readers do not.
//!
//! The parser gives no position for dashes, block scalar headers, empty values or the
//! ends of block collections, so those are found from the end of the token before.

use std::ops::Range;

use granit_parser::{Event, ScalarStyle, StructureStyle};

use super::Node;

/// How a node is written.
#[derive(Debug)]
pub(super) struct Layout {
    /// Its content, without anchor, tag, or the comments around it.
    pub(super) range: Range<usize>,
    pub(super) form: Form,
    /// A collection's children in the order of the text, with merge keys and repeated keys.
    pub(super) children: Vec<Child>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// Indentation decides where it ends.
    Block,
    /// A plain or quoted scalar, or a collection between brackets.
    Flow,
    Alias,
}

/// A map's entry or a list's item.
#[derive(Debug)]
pub(super) struct Child {
    pub(super) key: Option<String>,
    /// The key or the dash; empty for an item between brackets.
    pub(super) head: Range<usize>,
    pub(super) node: Node,
}

impl Layout {
    pub(super) const fn leaf(range: Range<usize>, form: Form) -> Self {
        Self {
            range,
            form,
            children: Vec::new(),
        }
    }
}

/// Follows the parser's events through the text, beside the builder of nodes.
pub(super) struct Locator<'a> {
    text: &'a str,
    /// The end of the last token.
    cursor: usize,
    open: Vec<OpenCollection>,
    /// Where each comment starts.
    comments: Vec<usize>,
}

struct OpenCollection {
    is_map: bool,
    layout: Layout,
    /// The key and the head of the child whose value comes next.
    key: Option<String>,
    head: Option<Range<usize>>,
}

impl<'a> Locator<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self {
            text,
            cursor: 0,
            open: Vec::new(),
            comments: Vec::new(),
        }
    }

    /// Where each comment starts, in ascending order.
    pub(super) fn into_comments(mut self) -> Vec<usize> {
        self.comments.sort_unstable();
        self.comments
    }

    /// The layout of the node that `event` completes, if any. `range` is the parser's position.
    pub(super) fn locate(&mut self, event: &Event<'_>, range: Range<usize>) -> Option<Layout> {
        if event.is_node() {
            self.pass_dash();
        }
        let layout = match event {
            Event::Scalar { value, style, .. } => self.scalar(value, *style, range),
            Event::Alias { .. } => Layout::leaf(range, Form::Alias),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close(range)?,
            Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } => {
                self.open(matches!(event, Event::MappingStart { .. }), *style, range);
                return None;
            }
            Event::DocumentStart { explicit, .. } => {
                // Without `---`, the position is that of the document's first token.
                self.cursor = if *explicit { range.end } else { range.start };
                return None;
            }
            Event::Comment { .. } => {
                self.comments.push(range.start);
                return None;
            }
            _ => return None,
        };
        self.cursor = layout.range.end;
        Some(layout)
    }

    /// Adds a complete node to the collection that it is in, as a key or as a value.
    pub(super) fn attach(&mut self, node: &Node) {
        let next_token = self.next_token();
        let Some(parent) = self.open.last_mut() else {
            return;
        };
        let range = node.range();
        if parent.is_map && parent.head.is_none() {
            parent.key = node.text().map(str::to_owned);
            parent.head = Some(range);
            if self.text[next_token..].starts_with(':') {
                self.cursor = next_token + 1;
            }
        } else {
            let head = parent.head.take().unwrap_or(range.start..range.start);
            parent.layout.children.push(Child {
                key: parent.key.take(),
                head,
                node: node.clone(),
            });
        }
    }

    /// In a block list, the token before each item is its dash.
    fn pass_dash(&mut self) {
        let dash = self.next_token();
        if let Some(list) = self.open.last_mut()
            && !list.is_map
            && list.layout.form == Form::Block
        {
            self.cursor = self.text.ceil_char_boundary(dash + 1);
            list.head = Some(dash..self.cursor);
        }
    }

    fn scalar(&self, value: &str, style: ScalarStyle, range: Range<usize>) -> Layout {
        if !matches!(
            style,
            ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }
        ) {
            let range = if range.is_empty() {
                self.cursor..self.cursor
            } else {
                range
            };
            return Layout::leaf(range, Form::Flow);
        }
        let header = self.next_token();
        let content = self.text[range.clone()].trim_end_matches([' ', '\r', '\n']);
        let last = if value.trim().is_empty() {
            header
        } else {
            range.start + content.len()
        };
        let end = self.text[last..]
            .find(['\r', '\n'])
            .map_or(self.text.len(), |length| last + length);
        Layout::leaf(header..end, Form::Block)
    }

    fn open(&mut self, is_map: bool, style: StructureStyle, range: Range<usize>) {
        let form = if style == StructureStyle::Block {
            Form::Block
        } else {
            Form::Flow
        };
        if form == Form::Flow {
            self.cursor = range.end;
        }
        self.open.push(OpenCollection {
            is_map,
            layout: Layout::leaf(range, form),
            key: None,
            head: None,
        });
    }

    fn close(&mut self, bracket: Range<usize>) -> Option<Layout> {
        let mut layout = self.open.pop()?.layout;
        layout.range.end = self.cursor;
        if layout.form == Form::Block {
            layout.range.start = layout
                .children
                .first()
                .map_or(self.cursor, |first| first.head.start);
        } else if !bracket.is_empty() {
            // The map in `[a: b]` has no bracket of its own.
            layout.range.end = bracket.end;
        }
        Some(layout)
    }

    /// The first byte after the cursor that is no space, comment, anchor or tag.
    fn next_token(&self) -> usize {
        let mut rest = self.text[self.cursor..].trim_start();
        loop {
            let skipped = match rest.chars().next() {
                Some('#') => rest.find('\n'),
                Some('&' | '!') => rest.find(char::is_whitespace),
                _ => return self.text.len() - rest.len(),
            };
            rest = rest[skipped.unwrap_or(rest.len())..].trim_start();
        }
    }
}
