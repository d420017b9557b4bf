//! Keys among a chart's values that it has no use for, and that are close to one that it has.

use lodestate_model::{
    json::{entries, items, text},
    names, yaml,
};
use serde_json::Value;

use super::files::ChartFiles;

pub(super) fn warnings(values: &Value, files: &ChartFiles) -> Vec<String> {
    if entries(values).next().is_none() {
        return Vec::new();
    }
    let mut found = Vec::new();
    compare(
        "",
        values,
        &defaults(&files.rewritten(str::to_owned), ""),
        &mut found,
    );
    let source = if found.is_empty() {
        String::new()
    } else {
        files.text()
    };
    // A chart may read, or describe in a comment, what its defaults lack.
    let is_mentioned = |key: &str| {
        let mut words = source.split(|it: char| !it.is_alphanumeric() && !"_-".contains(it));
        words.any(|word| word == key)
    };
    let unused = found.into_iter().filter(|(_, key, _)| !is_mentioned(key));
    unused
        .map(|(path, key, meant)| {
            format!("the chart has no value `{path}{key}`: did you mean `{path}{meant}`?")
        })
        .collect()
}

/// The values of the chart in `folder`, with those of its subcharts under their names.
fn defaults(files: &ChartFiles, folder: &str) -> Value {
    let read = |folder: &str, name: &str| {
        let content = files.get(&format!("{folder}{name}")).unwrap_or_default();
        let documents = yaml::documents(name, content).unwrap_or_default();
        documents
            .into_iter()
            .find(Value::is_object)
            .unwrap_or_default()
    };
    let mut values = read(folder, "values.yaml");
    let chart = read(folder, "Chart.yaml");
    let inner = files
        .iter()
        .filter_map(|(name, _)| name.strip_suffix("Chart.yaml"));
    let is_subchart = |it: &&str| {
        it.strip_prefix(&format!("{folder}charts/"))
            .is_some_and(|rest| rest.matches('/').count() == 1)
    };
    for subchart in inner.filter(is_subchart) {
        let name = read(subchart, "Chart.yaml")["name"].take();
        let uses = items(&chart["dependencies"])
            .iter()
            .filter(|it| it["name"] == name);
        let aliases = Vec::from_iter(uses.filter_map(|it| it["alias"].as_str()));
        for alias in aliases.into_iter().chain([text(&name)]) {
            fill(&mut values[alias], &defaults(files, subchart));
        }
    }
    values
}

fn fill(values: &mut Value, defaults: &Value) {
    for (key, default) in entries(defaults) {
        if values.is_null() || values.is_object() {
            match &mut values[key] {
                own @ Value::Null => *own = default.clone(),
                own => fill(own, default),
            }
        }
    }
}

/// Finds each stray key, with the path to it and the key that was likely meant.
fn compare(
    path: &str,
    values: &Value,
    defaults: &Value,
    found: &mut Vec<(String, String, String)>,
) {
    for (key, value) in entries(values) {
        if let Some(default) = defaults.get(key) {
            compare(&format!("{path}{key}."), value, default, found);
            continue;
        }
        let unset = entries(defaults)
            .map(|(it, _)| it.as_str())
            .filter(|it| values.get(it).is_none() || is_override_of(key, it));
        // As `replicas` is for `replicaCount`.
        let singular = key.strip_suffix('s').unwrap_or(key);
        let meant = names::nearest(key, unset.clone()).or_else(|| names::nearest(singular, unset));
        let meant =
            meant.filter(|it| it.len().abs_diff(key.len()) <= 5 && !key.contains(['.', '/']));
        found.extend(meant.map(|meant| (path.to_owned(), key.clone(), meant.to_owned())));
    }
}

/// Whether `key` seems meant to override `set`, as from another file. Short keys, such as `gpu`
/// beside `cpu`, are alike by chance.
fn is_override_of(key: &str, set: &str) -> bool {
    set.len() > 5 && names::is_slip_for(key, set)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_slip_beside_the_right_key_is_found_unless_both_are_short() {
        let values = json!({"replicaCount": 3, "replicacount": 7, "cpu": 1, "gpu": 1});
        let mut found = Vec::new();
        compare(
            "",
            &values,
            &json!({"replicaCount": 1, "cpu": 1}),
            &mut found,
        );
        assert_eq!(json!(found), json!([["", "replicacount", "replicaCount"]]));
    }
}
