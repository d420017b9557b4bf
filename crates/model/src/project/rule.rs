//! What a composite's JSON Schema demands beyond a shape, such as `pattern` and `minItems`.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Diagnostic,
    expr::Expr,
    problems::Attribution,
    read::{Argument, Composite},
    template::Template,
};

/// The schema of an arg that holds a secret or an output, and so is checked in a run.
pub(super) struct Rule {
    pub composite: Arc<Composite>,
    /// The index of the arg.
    pub argument: usize,
    pub given: Expr,
    pub template: Template,
    pub attribution: Attribution,
}

impl Rule {
    pub(super) fn violations(&self, value: &Value) -> Vec<Diagnostic> {
        let found = violations(&self.composite.args[self.argument], &self.given, value);
        found
            .into_iter()
            .map(|it| self.attribution.attribute(it))
            .collect()
    }
}

/// How `value`, which is written as `given`, breaks the schema of `argument`.
pub(super) fn violations(argument: &Argument, given: &Expr, value: &Value) -> Vec<Diagnostic> {
    let declared = &argument.entry;
    let describe = |error: jsonschema::ValidationError<'_>| {
        let pointer = error.instance_path().to_string();
        let steps = pointer.split('/').skip(1);
        let mut path: Vec<_> = steps.map(crate::json::step_name).collect();
        let message = format!(
            "`{}` is not valid: {}",
            declared.key.text,
            error.masked_with("it")
        );
        let problem = given.nearest(&path).blame(Diagnostic::new(message));
        path.splice(..0, ["args".to_owned(), declared.key.text.to_string()]);
        problem
            .also(&declared.value.span, "declared here")
            .about(path)
    };
    let errors = argument
        .validator
        .iter()
        .flat_map(|it| it.iter_errors(value));
    errors.map(describe).collect()
}
