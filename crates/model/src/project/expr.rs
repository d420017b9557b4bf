//! Values whose references are resolved as far as they can be before a run.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Diagnostic,
    hole::{Deferred, Hole},
};
use crate::yaml::{Scalar, Span};

/// A value that still has its source text and its place. Clones share their content.
#[derive(Clone)]
pub(crate) struct Expr {
    /// Where it is used.
    pub span: Span,
    /// Where it is written, if a reference brought it here.
    pub origin: Option<Span>,
    pub term: Term,
    /// About how many values it holds once everything shared is written out.
    pub size: usize,
    pub depth: usize,
}

#[derive(Clone)]
pub(crate) enum Term {
    Scalar(Scalar),
    List(Arc<[Expr]>),
    Map(Arc<[Field]>),
    Hole(Arc<Hole>),
    /// Stands for something that was reported already, and raises no further error anywhere.
    Unknown,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub key: Scalar,
    /// Where the key is.
    pub span: Span,
    pub value: Expr,
}

impl Field {
    pub(crate) fn new(key: &str, value: Expr) -> Self {
        Self {
            key: Scalar::quoted(key),
            span: value.span.clone(),
            value,
        }
    }
}

impl Expr {
    pub(crate) fn new(span: &Span, term: Term) -> Self {
        let add = |(size, depth): (usize, usize), part: &Self| {
            (size + part.size, depth.max(part.depth + 1))
        };
        let (size, depth) = match &term {
            Term::Scalar(scalar) => (1 + scalar.text.len() / 64, 0),
            Term::List(items) => items.iter().fold((1, 1), add),
            Term::Map(fields) => fields.iter().map(|field| &field.value).fold((1, 1), add),
            Term::Hole(hole) => match &hole.deferred {
                Deferred::Text(parts) => parts.iter().fold((1, 1), add),
                _ => (1, 0),
            },
            Term::Unknown => (1, 0),
        };
        Self {
            span: span.clone(),
            origin: None,
            term,
            size,
            depth,
        }
    }

    pub(crate) fn unknown(span: &Span) -> Self {
        Self::new(span, Term::Unknown)
    }

    pub(crate) fn null(span: &Span) -> Self {
        Self::new(span, Term::Scalar(Scalar::plain("null")))
    }

    /// The outputs of an instance that is left out.
    pub(crate) fn missing(span: &Span) -> Self {
        Self::new(span, Term::Scalar(Scalar::missing()))
    }

    pub(crate) fn is_missing(&self) -> bool {
        matches!(&self.term, Term::Scalar(scalar) if scalar.is_missing)
    }

    pub(crate) fn map(span: &Span, fields: impl IntoIterator<Item = Field>) -> Self {
        Self::new(span, Term::Map(fields.into_iter().collect()))
    }

    /// A value of a run, as if it were written at `span`.
    pub(crate) fn of(value: &Value, span: &Span) -> Self {
        let term = match value {
            Value::String(text) => Term::Scalar(Scalar::quoted(text)),
            Value::Array(items) => {
                Term::List(items.iter().map(|item| Self::of(item, span)).collect())
            }
            Value::Object(fields) => Term::Map(
                fields
                    .iter()
                    .map(|(key, field)| Field::new(key, Self::of(field, span)))
                    .collect(),
            ),
            other => Term::Scalar(Scalar::plain(&other.to_string())),
        };
        Self::new(span, term)
    }

    /// Other content in the same place.
    pub(crate) fn with(&self, term: Term) -> Self {
        Self {
            origin: self.origin.clone(),
            ..Self::new(&self.span, term)
        }
    }

