//! Builds [`Node`]s from the parser's events, within limits and without recursion.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use granit_parser::{ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, Tag};
use indexmap::IndexMap;
use serde_json::Value;

use super::{Entry, Kind, Node, Scalar, Source, Span, layout::Locator};
use crate::project::Diagnostic;

/// How deep lists and maps may nest.
pub(crate) const DEPTH_LIMIT: usize = 100;
/// How many values the aliases of one file may add to it.
pub(crate) const EXPANSION_LIMIT: usize = 500_000;
/// How many keys and values one file may have. Each takes some hundred bytes in a run.
pub(crate) const VALUE_LIMIT: usize = 1_500_000;
/// How many lone dashes a manifest may have, since each one costs a pass over the text.
const LONE_DASH_LIMIT: usize = 32;
/// What the parser is given in place of a lone dash. It is as long, so all positions hold.
const DASH_SUBSTITUTE: &str = "_";

/// Whose rules apply where YAML's readers disagree.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// kubectl's: whatever comes later in a map wins, a merge key too, and unknown tags
    /// are ignored.
    Manifest,
    /// A repeated key or an unknown tag is a flaw, and a map's own keys win over merged ones.
    Project,
    /// Like `Project`, but nothing is a flaw, `!!binary` stays encoded, and each node has
    /// its layout.
    Editor,
}

/// Hands over each document that is not empty, and returns the flaws that did not stop it.
pub(crate) fn parse(
    source: &Arc<Source>,
    dialect: Dialect,
    document: &mut dyn FnMut(Node),
) -> Result<Vec<Diagnostic>, Diagnostic> {
    let mut builder = Builder::new(source, dialect);
    let mut unless_empty = |root: Node| {
        if !root.is_null() {
            document(root);
        }
    };
    builder
        .run(&source.text, &mut unless_empty)
        .map_err(|stop| stop.into_diagnostic(source))?;
    Ok(builder.flaws)
}

/// Every document with its layout, empty ones too, and where each comment starts.
pub(super) fn for_editing(source: &Arc<Source>) -> Result<(Vec<Node>, Vec<usize>), Diagnostic> {
    let mut builder = Builder::new(source, Dialect::Editor);
    let mut roots = Vec::new();
    builder
        .run(&source.text, &mut |root| roots.push(root))
        .map_err(|stop| stop.into_diagnostic(source))?;
    Ok((
        roots,
        builder
            .locator
            .map(Locator::into_comments)
            .unwrap_or_default(),
    ))
}

/// What each document that is not empty means to kubectl.
///
/// Charts hold commands such as `[kubectl, apply, -f, -]`. go-yaml takes that lone dash,
/// but YAML forbids it, and the parser can neither allow it nor go on after it. So the
/// parser starts again, with a substitute at the position that it reported. Values and
/// errors come from the real text.
pub(super) fn manifests(source: &Arc<Source>) -> Result<Vec<Value>, Diagnostic> {
    let mut input = Cow::from(&source.text);
    let mut lone_dashes = 0;
    loop {
        let mut values = Vec::new();
        let mut collect = |root: Node| {
            if !root.is_null() {
                values.push(root.to_value());
            }
        };
        match Builder::new(source, Dialect::Manifest).run(&input, &mut collect) {
            Ok(()) => return Ok(values),
            Err(Stop::Syntax(error)) if is_lone_dash(&error) && lone_dashes < LONE_DASH_LIMIT => {
                let at = offset(source, error.marker());
                input.to_mut().replace_range(at..=at, DASH_SUBSTITUTE);
                lone_dashes += 1;
            }
            Err(stop) => return Err(stop.into_diagnostic(source)),
        }
    }
}

/// Why the builder did not reach the end of the text.
enum Stop {
    Syntax(ScanError),
    Refused(Diagnostic),
}

impl Stop {
    fn into_diagnostic(self, source: &Arc<Source>) -> Diagnostic {
        match self {
            Self::Syntax(error) => syntax_error(source, &error),
            Self::Refused(problem) => problem,
        }
    }
}

struct Builder<'a> {
    source: &'a Arc<Source>,
    dialect: Dialect,
    locator: Option<Locator<'a>>,
    open: Vec<Collection>,
    anchors: HashMap<usize, Measured>,
    expansion: usize,
    values: usize,
    flaws: Vec<Diagnostic>,
}

/// A list or map whose end has not come yet. A map's keys and values alternate.
struct Collection {
    start: Span,
    anchor: usize,
    children: Vec<Node>,
    size: usize,
    depth: usize,
}

/// A node with its extent once every alias in it is written out.
#[derive(Clone)]
struct Measured {
    node: Node,
    size: usize,
    depth: usize,
}

