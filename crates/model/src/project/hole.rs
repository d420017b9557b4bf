//! The parts of a value that only a run knows: secrets and outputs.

use std::sync::Arc;

use super::{
    Diagnostic,
    expr::{Expr, Term},
    reference::Step,
    suggest,
};
use crate::{
    Closeness, network,
    shape::{ANY, Form, Restriction, ShapeId, Shapes},
};

#[derive(Clone)]
pub(crate) struct Hole {
    pub deferred: Deferred,
    /// The shape that types its value, unless that is known to be right as it comes.
    pub want: Option<ShapeId>,
    /// Whether a list stands for its items, in the list around it.
    pub spread: bool,
    /// Whether having no value is an error, and not a way of leaving something unset.
    pub required: bool,
    /// Set if it stands for a field that restricts something.
    pub restriction: Option<Restriction>,
    /// Whether it is among the project's `outputs`, so that its entities get their tags.
    pub is_offered: bool,
}

#[derive(Clone)]
pub(crate) enum Deferred {
    Secret(String),
    /// Scalars, secrets and outputs, to be joined.
    Text(Vec<Expr>),
    Output(Output),
    Forward(Forward),
}

/// The host or port of an instance that needs this one's in turn. See `expand/forward.rs`.
#[derive(Clone)]
pub(crate) struct Forward {
    /// Its place among those of the project.
    pub index: usize,
    /// Its path, for messages.
    pub name: String,
}

/// A part of a unit's outputs.
#[derive(Clone)]
pub(crate) struct Output {
    pub unit: usize,
    pub route: Vec<Hop>,
    /// Its path, for messages.
    pub name: String,
    /// Its shape, or that of its items if it is `listed`.
    pub shape: ShapeId,
    pub listed: bool,
    /// Whether it is an input of the composite that it is used in.
    pub wired: bool,
    /// Whether it is another project's, so that only a run knows its type.
    pub is_foreign: bool,
}

/// One move on the way to an [`Output`]'s value.
#[derive(Clone)]
pub(crate) enum Hop {
    /// To a part that must be there.
    Part(Step),
    /// To a field that is left out when it has no value.
    Optional(String),
    /// To the entities that an entity, or each of a list of them, includes in this field.
    Included(String),
    /// To the only item of a list.
    Only,
    /// To the text form of an endpoint, or of each of a list of them.
    Printed,
    /// From another project's value to the list of the entities of this type that it stands for.
    As(String),
}

impl Hole {
    pub(crate) fn new(deferred: Deferred) -> Self {
        Self {
            deferred,
            want: None,
            spread: false,
            required: false,
            restriction: None,
            is_offered: false,
        }
    }

    pub(crate) fn term(self) -> Term {
        Term::Hole(Arc::new(self))
    }

    /// What to call it in a message.
    pub(crate) fn name(&self) -> String {
        match &self.deferred {
            Deferred::Secret(name) => format!("`secrets.{name}`"),
            Deferred::Text(_) => "this value".to_owned(),
            Deferred::Output(Output { name, .. }) | Deferred::Forward(Forward { name, .. }) => {
                format!("`{name}`")
            }
        }
    }
}

/// The error for the restricting field at `place`, whose reference has no value.
pub(crate) fn unrestricted(place: &str) -> Diagnostic {
    Diagnostic::new(format!("`{place}` refers to something that has no value, and without it more would be allowed"))
        .help("if its instance is left out by `when`, give this one the same `when`, or take the value from a var")
}

impl Output {
    /// All the outputs of a unit.
    pub(crate) fn root(unit: usize, name: &str, shape: ShapeId) -> Self {
        Self {
            unit,
            route: Vec::new(),
            name: name.to_owned(),
            shape,
            listed: false,
            wired: false,
            is_foreign: false,
        }
    }

    /// All that the unit has read of another project.
    pub(crate) fn foreign(unit: usize, name: &str) -> Self {
        Self {
            is_foreign: true,
            ..Self::root(unit, name, ANY)
        }
    }

    /// The name of its instance.
    pub(crate) fn instance(&self) -> &str {
        self.name.split(['.', '[']).next().unwrap_or_default()
    }

