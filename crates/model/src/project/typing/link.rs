//! Checks, before any run, that a secret or an output can go where it is used.

use super::check::Checker;
use crate::{
    project::{
        Diagnostic,
        expr::{Expr, Term},
        hole::{Deferred, Hole, Output},
    },
    shape::{Choice, Form, ShapeId},
};

impl Checker<'_> {
    /// With `spread`, the hole is an item of a list and may stand for several.
    pub(super) fn hole(&mut self, expr: &Expr, hole: &Hole, id: ShapeId, spread: bool) -> Expr {
        let shape = &self.shapes[id];
        let fill = |deferred, want| {
            expr.with(
                Hole {
                    deferred,
                    want,
                    spread,
                    ..hole.clone()
                }
                .term(),
            )
        };
        let Deferred::Output(output) = &hole.deferred else {
            if shape.forms().any(Form::is_scalar) {
                return fill(hole.deferred.clone(), Some(id));
            }
            return self.misfit(expr, hole, "text", id);
        };
        if output.is_foreign {
            return fill(hole.deferred.clone(), Some(id));
        }
        match (
            self.as_entities(output, id),
            shape
                .items()
                .and_then(|items| self.as_entities(output, items)),
        ) {
            (Some(one), _) if !one.listed || spread => return fill(Deferred::Output(one), None),
            (_, Some(many)) if many.listed => return fill(Deferred::Output(many), None),
            (_, Some(one)) => {
                return expr.with(Term::List([fill(Deferred::Output(one), None)].into()));
            }
            (Some(many), None) => return fill(Deferred::Output(many.single()), None),
            (None, None) => {}
        }
        let target = if output.listed && !spread {
            shape.items()
        } else {
            Some(id)
        };
        if let Some(target) = target {
            if self.converts(output.shape, target) {
                return fill(hole.deferred.clone(), Some(id));
            }
            let target = &self.shapes[target];
            let is_text = target.entities().next().is_none()
                && target.forms().any(|form| matches!(form, Form::Text));
            if let Some(printed) = output.printed(self.shapes).filter(|_| is_text) {
                return fill(Deferred::Output(printed), Some(id));
            }
        }
        self.misfit(expr, hole, &output.describe(self.shapes), id)
    }

    /// The output as the closest of the entities that the shape takes.
    fn as_entities(&self, output: &Output, id: ShapeId) -> Option<Output> {
        let accepted = self.shapes[id]
            .entities()
            .filter_map(|entity| output.accepted_as(&entity.id, self.shapes));
        accepted
            .min_by_key(|(closeness, _)| *closeness)
            .map(|(_, output)| output)
    }

    /// Whether some value of the shape `from` would pass as one of the shape `to`.
    fn converts(&self, from: ShapeId, to: ShapeId) -> bool {
        let from = &self.shapes[from];
        let to = &self.shapes[to];
        let passes = |from: &Choice, to: &Choice| match (&from.form, &to.form) {
            // An entity may be written as text, but a unit always gives it as an object.
            (Form::Object(_), Form::Object(_)) => from.entity.is_none() || to.entity.is_none(),
            _ if from.entity.is_some() => false,
            (Form::List(_), Form::List(_)) | (Form::Bool, Form::Bool) => true,
            (Form::Number { .. } | Form::Enum(_), Form::Number { .. }) => true,
            (from, Form::Text | Form::Path | Form::Quantity | Form::Enum(_)) => from.is_scalar(),
            _ => false,
        };
        from.any
            || to.any
            || from
                .choices
                .iter()
                .any(|from| to.choices.iter().any(|to| passes(from, to)))
    }

    fn misfit(&mut self, expr: &Expr, hole: &Hole, actual: &str, id: ShapeId) -> Expr {
        let wanted = match self.shapes.unwrap_list(id) {
            (items, true) => format!(
                "a list whose items are each {}",
                self.shapes[items].describe()
            ),
            _ => self.shapes[id].describe(),
        };
        let message = format!(
            "{} must be {wanted}, but {} is {actual}",
            self.place(),
            hole.name()
        );
        self.fail(expr, Diagnostic::new(message))
    }
}
