//! Checks a value against a shape, and decides what each of its scalars means.

use super::habits;
use crate::{
    project::{
        Diagnostic,
        expr::{Expr, Field, Term},
        hole::{Hole, unrestricted},
        suggest,
    },
    shape::{ANY, Form, Object, Restriction, Shape, ShapeId, Shapes},
    yaml::{Scalar, Span},
};

/// Bounds the search where branches of branches look alike.
const RETRY_LIMIT: usize = 1000;

pub(crate) struct Checker<'a> {
    pub(super) shapes: &'a Shapes,
    path: Vec<String>,
    /// The objects that the value is in, outermost first, each with the length of its path.
    around: Vec<(&'a Object, usize)>,
    faults: Vec<Diagnostic>,
    /// Whether the value comes from a run, so that its spans are those of a reference.
    live: bool,
    keeps_missing: bool,
    retries: usize,
}

impl<'a> Checker<'a> {
    /// A checker for the value at `path`.
    pub(crate) fn new(shapes: &'a Shapes, path: Vec<String>) -> Self {
        Self {
            shapes,
            path,
            around: Vec::new(),
            faults: Vec::new(),
            live: false,
            keeps_missing: false,
            retries: 0,
        }
    }

    /// Takes the value for one that a unit made.
    pub(crate) fn live(self) -> Self {
        Self { live: true, ..self }
    }

    /// Takes the value for a composite's args. The output of an instance that is left out stays in
    /// them, since only the child that gets it knows whether it may be unset.
    pub(crate) fn passing_on(self) -> Self {
        Self {
            keeps_missing: true,
            ..self
        }
    }

    /// The typed value, which is unknown wherever it has a fault, and those faults.
    pub(crate) fn run(mut self, expr: &Expr, shape: ShapeId) -> (Expr, Vec<Diagnostic>) {
        (self.value(expr, shape, &expr.span), self.faults)
    }

    /// `key` is what to point at for something that the value lacks.
    fn value(&mut self, expr: &Expr, id: ShapeId, key: &Span) -> Expr {
        let shape = &self.shapes[id];
        if shape.secret {
            self.conceal(expr);
        }
        match &expr.term {
            Term::Unknown => expr.clone(),
            _ if shape.any || (shape.nullable && expr.is_null()) => expr.clone(),
            Term::Hole(hole) => self.hole(expr, hole, id, false),
            Term::Scalar(scalar) => self.scalar(expr, scalar, shape),
            Term::List(items) => {
                let lists = shape.forms().filter_map(|form| match form {
                    Form::List(item) => Some(*item),
                    _ => None,
                });
                self.first_fit(lists, |checker, item| checker.list(expr, items, item))
                    .unwrap_or_else(|| self.mismatch(expr, shape))
            }
            // An entity that extends the wanted one has more fields than that.
            Term::Map(_) if self.live && shape.entities().next().is_some() => expr.clone(),
            Term::Map(fields) => {
                let mut objects: Vec<_> = shape.objects().collect();
                if objects.len() > 1 {
                    objects.sort_by_cached_key(|object| self.distance(fields, object));
                }
                self.first_fit(objects, |checker, object| checker.object(expr, object, key))
                    .unwrap_or_else(|| self.mismatch(expr, shape))
            }
        }
    }

    /// The result of the first branch without faults; failing that, of the first, with its faults.
    fn first_fit<T>(
        &mut self,
        branches: impl IntoIterator<Item = T>,
        check: impl Fn(&mut Self, T) -> Expr,
    ) -> Option<Expr> {
        let before = self.faults.len();
        let mut branches = branches.into_iter();
        let first = check(self, branches.next()?);
        let faults = self.faults.split_off(before);
        for branch in branches {
            if faults.is_empty() || self.retries == RETRY_LIMIT {
                break;
            }
            self.retries += 1;
            let other = check(self, branch);
            if self.faults.split_off(before).is_empty() {
                return Some(other);
            }
        }
        self.faults.extend(faults);
        Some(first)
    }