    /// The same, with each scalar changed by `change`, which is told the path to it.
    pub(crate) fn with_scalars(
        &self,
        path: &mut Vec<String>,
        change: &mut dyn FnMut(&[String], &Scalar) -> Scalar,
    ) -> Self {
        let mut under = |step: String, part: &Self| {
            path.push(step);
            let changed = part.with_scalars(path, change);
            path.pop();
            changed
        };
        self.with(match &self.term {
            Term::Scalar(scalar) => Term::Scalar(change(path, scalar)),
            Term::List(items) => {
                let items = items.iter().enumerate();
                Term::List(
                    items
                        .map(|(index, item)| under(index.to_string(), item))
                        .collect(),
                )
            }
            Term::Map(fields) => {
                let field = |field: &Field| Field {
                    value: under(field.key.to_key(), &field.value),
                    ..field.clone()
                };
                Term::Map(fields.iter().map(field).collect())
            }
            term @ (Term::Hole(_) | Term::Unknown) => term.clone(),
        })
    }

    /// Whether it holds a var whose type no schema has decided, and that may be other than text.
    pub(crate) fn has_untyped_var(&self) -> bool {
        match &self.term {
            Term::Scalar(scalar) => scalar.is_var && scalar.plain,
            Term::List(items) => items.iter().any(Self::has_untyped_var),
            _ => self.fields().iter().any(|it| it.value.has_untyped_var()),
        }
    }

    /// The same content, brought to `span` by a reference.
    pub(crate) fn used_at(&self, span: &Span) -> Self {
        Self {
            span: span.clone(),
            origin: Some(self.home().clone()),
            ..self.clone()
        }
    }

    /// Where it is written.
    pub(crate) fn home(&self) -> &Span {
        self.origin.as_ref().unwrap_or(&self.span)
    }

    /// Points `problem` at it.
    pub(crate) fn blame(&self, problem: Diagnostic) -> Diagnostic {
        let problem = problem.at(&self.span);
        match self.term {
            Term::Hole(_) => problem,
            _ => problem.also(self.home(), "the value comes from here"),
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.term, Term::Scalar(scalar) if scalar.is_null())
    }

    pub(crate) fn fields(&self) -> &[Field] {
        match &self.term {
            Term::Map(fields) => fields,
            _ => &[],
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields().iter().find(|field| &*field.key.text == name)
    }

    /// The deepest part that lies on `path`, placed at its key if it is a list or a map.
    pub(crate) fn nearest(&self, path: &[String]) -> Self {
        // A path is split at dots, which a key may hold too.
        let field =
            (1..=path.len()).find_map(|taken| Some((self.field(&path[..taken].join("."))?, taken)));
        if let Some((Field { span, value, .. }, taken)) = field {
            let mut value = value.clone();
            if matches!(value.term, Term::List(_) | Term::Map(_)) {
                value.span = span.clone();
            }
            return value.nearest(&path[taken..]);
        }
        let item = match (&self.term, path.first()) {
            (Term::List(items), Some(index)) => {
                index.parse().ok().and_then(|index: usize| items.get(index))
            }
            _ => None,
        };
        item.map_or_else(|| self.clone(), |item| item.nearest(&path[1..]))
    }

    /// Its JSON, if no part of it is unknown or has to wait for a run.
    pub(crate) fn to_value(&self) -> Option<Value> {
        match &self.term {
            Term::Scalar(scalar) => Some(scalar.to_value()),
            Term::List(items) => items.iter().map(Self::to_value).collect(),
            Term::Map(fields) => fields
                .iter()
                .map(|field| Some((field.key.to_key(), field.value.to_value()?)))
                .collect(),
            Term::Hole(_) | Term::Unknown => None,
        }
    }

    /// What sort of value it is. Never the value itself, which may be a credential.
    pub(crate) fn describe(&self) -> &'static str {
        match &self.term {
            Term::Scalar(scalar) => match scalar.to_yaml_value() {
                Value::Null => "empty",
                Value::Bool(_) => "a boolean",
                Value::Number(number) if number.is_f64() => "a fraction",
                Value::Number(_) => "a number",
                _ => "text",
            },
            Term::List(_) => "a list",
            Term::Map(_) => "a map",
            Term::Hole(_) | Term::Unknown => "a value that only a run knows",
        }
    }
}
