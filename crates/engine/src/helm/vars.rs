//! Vars among a chart's values, typed as by `helm --set` unless the chart's schema says otherwise.

use std::collections::BTreeSet;

use lodestate_model::{
    chart::{Render, UntypedVar},
    json::items,
};
use serde_json::Value;

use super::files::ChartFiles;

/// A schema may refer to itself.
const MOST_REFERENCES: usize = 16;

/// The values for Helm's standard input, and the arguments for its integers. In a values
/// file 1234567 is a fraction, which a template prints as 1.234567e+06.
pub(super) fn typed(question: &Render, files: &ChartFiles) -> (Value, Vec<String>) {
    let mut values = question.values.clone();
    let mut arguments = Vec::new();
    for var in &question.vars {
        let mut key = String::new();
        let place = var
            .path
            .iter()
            .try_fold(&mut values, |node, step| match node {
                Value::Array(items) => {
                    key += &format!("[{step}]");
                    items.get_mut(step.parse::<usize>().ok()?)
                }
                _ => {
                    key += if key.is_empty() { "" } else { "." };
                    step.chars().for_each(|letter| key.extend(escaped(letter)));
                    node.get_mut(step)
                }
            });
        let Some(place) = place else { continue };
        *place = reading(var, &wanted_types(files, &var.path));
        if place.is_i64() {
            arguments.push(format!("--set={key}={place}"));
        }
    }
    (values, arguments)
}

fn escaped(letter: char) -> impl Iterator<Item = char> {
    let escape = matches!(letter, '.' | ',' | '=' | '[' | '\\').then_some('\\');
    escape.into_iter().chain([letter])
}

/// The first meaning of `var` that has one of the `types`.
fn reading(var: &UntypedVar, types: &BTreeSet<String>) -> Value {
    let fits = |value: &Value| match value {
        Value::Bool(_) => types.contains("boolean"),
        Value::Number(number) => {
            types.contains("number") || (types.contains("integer") && !number.is_f64())
        }
        _ => types.contains("string"),
    };
    let meanings = [
        var.value.clone(),
        var.text.as_str().into(),
        var.in_yaml.clone(),
    ];
    meanings
        .into_iter()
        .find(fits)
        .unwrap_or_else(|| var.value.clone())
}

/// The types that the schemas of the chart and of its subcharts allow at `path`.
fn wanted_types(files: &ChartFiles, path: &[String]) -> BTreeSet<String> {
    let mut types = BTreeSet::new();
    let mut folder = String::new();
    for (depth, step) in path.iter().enumerate() {
        let schema = files.get(&format!("{folder}values.schema.json"));
        if let Some(root) = schema.and_then(|it| serde_json::from_slice(it).ok()) {
            gather(&root, &root, &path[depth..], MOST_REFERENCES, &mut types);
        }
        folder += &format!("charts/{step}/");
    }
    types
}

fn gather(
    root: &Value,
    schema: &Value,
    path: &[String],
    references: usize,
    types: &mut BTreeSet<String>,
) {
    let referred = schema["$ref"]
        .as_str()
        .and_then(|it| root.pointer(it.strip_prefix('#')?));
    if let Some(referred) = referred.filter(|_| references > 0) {
        gather(root, referred, path, references - 1, types);
    }
    for branch in ["allOf", "anyOf", "oneOf"]
        .iter()
        .flat_map(|it| items(&schema[it]))
    {
        gather(root, branch, path, references, types);
    }
    let Some((step, rest)) = path.split_first() else {
        let named = items(&schema["type"]).iter().chain([&schema["type"]]);
        return types.extend(named.filter_map(Value::as_str).map(str::to_owned));
    };
    let inner = [
        &schema["properties"][step],
        &schema["additionalProperties"],
        &schema["items"],
    ];
    if let Some(inner) = inner.into_iter().find(|it| it.is_object()) {
        gather(root, inner, rest, references, types);
    }
}
