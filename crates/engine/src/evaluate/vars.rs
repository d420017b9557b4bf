//! Telling Helm which of a chart's values are vars.

use std::borrow::Cow;

use lodestate_model::chart::UntypedVar;
use serde_json::{Value, json};

use super::evaluator::Evaluator;

/// The `question` for a chart's render, with the vars of `instance` that stand in its
/// values. A unit may have moved them, so one counts where the end of its path leads to
/// its value.
pub(super) fn added_to<'a>(
    question: &'a Value,
    evaluator: &Evaluator,
    instance: &str,
) -> Cow<'a, Value> {
    let at = |path: &[String]| {
        path.iter()
            .try_fold(&question["values"], |node, step| match node {
                Value::Array(items) => items.get(step.parse::<usize>().ok()?),
                _ => node.get(step),
            })
    };
    let place = |mut var: UntypedVar| {
        let start =
            (0..var.path.len()).find(|start| at(&var.path[*start..]) == Some(&var.value))?;
        var.path.drain(..start);
        Some(var)
    };
    let index = evaluator.instances.index_of(instance);
    let vars = index
        .into_iter()
        .flat_map(|it| evaluator.project.untyped_vars(it));
    let vars: Vec<_> = vars.filter_map(place).collect();
    let mut question = Cow::Borrowed(question);
    if !vars.is_empty() {
        question.to_mut()["vars"] = json!(vars);
    }
    question
}
