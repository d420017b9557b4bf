//! Turns the parser's events into nodes with exact spans.
//!
//! The parser gives no place for dashes, block scalar headers, empty values or the ends of block
//! collections, so those are found from the end of the token before.

use std::{collections::HashMap, ops::Range, sync::Arc};

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};
use serde_json::Value;

use super::{
    lines,
    tree::{Entry, Kind, Node},
};
use crate::{Error, Result};

const DEEPEST: usize = 128;
const MOST_NODES: usize = 2_000_000;

/// The root node, and where each comment starts.
pub(super) fn parse(text: &str) -> Result<(Node, Vec<usize>)> {
    let start = lines::after_mark(text);
    let (mut events, mut comments, mut documents) = (Vec::new(), Vec::new(), 0);
    for event in Parser::new_from_str(&text[start..]) {
        let (event, span) = event.map_err(|error| Error::new(format!("this is not valid YAML: {error}")))?;
        let span = span.byte_range().unwrap_or_default();
        let span = start + span.start..start + span.end;
        match event {
            Event::Comment { .. } => comments.push(span.start),
            Event::DocumentStart { .. } => documents += 1,
            Event::StreamStart { .. } | Event::StreamEnd { .. } | Event::DocumentEnd { .. } => {}
            event => events.push((event, span)),
        }
    }
    if documents > 1 {
        return Err(Error::new("this holds several YAML documents: keep one"));
    }
    comments.sort_unstable();
    let root = if events.is_empty() {
        Node {
            kind: Kind::Scalar { text: String::new(), plain: true },
            span: text.len()..text.len(),
            block: false,
        }
    } else {
        Reader { text, events: events.into_iter(), cursor: start, anchors: HashMap::new(), nodes: 0 }
            .node(0)?
    };
    Ok((root, comments))
}

struct Reader<'a> {
    text: &'a str,
    events: std::vec::IntoIter<(Event<'a>, Range<usize>)>,
    /// The end of the last token.
    cursor: usize,
    /// The value of each anchor, and how many nodes it expands to.
    anchors: HashMap<usize, (Arc<Value>, usize)>,
    nodes: usize,
}

impl Reader<'_> {
    fn node(&mut self, depth: usize) -> Result<Node> {
        let (event, span) = self.events.next().ok_or_else(|| self.error("the text ends too early"))?;
        let before = self.nodes;
        self.nodes += 1;
        if depth > DEEPEST || self.nodes > MOST_NODES {
            return Err(self.error("the YAML is too deep, or its aliases expand too far"));
        }
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                (self.scalar(&value, style, tag.is_some(), span), anchor_id)
            }
            Event::MappingStart { style, anchor_id, .. } => {
                (self.collection(true, style, span, depth)?, anchor_id)
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                (self.collection(false, style, span, depth)?, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let anchor = self.anchors.get(&anchor_id).cloned();
                let (value, size) = anchor.ok_or_else(|| self.error("an alias is inside its own anchor"))?;
                self.nodes += size;
                (Node { kind: Kind::Alias(value), span, block: false }, 0)
            }
            _ => return Err(self.error("this YAML construct is not supported")),
        };
        self.cursor = node.span.end;
        if anchor != 0 {
            self.anchors.insert(anchor, (Arc::new(node.value()), self.nodes - before));
        }
        Ok(node)
    }

    fn scalar(&self, value: &str, style: ScalarStyle, tagged: bool, span: Range<usize>) -> Node {
        let block = matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
        let span = if block {
            let header = self.next_token();
            let content = self.text[span.clone()].trim_end_matches([' ', '\r', '\n']);
            let last = if value.trim().is_empty() { header } else { span.start + content.len() };
            header..lines::end(self.text, last)
        } else if span.is_empty() {
            self.cursor..self.cursor
        } else {
            span
        };
        let text = if span.is_empty() { String::new() } else { value.to_owned() };
        let plain = matches!(style, ScalarStyle::Plain { .. }) && !tagged;
        Node { kind: Kind::Scalar { text, plain }, span, block }
    }

    fn collection(
        &mut self,
        map: bool,
        style: StructureStyle,
        open: Range<usize>,
        depth: usize,
    ) -> Result<Node> {
        let block = style == StructureStyle::Block;
        if !block {
            self.cursor = open.end;
        }
        let mut entries = Vec::new();
        while !matches!(
            self.events.as_slice(),
            [] | [(Event::MappingEnd { .. } | Event::SequenceEnd { .. }, _), ..]
        ) {
            entries.push(if map { self.field(depth)? } else { self.item(block, depth)? });
        }
        let close = self.events.next().map(|(_, close)| close).filter(|close| !block && !close.is_empty());
        let start = entries.first().filter(|_| block).map_or(open.start, |first| first.head.start);
        let span = start..close.map_or(self.cursor, |close| close.end);
        Ok(Node { kind: if map { Kind::Map(entries) } else { Kind::List(entries) }, span, block })
    }

    fn field(&mut self, depth: usize) -> Result<Entry> {
        let Node { kind: Kind::Scalar { text: key, .. }, span: head, .. } = self.node(depth + 1)? else {
            return Err(self.error("a key must be text"));
        };
        let colon = self.next_token();
        if self.text[colon..].starts_with(':') {
            self.cursor = colon + 1;
        }
        Ok(Entry { key: Some(key), head, node: self.node(depth + 1)? })
    }

    fn item(&mut self, block: bool, depth: usize) -> Result<Entry> {
        if block {
            let dash = self.next_token();
            self.cursor = self.text.ceil_char_boundary(dash + 1);
            return Ok(Entry { key: None, head: dash..self.cursor, node: self.node(depth + 1)? });
        }
        let node = self.node(depth + 1)?;
        Ok(Entry { key: None, head: node.span.start..node.span.start, node })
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

    fn error(&self, problem: &str) -> Error {
        Error::new(format!("line {}: {problem}", self.text[..self.cursor].matches('\n').count() + 1))
    }
}