impl<'a> Builder<'a> {
    fn new(source: &'a Arc<Source>, dialect: Dialect) -> Self {
        Self {
            source,
            dialect,
            locator: (dialect == Dialect::Editor).then(|| Locator::new(&source.text)),
            open: Vec::new(),
            anchors: HashMap::new(),
            expansion: 0,
            values: 0,
            flaws: Vec::new(),
        }
    }

    /// Hands over the root of each document. `input` is the source's text, but for
    /// substituted dashes.
    fn run(&mut self, input: &str, document: &mut dyn FnMut(Node)) -> Result<(), Stop> {
        let mut options = Options::default();
        options.set_emit_comments(self.locator.is_some());
        // A long stretch that is commented out must not keep a file from being edited.
        options.max_buffered_comment_events = usize::MAX;
        for event in Parser::new_from_str_with_options(input, options) {
            let (event, position) = event.map_err(Stop::Syntax)?;
            if let Some(root) = self.take(event, &position).map_err(Stop::Refused)? {
                document(root);
            }
        }
        Ok(())
    }

    /// The root of a document, if this event completes one.
    fn take(
        &mut self,
        event: Event<'_>,
        position: &granit_parser::Span,
    ) -> Result<Option<Node>, Diagnostic> {
        let source = self.source;
        let content = offset(source, &position.start)..offset(source, &position.end);
        let start = position
            .tag_start()
            .map_or(content.start, |tag| offset(source, &tag));
        let span = source.span(start..content.end);
        let layout = self
            .locator
            .as_mut()
            .and_then(|locator| locator.locate(&event, content.clone()));
        let (mut done, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                let text = if plain && value == DASH_SUBSTITUTE {
                    &source.text[content]
                } else {
                    &*value
                };
                let node = self.scalar(text, plain, tag.as_deref(), span);
                (
                    Measured {
                        node,
                        size: 1 + text.len() / 64,
                        depth: 0,
                    },
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => (self.alias(anchor_id, &span)?, 0),
            Event::SequenceStart {
                anchor_id: anchor, ..
            }
            | Event::MappingStart {
                anchor_id: anchor, ..
            } => {
                self.check_depth(1, &span)?;
                self.open.push(Collection {
                    start: span,
                    anchor,
                    children: Vec::new(),
                    size: 1,
                    depth: 0,
                });
                return Ok(None);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Collection {
                    start,
                    anchor,
                    children,
                    size,
                    depth,
                }) = self.open.pop()
                else {
                    return Ok(None);
                };
                let flaws = self.flaws.len();
                let flawed = children.iter().any(|child| child.flawed);
                let kind = match event {
                    Event::SequenceEnd { .. } => Kind::List(children.into()),
                    _ => self.map(children)?,
                };
                let span = span.source.span(start.range().start..span.range().end);
                let node = Node {
                    span,
                    kind,
                    flawed: flawed || self.flaws.len() > flaws,
                    layout: None,
                };
                (
                    Measured {
                        node,
                        size,
                        depth: depth + 1,
                    },
                    anchor,
                )
            }
            _ => return Ok(None),
        };
        if let Some(locator) = &mut self.locator {
            done.node.layout = layout.map(Arc::new);
            locator.attach(&done.node);
        }
        self.values += 1;
        if self.values > VALUE_LIMIT {
            let problem = Diagnostic::new(format!(
                "the file has more than {VALUE_LIMIT} keys and values"
            ));
            return Err(problem.at(&done.node.span).help("split the project"));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, done.clone());
        }
        let Some(parent) = self.open.last_mut() else {
            return Ok(Some(done.node));
        };
        parent.size += done.size;
        parent.depth = parent.depth.max(done.depth);
        parent.children.push(done.node);
        Ok(None)
    }

    fn scalar(&mut self, text: &str, plain: bool, tag: Option<&Tag>, span: Span) -> Node {
        let mut flawed = false;
        let scalar = match tag
            .map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"))
            .as_ref()
        {
            None if plain => Scalar::plain(text),
            Some(Some(name)) if matches!(&**name, "int" | "float" | "bool" | "null" | "merge") => {
                Scalar::plain(text)
            }
            Some(Some(name)) if name == "binary" && self.dialect != Dialect::Editor => {
                let bytes = STANDARD.decode(text.split_whitespace().collect::<String>());
                Scalar::quoted(&String::from_utf8_lossy(
                    bytes.as_deref().unwrap_or(text.as_bytes()),
                ))
            }
            Some(None) if self.dialect == Dialect::Project => {
                flawed = true;
                let flaw = Diagnostic::new(
                    "a value that starts with `!` is a YAML tag, and none is known here",
                );
                self.flaws
                    .push(flaw.at(&span).help("put the value in quotes"));
                Scalar::quoted(text)
            }
            _ => Scalar::quoted(text),
        };
        Node {
            span,
            kind: Kind::Scalar(scalar),
            flawed,
            layout: None,
        }
    }

    fn alias(&mut self, anchor: usize, span: &Span) -> Result<Measured, Diagnostic> {
        let Some(target) = self.anchors.get(&anchor).cloned() else {
            return Err(
                Diagnostic::new("this alias is inside the value that it stands for").at(span),
            );
        };
        self.expansion += target.size;
        if self.expansion > EXPANSION_LIMIT {
            let message =
                format!("the aliases of this file expand to more than {EXPANSION_LIMIT} values");
            return Err(Diagnostic::new(message)
                .at(span)
                .help("nest fewer aliases in one another"));
        }
        self.check_depth(target.depth, span)?;
        Ok(target)
    }

    fn check_depth(&self, added: usize, span: &Span) -> Result<(), Diagnostic> {
        if self.open.len() + added > DEPTH_LIMIT {
            return Err(
                Diagnostic::new(format!("values nest deeper than {DEPTH_LIMIT} levels")).at(span),
            );
        }
        Ok(())
    }

    fn map(&mut self, children: Vec<Node>) -> Result<Kind, Diagnostic> {
        // With each entry, whether it is the map's own.
        let mut entries = IndexMap::<Arc<str>, (Entry, bool)>::with_capacity(children.len() / 2);
        let mut children = children.into_iter();
        while let (Some(Node { span, kind, .. }), Some(value)) = (children.next(), children.next())
        {
            let Kind::Scalar(key) = kind else {
                let help = "a reference starts with a dollar sign, as in `${{ vars.name }}`; \
                            another tool's `{{ … }}` needs quotes around the value";
                return Err(Diagnostic::new("a list or a map cannot be a key")
                    .at(&span)
                    .help(help));
            };
            if key.plain && &*key.text == "<<" {
                // Among several merged maps, the first wins.
                for entry in merged(&value)?.into_iter().rev().flatten() {
                    let own = entries.get(&entry.key.text).is_some_and(|(_, own)| *own);
                    if !own || self.dialect == Dialect::Manifest {
                        entries.insert(entry.key.text.clone(), (entry.clone(), false));
                    }
                }
                continue;
            }
            let name = key.text.clone();
            let again = span.clone();
            let flawed = value.flawed || entries.get(&name).is_some_and(|(_, own)| *own);
            let value = Node { flawed, ..value };
            if let Some((first, true)) = entries.insert(name, (Entry { key, span, value }, true))
                && self.dialect == Dialect::Project
            {
                let flaw =
                    Diagnostic::new(format!("the key `{}` is repeated", first.key.text)).at(&again);
                // Nothing checks the first one's value, which may be a credential.
                first.value.span.conceal();
                let help = format!(
                    "it is first written on line {}; keep one of them",
                    first.span.line()
                );
                self.flaws.push(flaw.help(help));
            }
        }
        Ok(Kind::Map(
            entries.into_values().map(|(entry, _)| entry).collect(),
        ))
    }
}