    /// The output that it is, or is a part of; none if it is all of them.
    pub(crate) fn port(&self) -> Option<&str> {
        match self.route.first()? {
            Hop::Optional(name) | Hop::Included(name) | Hop::Part(Step::Field(name)) => Some(name),
            _ => None,
        }
    }

    /// The part at `step`, if the schema has one.
    pub(crate) fn step(&self, step: &Step, shapes: &Shapes) -> Result<Self, Diagnostic> {
        let name = &self.name;
        let shape = &shapes[self.shape];
        let (hop, next) = match step {
            Step::Index(_) if self.listed => (Hop::Part(step.clone()), self.shape),
            Step::Field(_) if self.listed => {
                let problem = Diagnostic::new(format!("`{name}` is a list"));
                return Err(problem.help(format!("pick an item: `{name}[0]{step}`")));
            }
            _ if shape.any => (Hop::Part(step.clone()), ANY),
            Step::Index(_) => {
                let problem = || {
                    Diagnostic::new(format!("`{name}` is {}, not a list", self.describe(shapes)))
                };
                (Hop::Part(step.clone()), shape.items().ok_or_else(problem)?)
            }
            Step::Field(field) => {
                match (
                    shape.field(field),
                    shape.objects().find_map(|object| object.rest),
                ) {
                    (Some(declared), _) => (Hop::Optional(field.clone()), declared),
                    (None, Some(rest)) => (Hop::Part(step.clone()), rest),
                    (None, None) => {
                        let known = shape.fields().map(|(name, _)| name);
                        return Err(suggest::unknown(
                            format!("`{name}` has no field `{field}`"),
                            field,
                            known,
                        ));
                    }
                }
            }
        };
        let (shape, listed) = shapes.unwrap_list(next);
        Ok(Self {
            name: format!("{name}{step}"),
            shape,
            listed,
            wired: false,
            ..self.then(hop)
        })
    }

    /// It, or what it includes, as entities of the type `id`.
    pub(crate) fn accepted_as(&self, id: &str, shapes: &Shapes) -> Option<(Closeness, Self)> {
        if self.is_foreign {
            let entities = Self {
                listed: true,
                ..self.then(Hop::As(id.to_owned()))
            };
            return Some((Closeness::Exact, entities));
        }
        let entity = shapes[self.shape].entities().next()?;
        let closeness = entity.closeness(id)?;
        if closeness != Closeness::Included {
            return Some((closeness, self.clone()));
        }
        let field = entity.field_of(id)?;
        let (shape, listed) = shapes.unwrap_list(shapes[self.shape].field(field)?);
        let included = Self {
            name: format!("{}.{field}", self.name),
            shape,
            listed: listed || self.listed,
            ..self.then(Hop::Included(field.to_owned()))
        };
        Some((closeness, included))
    }

    /// It as one value, which a list is if it has one item.
    pub(crate) fn single(self) -> Self {
        if self.listed {
            Self {
                listed: false,
                ..self.then(Hop::Only)
            }
        } else {
            self
        }
    }

    /// It in text form, if it is an endpoint.
    pub(crate) fn printed(&self, shapes: &Shapes) -> Option<Self> {
        let is_endpoint = shapes[self.shape]
            .entities()
            .any(|entity| entity.is(network::L3));
        is_endpoint.then(|| Self {
            shape: ANY,
            ..self.then(Hop::Printed)
        })
    }

    /// Whether it, or each of its items, may be a scalar.
    pub(crate) fn is_scalar(&self, shapes: &Shapes) -> bool {
        let shape = &shapes[self.shape];
        shape.any || (shape.entities().next().is_none() && shape.forms().any(Form::is_scalar))
    }

    pub(crate) fn describe(&self, shapes: &Shapes) -> String {
        let shape = &shapes[self.shape];
        match (shape.entities().next(), self.listed) {
            (Some(entity), true) => format!("a list of `{}`", entity.id),
            (Some(entity), false) => format!("a `{}`", entity.id),
            (None, true) => "a list".to_owned(),
            (None, false) => shape.describe(),
        }
    }

    fn then(&self, hop: Hop) -> Self {
        let mut next = self.clone();
        next.route.push(hop);
        next
    }
}