    /// How unlikely it is that `fields` were meant as this object: a wrong tag counts most.
    fn distance(&self, fields: &[Field], object: &Object) -> usize {
        let stray = |field: &Field| match (object.fields.get(&*field.key.text), &field.value.term) {
            (Some(shape), Term::Scalar(scalar)) => {
                let words = self.shapes[*shape].words();
                if words.len() == 1 && *words[0] != *scalar.text {
                    100
                } else {
                    0
                }
            }
            (None, _) if object.rest.is_none() => {
                let known = object.fields.keys().map(String::as_str);
                if suggest::nearest(&field.key.text, known).is_some() {
                    1
                } else {
                    3
                }
            }
            _ => 0,
        };
        let missing = object
            .required
            .iter()
            .filter(|name| fields.iter().all(|field| *field.key.text != ***name));
        fields.iter().map(stray).sum::<usize>() + missing.count()
    }

    fn list(&mut self, expr: &Expr, items: &[Expr], id: ShapeId) -> Expr {
        let shape = &self.shapes[id];
        let is_flat = !shape.any && shape.items().is_none();
        let restriction = self.restriction_around();
        let mut typed = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            self.path.push(index.to_string());
            match &item.term {
                _ if restriction.is_some() && item.is_missing() => {
                    typed.push(self.fail(item, unrestricted(&self.path.join("."))));
                }
                Term::Hole(hole) if is_flat => {
                    let hole = Hole {
                        restriction,
                        ..Hole::clone(hole)
                    };
                    typed.push(self.hole(item, &hole, id, true));
                }
                Term::List(inner) if is_flat && item.origin.is_some() => {
                    if let Term::List(inner) = self.list(item, inner, id).term {
                        typed.extend_from_slice(&inner);
                    }
                }
                _ if item.is_null() && item.origin.is_some() => {}
                _ => typed.push(self.value(item, id, &item.span)),
            }
            self.path.pop();
        }
        expr.with(Term::List(typed.into()))
    }

    fn restriction_around(&self) -> Option<Restriction> {
        self.around.iter().find_map(|(object, _)| object.throughout)
    }

    fn object(&mut self, expr: &Expr, object: &'a Object, key: &Span) -> Expr {
        if object.fields.is_empty() && object.required.is_empty() && object.rest == Some(ANY) {
            return expr.clone();
        }
        let mut typed = Vec::with_capacity(expr.fields().len());
        // A misspelt field is not reported again as a missing one.
        let mut meant = Vec::new();
        for field in expr.fields() {
            let name = &*field.key.text;
            let declared = object.fields.get(name).copied();
            let required = object.required.iter().any(|required| required == name);
            let Some(shape) = declared.or(object.rest) else {
                meant.extend(self.unknown_field(field, object));
                continue;
            };
            let may_unset = declared.is_some() || field.value.origin.is_some();
            let mut restrictions = object.restrictions.iter();
            let own = restrictions.find(|(it, _)| it == name).map(|(_, it)| *it);
            let restriction = own.or(object.throughout).or(self.restriction_around());
            if let Some(restriction) = restriction.filter(|_| field.value.is_missing()) {
                let value = match restriction {
                    Restriction::Empty => field.value.with(Term::List([].into())),
                    Restriction::Error => self.fail(&field.value, unrestricted(name)),
                };
                typed.push(Field {
                    value,
                    ..field.clone()
                });
                continue;
            }
            if field.value.is_null() && may_unset && !required {
                typed.extend(
                    (self.keeps_missing && field.value.is_missing()).then(|| field.clone()),
                );
                continue;
            }
            if name == "stringData" {
                self.conceal(&field.value);
            }
            self.around.push((object, self.path.len()));
            self.path.push(name.to_owned());
            let mut value = self.value(&field.value, shape, &field.span);
            self.path.pop();
            self.around.pop();
            if let Term::Hole(hole) = &value.term
                && (required || restriction.is_some())
            {
                value.term = Hole {
                    required,
                    restriction,
                    ..Hole::clone(hole)
                }
                .term();
            }
            typed.push(Field {
                key: Scalar {
                    plain: false,
                    ..field.key.clone()
                },
                span: field.span.clone(),
                value,
            });
        }
        for name in &object.required {
            if expr.field(name).is_none() && !meant.contains(&name.as_str()) {
                let wanted = object
                    .fields
                    .get(name)
                    .map_or(&self.shapes[ANY], |id| &self.shapes[*id])
                    .describe();
                let problem = Diagnostic::new(format!("`{name}` is missing from {}", self.place()));
                self.report(
                    problem.help(format!("set it to {wanted}")).at(key),
                    Some(name),
                );
            }
        }
        expr.with(Term::Map(typed.into()))
    }

    /// Reports a field that the object does not have, and returns the one that was probably meant.
    fn unknown_field<'o>(&mut self, field: &Field, object: &'o Object) -> Option<&'o str> {
        let name = &*field.key.text;
        let known = object.fields.keys().map(String::as_str);
        let meant = suggest::nearest(name, known.clone());
        if meant
            .is_some_and(|meant| meant == "stringData" || self.shapes[object.fields[meant]].secret)
        {
            self.conceal(&field.value);
        }
        let mut problem = suggest::unknown(
            format!("unknown field `{name}` in {}", self.place()),
            name,
            known,
        );
        if let Some(help) = habits::for_field(name, object, self.shapes) {
            problem = problem.help(help);
        } else if meant.is_none()
            && let Some(home) = self.home_of(name, object)
        {
            problem = problem.help(format!(
                "`{name}` is a field of {home}: check its indentation"
            ));
        }
        self.report(problem.at(&field.span), Some(name));
        meant
    }

    /// Where a field that `object` lacks would be right, one level further out or in.
    fn home_of(&self, name: &str, object: &Object) -> Option<String> {
        if let Some((_, depth)) = self
            .around
            .last()
            .filter(|(outer, _)| outer.fields.contains_key(name))
        {
            return Some(place(&self.path[..*depth]));
        }
        let inner = object
            .fields
            .iter()
            .filter(|(_, id)| self.shapes[**id].field(name).is_some());
        Some(suggest::list(inner.map(|(field, _)| field.as_str()), "or"))
            .filter(|homes| !homes.is_empty())
    }

    /// Whether the value is a container's native `env`, beside which `environment` takes a map.
    fn is_native_env(&self) -> bool {
        self.path.last().is_some_and(|field| field == "env")
            && self
                .around
                .last()
                .is_some_and(|(outer, _)| outer.fields.contains_key("environment"))
    }

    fn conceal(&self, expr: &Expr) {
        match &expr.term {
            Term::Scalar(_) if !self.live => expr.home().conceal(),
            Term::Map(fields) => fields.iter().for_each(|field| self.conceal(&field.value)),
            Term::List(items) => items.iter().for_each(|item| self.conceal(item)),
            _ => {}
        }
    }

    pub(super) fn mismatch(&mut self, expr: &Expr, shape: &Shape) -> Expr {
        let place = self.place();
        let wanted = shape.describe();
        let problem = Diagnostic::new(format!(
            "{place} must be {wanted}, but it is {}",
            expr.describe()
        ));
        let problem = match &expr.term {
            _ if expr.is_null() && shape.forms().any(|form| matches!(form, Form::Text)) => {
                problem.help("write \"\" for empty text")
            }
            Term::Map(_) if self.is_native_env() => {
                problem.help("for a map of names and values, use `environment`")
            }
            Term::Scalar(scalar)
                if let Some(help) = habits::for_text(self.field(), &scalar.text) =>
            {
                problem.help(help)
            }
            Term::Scalar(_) | Term::Map(_) if shape.items().is_some() && !expr.is_null() => {
                problem.help("for a single item, write `[…]` around it")
            }
            Term::Scalar(_) if shape.entities().next().is_none() => {
                match shape.objects().find(|object| !object.fields.is_empty()) {
                    Some(object) => {
                        let fields = suggest::list(object.fields.keys().map(String::as_str), "and");
                        problem.help(format!("the map takes {fields}"))
                    }
                    None => problem,
                }
            }
            _ => problem,
        };
        self.fail(expr, problem)
    }

    pub(super) fn fail(&mut self, expr: &Expr, problem: Diagnostic) -> Expr {
        self.report(expr.blame(problem), None);
        Expr::unknown(&expr.span)
    }

    fn report(&mut self, mut problem: Diagnostic, field: Option<&str>) {
        problem.path = self
            .path
            .iter()
            .map(String::as_str)
            .chain(field)
            .map(str::to_owned)
            .collect();
        self.faults.push(problem);
    }

    /// The name of the field that is being checked.
    pub(super) fn field(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// What to call the value that is being checked: its field, and its index there.
    pub(super) fn place(&self) -> String {
        place(&self.path)
    }
}

fn place(path: &[String]) -> String {
    let field = path
        .iter()
        .rposition(|part| part.parse::<usize>().is_err())
        .unwrap_or_default();
    let mut parts = path[field..].iter();
    let name = parts.next().cloned().unwrap_or_default();
    format!(
        "`{}`",
        parts.fold(name, |place, index| format!("{place}[{index}]"))
    )
}
