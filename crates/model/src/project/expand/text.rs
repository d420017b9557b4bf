//! Scalars with references in them.

use super::{Expander, frame::Frame};
use crate::{
    project::{
        Diagnostic,
        expr::{Expr, Term},
        hole::{Deferred, Hole},
        reference::{Piece, Reference, pieces},
    },
    yaml::{Scalar, Span},
};

impl Expander<'_> {
    /// A lone reference keeps its type. With anything around it, the whole is text.
    pub(super) fn text(&mut self, text: &str, span: &Span, frame: &Frame) -> Expr {
        let pieces = match pieces(text) {
            Ok(pieces) => pieces,
            Err(malformed) => {
                let problem =
                    Diagnostic::new(format!("this is not a reference: {}", malformed.reason));
                let help = "a reference looks like `${{ vars.name }}`; write `$${{` for those characters themselves";
                self.problems
                    .report(problem.at(&span.narrow(malformed.written)).help(help));
                return Expr::unknown(span);
            }
        };
        if let [Piece::Reference(reference, _)] = pieces.as_slice() {
            return self.reference(reference, span, frame);
        }
        let mut parts = Vec::new();
        for piece in &pieces {
            match piece {
                Piece::Text(text) => {
                    let text = self.plain_text(text, span, frame);
                    parts.push(Expr::new(span, Term::Scalar(Scalar::quoted(&text))));
                }
                Piece::Reference(reference, written) => {
                    let value = self.reference(reference, &span.narrow(written), frame);
                    self.print(value, reference, &mut parts);
                }
            }
        }
        let is_unknown = parts.iter().any(|part| matches!(part.term, Term::Unknown));
        if is_unknown || !self.fits(parts.iter().map(|part| part.size).sum(), 0, span) {
            return Expr::unknown(span);
        }
        // A relative path starts where its first part is written. But a shared composite must
        // not get from one of the project's paths to another.
        let origin = parts.first().and_then(|first| first.origin.clone());
        let origin = origin.filter(|_| span.seal().is_none());
        let texts = parts.iter().map(|part| {
            if let Term::Scalar(scalar) = &part.term {
                Some(&*scalar.text)
            } else {
                None
            }
        });
        let term = match texts.collect::<Option<String>>() {
            Some(joined) => Term::Scalar(Scalar::quoted(&joined)),
            None => Hole::new(Deferred::Text(parts)).term(),
        };
        Expr {
            origin,
            ..Expr::new(span, term)
        }
    }

    /// Adds the value of `reference` to the parts of a text.
    fn print(&mut self, value: Expr, reference: &Reference, parts: &mut Vec<Expr>) {
        let sort = match &value.term {
            _ if value.is_null() => None,
            Term::Scalar(_) | Term::Unknown => return parts.push(value),
            Term::List(_) | Term::Map(_) => Some(value.describe().to_owned()),
            Term::Hole(hole) => match &hole.deferred {
                Deferred::Secret(_) | Deferred::Forward(_) => return parts.push(value),
                Deferred::Text(inner) => return parts.extend_from_slice(inner),
                Deferred::Output(output) if output.listed => Some(output.describe(&self.shapes)),
                Deferred::Output(output) if output.is_scalar(&self.shapes) => {
                    return parts.push(value);
                }
                Deferred::Output(output) => match output.printed(&self.shapes) {
                    Some(printed) => {
                        return parts.push(value.with(Hole::new(Deferred::Output(printed)).term()));
                    }
                    None => Some(output.describe(&self.shapes)),
                },
            },
        };
        let problem = match sort {
            Some(sort) => Diagnostic::new(format!(
                "`{reference}` is {sort}, which cannot be part of text"
            ))
            .help("refer to one of its fields or items, or use the reference alone"),
            None => Diagnostic::new(format!("`{reference}` has no value to put in this text")),
        };
        self.problems.report(value.blame(problem));
        parts.push(Expr::unknown(&value.span));
    }
}
