//! What an entry under `outputs` stands for, in a composite or at the top of a project.

use super::{Expander, frame::Frame};
use crate::{
    project::{
        Diagnostic,
        expr::Expr,
        read::Wire,
        reference::{OPEN, Reference},
        suggest,
    },
    yaml::{Entry, Kind, Node},
};

impl Expander<'_> {
    /// An output is a path such as `app.service`, or any value with references in it.
    pub(super) fn output(&mut self, entry: &Entry, frame: &Frame) -> Expr {
        let wire = Some(&entry.value).filter(|it| is_bare_text(it));
        let wire = wire.and_then(Wire::parse);
        let Some(Wire { reference, span }) = wire.filter(|it| is_path(&it.reference, frame)) else {
            return self.resolve(&entry.value, frame);
        };
        let value = self.reference(&reference, &span, frame);
        if !reference.steps.is_empty() || reference.is_reserved() || value.fields().is_empty() {
            return value;
        }
        let only = value.fields().first().filter(|_| value.fields().len() == 1);
        if let Some(field) = value.field(&entry.key.text).or(only) {
            return field.value.used_at(&span);
        }
        let paths = value.fields().iter();
        let paths = Vec::from_iter(paths.map(|it| format!("{reference}.{}", it.key.text)));
        let choices = suggest::list(paths.iter().map(String::as_str), "or");
        let problem = Diagnostic::new(format!("name one output of `{reference}`"));
        self.problems
            .report(problem.at(&span).help(format!("choose {choices}")));
        Expr::unknown(&span)
    }
}

pub(super) fn is_bare_text(node: &Node) -> bool {
    matches!(&node.kind, Kind::Scalar(scalar)
        if scalar.plain && scalar.to_value().is_string() && !scalar.text.contains(OPEN))
}

/// A project offers text such as `example.com`, which looks like a path. It is one if it starts
/// with an instance's name, or with a slip for one that goes on with an output of that instance.
fn is_path(reference: &Reference, frame: &Frame) -> bool {
    let root = &reference.root;
    let is_slip = || {
        let meant = suggest::nearest(root, frame.names.keys().map(String::as_str));
        let signature = meant.and_then(|it| frame.names[it].signature.as_ref());
        let output = reference.first_field();
        signature.is_some_and(|it| output.is_none_or(|name| it.has_output(name)))
    };
    frame.given.is_some() || reference.is_reserved() || frame.name(root).is_some() || is_slip()
}
