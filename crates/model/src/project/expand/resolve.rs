//! Replaces each reference by what it stands for.

use std::borrow::Cow;

use super::{
    Expander,
    frame::{Frame, NameSort},
    seal,
};
use crate::{
    project::{
        Diagnostic,
        expr::{Expr, Field, Term},
        hole::{Deferred, Hole},
        reference::{OPEN, RESERVED, Reference, Step},
        suggest,
    },
    yaml::{DEPTH_LIMIT, EXPANSION_LIMIT, Entry, Kind, Node, Scalar, Span},
};

/// How many values a whole project may grow to, through references, aliases and composites.
const VALUE_LIMIT: usize = 4_000_000;

impl Expander<'_> {
    pub(super) fn resolve(&mut self, node: &Node, frame: &Frame) -> Expr {
        if !self.count_values(1, &node.span) {
            return Expr::unknown(&node.span);
        }
        let term = match &node.kind {
            _ if node.flawed && node.text().is_some() => Term::Unknown,
            Kind::Scalar(scalar) if scalar.text.contains(OPEN) => {
                return self.text(&scalar.text, &node.span, frame);
            }
            Kind::Scalar(scalar) => match self.plain_text(&scalar.text, &node.span, frame) {
                Cow::Borrowed(_) => Term::Scalar(scalar.clone()),
                Cow::Owned(text) => Term::Scalar(Scalar::quoted(&text)),
            },
            Kind::List(items) => {
                Term::List(items.iter().map(|item| self.resolve(item, frame)).collect())
            }
            Kind::Map(entries) => self
                .fields(entries, frame)
                .map_or(Term::Unknown, |fields| Term::Map(fields.into())),
        };
        let expr = Expr::new(&node.span, term);
        if self.fits(expr.size, expr.depth, &node.span) {
            expr
        } else {
            Expr::unknown(&node.span)
        }
    }

    fn fields(&mut self, entries: &[Entry], frame: &Frame) -> Option<Vec<Field>> {
        let mut fields: Vec<_> = entries
            .iter()
            .map(|Entry { key, span, value }| Field {
                key: key.clone(),
                span: span.clone(),
                value: self.resolve(value, frame),
            })
            .collect();
        for (index, entry) in entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.key.text.contains(OPEN))
        {
            let problem = match self.text(&entry.key.text, &entry.span, frame).term {
                Term::Scalar(key) if fields.iter().any(|field| field.key.text == key.text) => {
                    format!("the key `{}` is repeated", key.text)
                }
                Term::Scalar(key) if !key.is_null() => {
                    fields[index].key = key;
                    continue;
                }
                Term::Unknown => return None,
                _ => "a key must be text that is known before the run".to_owned(),
            };
            self.problems
                .report(Diagnostic::new(problem).at(&entry.span));
            return None;
        }
        Some(fields)
    }

    /// Whether one value of this extent is within the limits.
    pub(super) fn fits(&mut self, size: usize, depth: usize, span: &Span) -> bool {
        let message = if size > EXPANSION_LIMIT {
            format!("with its references filled in, this holds more than {EXPANSION_LIMIT} values")
        } else if depth > DEPTH_LIMIT {
            format!("with its references filled in, this nests deeper than {DEPTH_LIMIT} levels")
        } else {
            return true;
        };
        self.problems.report(Diagnostic::new(message).at(span));
        false
    }

    /// Counts values toward the project's limit; false once that is passed.
    pub(super) fn count_values(&mut self, values: usize, span: &Span) -> bool {
        if self.value_count <= VALUE_LIMIT && self.value_count + values > VALUE_LIMIT {
            let problem = Diagnostic::new(format!(
                "the project expands to more than {VALUE_LIMIT} values"
            ));
            self.problems
                .report(problem.at(span).help("split it into several projects"));
        }
        self.value_count += values;
        self.value_count <= VALUE_LIMIT
    }

    /// What `reference`, written at `span`, stands for.
    pub(super) fn reference(&mut self, reference: &Reference, span: &Span, frame: &Frame) -> Expr {
        let found = if reference.is_reserved() {
            self.reserved(reference, span, frame)
        } else {
            Ok(self.instance_reference(reference, span, frame))
        };
        match found {
            Ok(found) if self.count_values(found.size, span) => return found.used_at(span),
            Ok(_) => {}
            Err(problem) => self.problems.report(problem.at(span)),
        }
        Expr::unknown(span)
    }

    fn instance_reference(&mut self, reference: &Reference, span: &Span, frame: &Frame) -> Expr {
        let Some(name) = frame.name(&reference.root) else {
            self.no_instance(&reference.root, span, frame);
            return Expr::unknown(span);
        };
        let mut parts = name
            .members
            .clone()
            .map(|member| self.member_part(member, reference, span, frame));
        match name.sort {
            NameSort::Single => parts.next().unwrap_or_else(|| Expr::missing(span)),
            NameSort::Group => Expr::new(
                span,
                Term::List(parts.filter(|part| !part.is_null()).collect()),
            ),
            NameSort::UnknownGroup => Expr::unknown(span),
        }
    }

    /// The part of one member's outputs that the steps of `reference` lead to.
    pub(super) fn member_part(
        &mut self,
        member: usize,
        reference: &Reference,
        span: &Span,
        frame: &Frame,
    ) -> Expr {
        if frame.forward_to.contains(&member) {
            return self.forward(member, reference, span);
        }
        // Only a member of a cycle, which is reported as such, can be needed before it is expanded.
        let Some(Some(binding)) = frame.bindings.get(member) else {
            return Expr::unknown(span);
        };
        self.walk(&binding.outputs, reference, 0, frame)
            .map(|part| part.used_at(span))
            .unwrap_or_else(|problem| {
                self.problems.report(problem.at(span));
                Expr::unknown(span)
            })
    }

    pub(super) fn no_instance(&mut self, name: &str, span: &Span, frame: &Frame) {
        self.problems.report_with(|| {
            let names = frame.names.keys().map(String::as_str);
            match suggest::nearest(name, RESERVED) {
                Some(word) if suggest::nearest(name, names.clone()).is_none() => {
                    Diagnostic::new(format!("there is no instance `{name}`"))
                        .help(format!("did you mean `{word}`?"))
                }
                _ if frame.names.is_empty() => Diagnostic::new(format!(
                    "`{name}` cannot be referred to here"
                ))
                .help(
                    "this is settled before there are instances, so it can use vars but no outputs",
                ),
                _ if name.contains('/') => {
                    Diagnostic::new(format!("`{name}` is private to its composite"))
                        .help("add what you need to the composite's `outputs`, and refer to that")
                }
                _ => suggest::unknown(format!("there is no instance `{name}`"), name, names),
            }
            .at(span)
        });
    }

    fn reserved(
        &self,
        reference: &Reference,
        span: &Span,
        frame: &Frame,
    ) -> Result<Expr, Diagnostic> {
        let root = reference.root.as_str();
        let globals = &self.globals;
        let outside = |place| Diagnostic::new(format!("`{root}` is known only {place}"));
        let given = || {
            frame
                .given
                .as_ref()
                .ok_or_else(|| outside("inside a composite"))
        };
        let start = match root {
            "args" => &given()?.args,
            "inputs" => &given()?.inputs,
            "each" => frame
                .each
                .as_ref()
                .ok_or_else(|| outside("in an instance with `forEach`"))?,
            "secrets" if frame.has_own_secret(reference) => &given()?.secrets,
            _ if span.seal().is_some() => return Err(seal::outside(root)),
            _ if self.standalone => return Ok(Expr::unknown(span)),
            "project" => &globals.project,
            "env" if reference.first_field() == Some("name") => &globals.env,
            "env" => {
                let help =
                    "for an environment variable, use `--var`, or a secret such as `{env: NAME}`";
                return Err(
                    Diagnostic::new("`env` has only `name`, the one given with `-e`").help(help),
                );
            }
            _ => {
                let (what, section) = if root == "vars" {
                    ("var", &globals.vars)
                } else {
                    ("secret", &globals.secrets)
                };
                let unnamed = || Diagnostic::new(format!("name one {what}, as in `{root}.NAME`"));
                let name = reference.first_field().ok_or_else(unnamed)?;
                let Some(value) = section.get(name) else {
                    return Err(self.undeclared(what, name, section));
                };
                return self.walk(value, reference, 1, frame);
            }
        };
        self.walk(start, reference, 0, frame)
    }

    /// Takes the steps of `reference` from `start`, which the first `skip` of them led to.
    fn walk(
        &self,
        start: &Expr,
        reference: &Reference,
        skip: usize,
        frame: &Frame,
    ) -> Result<Expr, Diagnostic> {
        let mut value = start.clone();
        let mut declared = frame
            .given
            .as_ref()
            .filter(|_| reference.root == "args")
            .map(|given| given.args_shape);
        for (done, step) in reference.steps.iter().enumerate().skip(skip) {
            let known = declared.map(|shape| &self.shapes[shape]);
            declared = known.and_then(|shape| match step {
                Step::Field(field) => shape.field(field),
                Step::Index(_) => shape.items(),
            });
            let name = || reference.prefix(done);
            value = match (&value.term, step) {
                (Term::Unknown, _) => break,
                _ if value.is_null() => break,
                (Term::Map(fields), Step::Field(key)) => match value.field(key) {
                    Some(field) => field.value.clone(),
                    None if declared.is_some() => Expr::null(&value.span),
                    None => {
                        let is_instance = done == 0 && !reference.is_reserved();
                        let message = format!(
                            "`{}` has no {}`{key}`",
                            name(),
                            if is_instance { "output " } else { "" }
                        );
                        let optional = known
                            .into_iter()
                            .flat_map(|shape| shape.fields())
                            .map(|(name, _)| name);
                        let keys = fields.iter().map(|field| &*field.key.text).chain(optional);
                        return Err(suggest::unknown(
                            message,
                            key,
                            keys.collect::<indexmap::IndexSet<_>>(),
                        ));
                    }
                },
                (Term::List(items), Step::Index(index)) => item(items, *index, &name())?,
                (Term::Hole(hole), _) if let Deferred::Output(output) = &hole.deferred => {
                    value.with(Hole::new(Deferred::Output(output.step(step, &self.shapes)?)).term())
                }
                (Term::Hole(_), _) => {
                    return Err(Diagnostic::new(format!(
                        "`{}` is text, and has no parts",
                        name()
                    )));
                }
                _ => {
                    return Err(Diagnostic::new(format!(
                        "`{}` is {}, and has no `{step}`",
                        name(),
                        value.describe()
                    )));
                }
            };
        }
        Ok(value)
    }
}

fn item(items: &[Expr], index: usize, name: &str) -> Result<Expr, Diagnostic> {
    let is_several = |item: &Expr| matches!(&item.term, Term::Hole(hole) if hole.spread && matches!(&hole.deferred, Deferred::Output(output) if output.listed));
    if items.iter().take(index.saturating_add(1)).any(is_several) {
        return Err(Diagnostic::new(format!(
            "`{name}` is joined from lists, so only a run knows its item {index}"
        )));
    }
    let missing = || {
        Diagnostic::new(format!(
            "`{name}` has no item {index}: its length is {}",
            items.len()
        ))
    };
    items.get(index).cloned().ok_or_else(missing)
}
