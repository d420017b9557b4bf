//! A typed value with holes, ready to be filled at each call.

use std::{borrow::Cow, sync::Arc};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Diagnostic, Scope,
    expr::{Expr, Term},
    foreign,
    hole::{Deferred, Forward, Hole, Hop, Output, unrestricted},
    output::absent,
    typing::Checker,
};
use crate::{
    network::Endpoint,
    offers,
    shape::{Restriction, Shapes},
    unknown,
};

pub(super) enum Template {
    Fixed(Value),
    List(Vec<Template>),
    Map(Vec<(String, Template)>),
    Hole(Expr, Arc<Hole>),
}

impl Template {
    /// `None` if a part of the value is unknown.
    pub(super) fn new(expr: &Expr) -> Option<Self> {
        let is_fixed = |part: &Self| matches!(part, Self::Fixed(_));
        Some(match &expr.term {
            Term::Scalar(scalar) => Self::Fixed(scalar.to_value()),
            Term::Hole(hole) => Self::Hole(expr.clone(), hole.clone()),
            Term::Unknown => return None,
            Term::List(items) => match items.iter().map(Self::new).collect::<Option<Vec<_>>>()? {
                items if items.iter().all(is_fixed) => {
                    Self::Fixed(items.into_iter().map(Self::into_fixed).collect())
                }
                items => Self::List(items),
            },
            Term::Map(fields) => {
                let fields = fields
                    .iter()
                    .map(|field| Some((field.key.to_key(), Self::new(&field.value)?)));
                match fields.collect::<Option<Vec<_>>>()? {
                    fields if fields.iter().all(|(_, field)| is_fixed(field)) => Self::Fixed(
                        fields
                            .into_iter()
                            .map(|(key, field)| (key, field.into_fixed()))
                            .collect(),
                    ),
                    fields => Self::Map(fields),
                }
            }
        })
    }

    fn into_fixed(self) -> Value {
        if let Self::Fixed(value) = self {
            value
        } else {
            Value::Null
        }
    }

    /// Visits each secret and output that it needs.
    pub(super) fn needs(&self, visit: &mut dyn FnMut(&Deferred)) {
        match self {
            Self::Fixed(_) => {}
            Self::List(items) => items.iter().for_each(|item| item.needs(visit)),
            Self::Map(fields) => fields.iter().for_each(|(_, field)| field.needs(visit)),
            Self::Hole(_, hole) => match &hole.deferred {
                Deferred::Text(parts) => parts
                    .iter()
                    .filter_map(Self::new)
                    .for_each(|part| part.needs(visit)),
                deferred => visit(deferred),
            },
        }
    }
}

/// Fills templates from one run's values.
pub(super) struct Filler<'a> {
    pub scope: &'a dyn Scope,
    pub shapes: &'a Shapes,
    /// For each unit that the loader met, its index in the project.
    pub slots: &'a [Option<usize>],
    pub path: Vec<&'a str>,
    pub faults: Vec<Diagnostic>,
}

impl<'a> Filler<'a> {
    /// `None` for a hole without a value, which leaves its place unset.
    pub(super) fn fill(&mut self, template: &'a Template) -> Option<Value> {
        match template {
            Template::Fixed(value) => Some(value.clone()),
            Template::Hole(expr, hole) => self.hole(expr, hole),
            Template::List(items) => {
                let mut list = Vec::with_capacity(items.len());
                for item in items {
                    match (item, self.fill(item)) {
                        (Template::Hole(_, hole), Some(Value::Array(all))) if hole.spread => {
                            list.extend(all)
                        }
                        (_, value) => list.extend(value),
                    }
                }
                Some(list.into())
            }
            Template::Map(fields) => {
                let mut map = Map::with_capacity(fields.len());
                for (key, field) in fields {
                    self.path.push(key);
                    map.extend(self.fill(field).map(|value| (key.clone(), value)));
                    self.path.pop();
                }
                Some(map.into())
            }
        }
    }

