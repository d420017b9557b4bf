//! Decides what a scalar's text means in its place.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::check::Checker;
use crate::{
    paths::normalised,
    project::{
        Diagnostic,
        expr::{Expr, Term},
        suggest,
    },
    quantity,
    shape::{Form, Shape},
    yaml::Scalar,
};

/// Where a place takes text and something else, a scalar is that something only if it
/// would be printed as it was written: `8080` is a number, while `1.10`, `007` and `NO`
/// stay text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    AsText,
    Converted,
}

impl Checker<'_> {
    pub(super) fn scalar(&mut self, expr: &Expr, scalar: &Scalar, shape: &Shape) -> Expr {
        if scalar.is_null() {
            return self.mismatch(expr, shape);
        }
        let readings = shape
            .forms()
            .filter_map(|form| Some((form, read(expr, scalar, form)?)));
        if let Some((form, (_, typed))) = readings.min_by(|one, other| one.1.0.cmp(&other.1.0)) {
            if *form == Form::Path && breaks_seal(expr, &typed.text) {
                let problem =
                    Diagnostic::new("a shared composite can read only the files in its own folder");
                let help = "put the file there, or take its whole path as an arg";
                return self.fail(expr, problem.help(help));
            }
            let is_quantity = shape.forms().any(|form| matches!(form, Form::Quantity));
            let doubt = is_quantity.then(|| quantity::slip(self.field(), &scalar.text));
            return match doubt.flatten() {
                Some(slip) => self.fail(expr, Diagnostic::new(slip)),
                None => expr.with(Term::Scalar(typed)),
            };
        }
        let place = self.place();
        if let Some(range) = shape.forms().find_map(|form| missed_range(scalar, form)) {
            return self.fail(expr, Diagnostic::new(format!("{place} must be {range}")));
        }
        if !shape
            .forms()
            .any(|form| matches!(form, Form::Enum(_) | Form::Quantity))
        {
            return self.mismatch(expr, shape);
        }
        let mut problem = Diagnostic::new(format!("{place} must be {}", shape.describe()));
        let words = shape.words();
        let nearest = suggest::nearest(&scalar.text, words.iter().map(String::as_str));
        problem.help = nearest.map(|word| format!("did you mean `{word}`?"));
        self.fail(expr, problem)
    }
}

/// The scalar as a value of this form. It keeps its text, for places that it is passed on to.
fn read(expr: &Expr, scalar: &Scalar, form: &Form) -> Option<(Fit, Scalar)> {
    let text = || {
        (
            Fit::AsText,
            Scalar {
                plain: false,
                ..scalar.clone()
            },
        )
    };
    let typed = |printed: String| {
        let fit = if scalar.plain && *printed == *scalar.text {
            Fit::Exact
        } else {
            Fit::Converted
        };
        (
            fit,
            Scalar {
                plain: true,
                is_var: false,
                ..scalar.clone()
            },
        )
    };
    match form {
        Form::Text => Some(text()),
        Form::Path => Some((Fit::AsText, Scalar::quoted(&absolute(expr, &scalar.text)))),
        Form::Quantity => quantity::parse(&scalar.text).map(|_| text()),
        Form::Bool => Some(typed(scalar.boolean()?.to_string())),
        Form::Number { whole, .. } => {
            let number = scalar
                .number()
                .filter(|number| !(*whole && number.is_f64()))?;
            missed_range(scalar, form)
                .is_none()
                .then(|| typed(number.to_string()))
        }
        Form::Enum(values) if values.iter().any(|value| *value == *scalar.text) => Some(text()),
        Form::Enum(values) => {
            let value = scalar
                .boolean()
                .map(Value::from)
                .or_else(|| scalar.number().map(Value::from))?;
            values.contains(&value).then(|| typed(value.to_string()))
        }
        Form::List(_) | Form::Object(_) => None,
    }
}

/// The range of this form, in words, if the scalar is a number outside it.
fn missed_range(scalar: &Scalar, form: &Form) -> Option<String> {
    let Form::Number {
        minimum, maximum, ..
    } = form
    else {
        return None;
    };
    let number = scalar.number()?.as_f64()?;
    let low = minimum
        .filter(|minimum| number < *minimum)
        .map(|minimum| format!("at least {minimum}"));
    low.or_else(|| {
        maximum
            .filter(|maximum| number > *maximum)
            .map(|maximum| format!("at most {maximum}"))
    })
}

/// Whether a shared composite has written `expr`, and its absolute `path` or URL leads elsewhere.
fn breaks_seal(expr: &Expr, path: &str) -> bool {
    let path = Path::new(path);
    let stays = |seal| path.starts_with(seal) && normalised(path).starts_with(seal);
    expr.home().seal().is_some_and(|seal| !stays(seal))
}

fn absolute(expr: &Expr, path: &str) -> String {
    if path.is_empty() || path.contains("://") {
        return path.to_owned();
    }
    let at_home = path.strip_prefix("~/").zip(std::env::home_dir());
    let joined = match at_home {
        Some((rest, home)) => home.join(rest),
        None => expr.home().source.dir().join(path),
    };
    let joined: PathBuf = joined.components().collect();
    joined.to_string_lossy().into_owned()
}
