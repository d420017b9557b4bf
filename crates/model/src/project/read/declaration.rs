//! Instances as they are written, in a project or in a composite.

use std::sync::Arc;

use super::{check_label, fields::one_or_many};
use crate::{
    project::{
        Diagnostic, RESERVED, SYNTAX,
        problems::Problems,
        reference::{OPEN, Piece, Reference, pieces},
    },
    yaml::{Entry, Kind, Node, Span},
};

/// Instances that can refer to one another by name.
#[derive(Default)]
pub(crate) struct Body {
    pub instances: Vec<Declaration>,
    pub defaults: Vec<Wiring>,
}

pub(crate) struct Declaration {
    pub key: Arc<str>,
    /// Where the key is.
    pub span: Span,
    /// Everything under the key.
    pub node: Node,
    pub type_id: Option<(String, Span)>,
    pub inputs: Vec<Wiring>,
    pub depends_on: Vec<Wire>,
    /// The references in its args that may be to instances.
    pub references: Vec<Reference>,
    /// Whether an error was reported in it.
    pub flawed: bool,
}

/// What is wired to one input; nothing, for `null`.
pub(crate) struct Wiring {
    pub input: Arc<str>,
    pub span: Span,
    pub wires: Vec<Wire>,
    pub flawed: bool,
}

/// `instance`, `instance.output`, or a longer path.
pub(crate) struct Wire {
    pub reference: Reference,
    pub span: Span,
}

impl Body {
    pub(super) fn read<'a>(
        instances: impl IntoIterator<Item = &'a Entry>,
        defaults: impl IntoIterator<Item = &'a Entry>,
        problems: &mut Problems,
    ) -> Self {
        let instances = instances
            .into_iter()
            .map(|entry| Declaration::read(entry, problems))
            .collect();
        problems.attribution.instance = None;
        Self {
            instances,
            defaults: defaults
                .into_iter()
                .map(|entry| Wiring::read(entry, problems))
                .collect(),
        }
    }
}

impl Declaration {
    fn read(
        Entry {
            key,
            span,
            value: node,
        }: &Entry,
        problems: &mut Problems,
    ) -> Self {
        let before = problems.count();
        problems.attribution.instance = Some(key.text.to_string());
        if check_label(&key.text, "an instance", span, problems) && RESERVED.contains(&&*key.text) {
            let problem = Diagnostic::new(format!(
                "`{}` is reserved, and cannot be the name of an instance",
                key.text
            ));
            problems.report(
                problem
                    .at(span)
                    .help("references start with that word; choose another name"),
            );
        }
        let named = problems.count();
        let help =
            "what the component takes goes under `args`, and what is wired to it under `inputs`";
        problems.check_fields_with_help(
            node,
            "an instance",
            &SYNTAX.fields(SYNTAX.instance),
            Some(help),
        );
        let type_id = problems
            .text(node.get("type"), "`type`")
            .zip(node.get("type"));
        if type_id.is_none() && problems.count() == named {
            let problem = Diagnostic::new(format!("`{}` has no `type`", key.text)).at(span);
            problems.report(problem.help("`lodestate components` lists the types"));
        }
        let inputs = problems.entries(node.get("inputs"), "`inputs`");
        let inputs = inputs
            .iter()
            .map(|entry| Wiring::read(entry, problems))
            .collect();
        let depends_on = one_or_many(node.get("dependsOn"))
            .iter()
            .filter_map(|node| Wire::read(node, problems));
        let depends_on = depends_on.collect();
        let mut found = Vec::new();
        node.get("args")
            .into_iter()
            .for_each(|args| references(args, &mut found));
        found.retain(|reference| !reference.is_reserved());
        Self {
            key: key.text.clone(),
            span: span.clone(),
            node: node.clone(),
            type_id: type_id.map(|(id, node)| (id.to_owned(), node.span.clone())),
            inputs,
            depends_on,
            references: found,
            flawed: node.flawed || problems.count() > before,
        }
    }

    /// Those that carry data: of its inputs, and in its args.
    pub(crate) fn data_references(&self) -> impl Iterator<Item = &Reference> {
        let wires = self.inputs.iter().flat_map(|wiring| &wiring.wires);
        wires.map(|wire| &wire.reference).chain(&self.references)
    }

    pub(crate) fn wiring(&self, input: &str) -> Option<&Wiring> {
        self.inputs.iter().find(|wiring| &*wiring.input == input)
    }
}

impl Wiring {
    fn read(Entry { key, span, value }: &Entry, problems: &mut Problems) -> Self {
        let written = one_or_many(Some(value));
        let wires: Vec<_> = written
            .iter()
            .filter_map(|node| Wire::read(node, problems))
            .collect();
        let flawed = value.flawed || wires.len() < written.len();
        Self {
            input: key.text.clone(),
            span: span.clone(),
            wires,
            flawed,
        }
    }
}

impl Wire {
    pub(super) fn read(node: &Node, problems: &mut Problems) -> Option<Self> {
        let wire = Self::parse(node);
        if wire.is_none() {
            let problem = Diagnostic::new("this does not name an instance").at(&node.span);
            problems.report(problem.help("write `instance`, `instance.output`, or a list of them"));
        }
        wire
    }

    pub(crate) fn parse(node: &Node) -> Option<Self> {
        Some(Self {
            reference: Reference::parse_wire(node.text()?)?,
            span: node.span.clone(),
        })
    }
}

/// Adds every well-formed reference in `node`, those in keys too.
pub(crate) fn references(node: &Node, found: &mut Vec<Reference>) {
    fn scan(text: &str, found: &mut Vec<Reference>) {
        if text.contains(OPEN) {
            found.extend(
                pieces(text)
                    .into_iter()
                    .flatten()
                    .filter_map(|piece| match piece {
                        Piece::Reference(reference, _) => Some(reference),
                        Piece::Text(_) => None,
                    }),
            );
        }
    }
    match &node.kind {
        Kind::Scalar(scalar) => scan(&scalar.text, found),
        Kind::List(items) => items.iter().for_each(|item| references(item, found)),
        Kind::Map(entries) => {
            for entry in entries.iter() {
                scan(&entry.key.text, found);
                references(&entry.value, found);
            }
        }
    }
}