    fn hole(&mut self, expr: &Expr, hole: &Hole) -> Option<Value> {
        let value = match self
            .deferred(&hole.deferred)
            .and_then(|it| self.fit(it, hole))
        {
            Ok(Value::Null) if hole.required => {
                let place = self.path.last().copied().unwrap_or_default();
                let message = format!("`{place}` is required, but {} has no value", hole.name());
                Err(Diagnostic::new(message)
                    .help("that output is optional, and its instance's args do not yield it"))
            }
            Ok(Value::Null) => match hole.restriction {
                Some(Restriction::Empty) => return Some(Value::Array(Vec::new())),
                Some(Restriction::Error) => {
                    Err(unrestricted(self.path.last().copied().unwrap_or_default()))
                }
                None => Ok(Value::Null),
            },
            other => other,
        };
        match value {
            Ok(Value::Null) => None,
            Ok(Value::Array(items)) if hole.spread => Some(
                items
                    .into_iter()
                    .filter_map(|item| self.retype(item, expr, hole))
                    .collect(),
            ),
            Ok(value) => self.retype(value, expr, hole),
            Err(problem) => {
                self.faults
                    .push(expr.blame(problem).about(self.owned_path()));
                None
            }
        }
    }

    /// Deals with the tags of a value that comes from another project, or goes to one.
    fn fit(&self, mut value: Value, hole: &Hole) -> Result<Value, Diagnostic> {
        let Deferred::Output(output) = &hole.deferred else {
            return Ok(value);
        };
        if output.is_foreign {
            let mocks = self.outputs_of(output)?.get(offers::MOCKS);
            return foreign::fit(value, hole, mocks, self.shapes);
        }
        if hole.is_offered {
            foreign::tag(&mut value, output, self.shapes);
        }
        Ok(value)
    }

    fn retype(&mut self, value: Value, expr: &Expr, hole: &Hole) -> Option<Value> {
        let Some(want) = hole.want else {
            return Some(value);
        };
        let placed = expr.with(Expr::of(&value, &expr.span).term);
        let (typed, faults) = Checker::new(self.shapes, self.owned_path())
            .live()
            .run(&placed, want);
        self.faults.extend(faults);
        typed.to_value()
    }

    fn owned_path(&self) -> Vec<String> {
        self.path.iter().map(|part| (*part).to_owned()).collect()
    }

    fn deferred(&self, deferred: &Deferred) -> Result<Value, Diagnostic> {
        match deferred {
            Deferred::Output(output) => self.output(output),
            Deferred::Forward(forward) => Ok(self.forward(forward)),
            Deferred::Secret(name) if self.scope.is_unset(name) => Ok(Value::Null),
            Deferred::Secret(name) => {
                let missing =
                    || Diagnostic::new(format!("the secret `{name}` has no value in this run"));
                self.scope.secret(name).map(Value::from).ok_or_else(missing)
            }
            Deferred::Text(parts) => parts
                .iter()
                .map(|part| self.print(part))
                .collect::<Result<String, _>>()
                .map(Value::from),
        }
    }

    /// Until its instance has been evaluated, it is a placeholder that is valid for its type.
    fn forward(&self, Forward { index, name }: &Forward) -> Value {
        let placeholder = || match name.ends_with(".port") {
            true => unknown::PORT.into(),
            false => format!("port-{}.invalid", unknown::PORT).into(),
        };
        self.scope.forward(*index).unwrap_or_else(placeholder)
    }