/// The entries of each map that a merge key names.
fn merged(value: &Node) -> Result<Vec<&[Entry]>, Diagnostic> {
    let maps = match &value.kind {
        Kind::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    maps.iter()
        .map(|map| match &map.kind {
            Kind::Map(entries) => Ok(&**entries),
            _ => Err(Diagnostic::new("`<<` merges a map or a list of maps").at(&map.span)),
        })
        .collect()
}

fn offset(source: &Source, marker: &Marker) -> usize {
    let counted = || {
        source
            .text
            .char_indices()
            .nth(marker.index())
            .map_or(source.text.len(), |(at, _)| at)
    };
    marker.byte_offset().unwrap_or_else(counted)
}

/// Whether the parser met an item of a flow collection that is just `-`.
fn is_lone_dash(error: &ScanError) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PlainScalarStartsWithDashFlowIndicator
    )
}

fn syntax_error(source: &Arc<Source>, error: &ScanError) -> Diagnostic {
    let start = offset(source, error.marker());
    let span = source.span(start..start + 1);
    let problem = Diagnostic::new(format!("this is not valid YAML: {}", error.info())).at(&span);
    let (_, line) = span.first_line();
    if line.trim_start_matches(' ').starts_with('\t') {
        problem.help("indent with spaces, not tabs")
    } else if line.starts_with("```") {
        problem.help("remove the Markdown fence around the YAML")
    } else if let Some(at) = source.text.find(":\u{a0}") {
        let line = source.span(at..at).line();
        problem.help(format!(
            "line {line} has a no-break space after a colon; type a plain space there"
        ))
    } else if let Some(line) = source
        .text
        .lines()
        .position(|it| it.trim_start_matches(' ').starts_with('\u{a0}'))
    {
        problem.help(format!(
            "line {} is indented with no-break spaces; type plain spaces there",
            line + 1
        ))
    } else if is_lone_dash(error) {
        problem.help("put the dash in quotes")
    } else if line.contains("${{") {
        problem.help("inside `{…}` and `[…]`, a reference needs quotes: \"${{ vars.name }}\"")
    } else {
        problem
    }
}
