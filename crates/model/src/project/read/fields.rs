//! Takes nodes apart, and reports those that are not what the syntax wants.

use crate::{
    project::{Diagnostic, problems::Problems, suggest},
    yaml::{Entry, Kind, Node},
};

impl Problems {
    /// The entries of a map, which may be left empty. `what` names it.
    pub(super) fn entries<'a>(&mut self, node: Option<&'a Node>, what: &str) -> &'a [Entry] {
        match node {
            Some(Node {
                kind: Kind::Map(entries),
                ..
            }) => return entries,
            Some(node) if !node.is_null() => {
                self.report(
                    Diagnostic::new(format!("{what} must be a map of `name: value`"))
                        .at(&node.span),
                );
            }
            _ => {}
        }
        &[]
    }

    /// Reports a node that is not a map, and each key that is not `known` and does not
    /// start with `x-`.
    pub(super) fn check_fields(&mut self, node: &Node, what: &str, known: &[&str]) {
        self.check_fields_with_help(node, what, known, None);
    }

    /// As [`Self::check_fields`], with the help for a key that resembles none of `known`.
    pub(super) fn check_fields_with_help(
        &mut self,
        node: &Node,
        what: &str,
        known: &[&str],
        help: Option<&str>,
    ) {
        for Entry { key, span, .. } in self.entries(Some(node), what) {
            let name = &*key.text;
            if !known.contains(&name) && !name.starts_with("x-") && name != "$schema" {
                let message = format!("unknown field `{name}` in {what}");
                let problem = match (suggest::nearest(name, known.iter().copied()), help) {
                    (None, Some(help)) => Diagnostic::new(message).help(help),
                    _ => suggest::unknown(message, name, known.iter().copied()),
                };
                self.report(problem.at(span));
            }
        }
    }

    /// The text of a scalar that may be left empty.
    pub(in crate::project) fn text<'a>(
        &mut self,
        node: Option<&'a Node>,
        what: &str,
    ) -> Option<&'a str> {
        let node = node.filter(|node| !node.is_null())?;
        if node.text().is_none() {
            self.report(
                Diagnostic::new(format!("{what} must be text, not a list or a map")).at(&node.span),
            );
        }
        node.text()
    }

    pub(super) fn flag(&mut self, node: Option<&Node>, what: &str) -> Option<bool> {
        let node = node.filter(|node| !node.is_null())?;
        let flag = if let Kind::Scalar(scalar) = &node.kind {
            scalar.boolean()
        } else {
            None
        };
        if flag.is_none() {
            self.report(
                Diagnostic::new(format!("{what} must be `true` or `false`")).at(&node.span),
            );
        }
        flag
    }
}

/// The items of a list, or a single value as the only one.
pub(super) fn one_or_many(node: Option<&Node>) -> &[Node] {
    match node {
        Some(Node {
            kind: Kind::List(items),
            ..
        }) => items,
        Some(node) if !node.is_null() => std::slice::from_ref(node),
        _ => &[],
    }
}