    fn print<'p>(&self, part: &'p Expr) -> Result<Cow<'p, str>, Diagnostic> {
        let hole = match &part.term {
            Term::Hole(hole) => hole,
            Term::Scalar(scalar) => return Ok(Cow::Borrowed(&scalar.text)),
            _ => return Ok("".into()),
        };
        let mut value = self.deferred(&hole.deferred)?;
        if matches!(&hole.deferred, Deferred::Output(output) if output.is_foreign) {
            value = foreign::for_text(value, hole)?;
        }
        match value {
            Value::String(text) => Ok(text.into()),
            Value::Null => Err(Diagnostic::new(format!(
                "{} has no value to put in this text",
                hole.name()
            ))),
            Value::Array(_) | Value::Object(_) => {
                let problem = Diagnostic::new(format!(
                    "{} is a list or a map, and cannot be part of text",
                    hole.name()
                ));
                Err(problem.help("refer to one of its parts"))
            }
            other => Ok(other.to_string().into()),
        }
    }

    /// All the outputs of the instance that has `output`.
    fn outputs_of(&self, output: &Output) -> Result<&Value, Diagnostic> {
        let outputs = self.slots[output.unit].and_then(|index| self.scope.outputs(index));
        let lacking = || format!("`{}` has no outputs in this run", output.instance());
        outputs.ok_or_else(|| Diagnostic::new(lacking()))
    }

    fn output(&self, output: &Output) -> Result<Value, Diagnostic> {
        let instance = output.instance();
        let outputs = self.outputs_of(output)?;
        let mut value = Cow::Borrowed(outputs);
        for (done, hop) in output.route.iter().enumerate() {
            let name = || {
                output.route[..done]
                    .iter()
                    .fold(instance.to_owned(), |name, hop| name + &written(hop))
            };
            if output.is_foreign
                && let Some(next) = foreign::take(hop, &value, outputs, &name)?
            {
                value = Cow::Owned(next);
                continue;
            }
            value = match value {
                Cow::Borrowed(value) => take(hop, value, &name)?,
                Cow::Owned(value) => Cow::Owned(take(hop, &value, &name)?.into_owned()),
            };
        }
        Ok(value.into_owned())
    }
}

fn written(hop: &Hop) -> String {
    match hop {
        Hop::Part(step) => step.to_string(),
        Hop::Optional(field) | Hop::Included(field) => format!(".{field}"),
        Hop::Only | Hop::Printed | Hop::As(_) => String::new(),
    }
}

/// Where `hop` leads from `value`, which `name` names.
fn take<'v>(
    hop: &Hop,
    value: &'v Value,
    name: &dyn Fn() -> String,
) -> Result<Cow<'v, Value>, Diagnostic> {
    let items = |value: &'v Value| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
    };
    Ok(match (hop, value) {
        (Hop::Part(step), _) => {
            Cow::Borrowed(step.of(value).ok_or_else(|| absent(&name(), value, step))?)
        }
        (Hop::Optional(field), Value::Null) => {
            let problem =
                Diagnostic::new(format!("`{}` has no value, so it has no `{field}`", name()));
            return Err(
                problem.help("that output is optional, and its instance's args do not yield it")
            );
        }
        (Hop::As(_), _) | (_, Value::Null) => Cow::Borrowed(value),
        (Hop::Included(field), Value::Array(all)) => {
            let included = all.iter().flat_map(|entity| items(&entity[field]));
            Cow::Owned(included.filter(|item| !item.is_null()).cloned().collect())
        }
        (Hop::Optional(field) | Hop::Included(field), _) => Cow::Borrowed(&value[field]),
        (Hop::Only, _) => match items(value) {
            [] => Cow::Owned(Value::Null),
            [only] => Cow::Borrowed(only),
            all => {
                let name = name();
                let count = all.len();
                let problem = Diagnostic::new(format!(
                    "`{name}` has {count} items, but only one fits here"
                ));
                return Err(problem.help(format!("pick one, as in `{name}[0]`")));
            }
        },
        (Hop::Printed, Value::Array(all)) => Cow::Owned(all.iter().map(printed).collect()),
        (Hop::Printed, _) => Cow::Owned(printed(value)),
    })
}

pub(super) fn printed(endpoint: &Value) -> Value {
    Endpoint::deserialize(endpoint)
        .map_or_else(|_| endpoint.clone(), |endpoint| endpoint.to_string().into())
}
