//! The texts in a manifest, by paths that hold from one render to the next.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::json::{entries, items};
use serde_json::{Value, json};

use crate::kube::fields::{self, Path};

pub(super) fn is_secret(body: &Value) -> bool {
    body["kind"] == "Secret" && body["apiVersion"] == "v1"
}

/// The paths of a Secret's keys, all as if under `data`. For another kind, those of its
/// texts, except in lists whose items have no names.
pub(super) fn paths(body: &Value) -> Vec<Path> {
    fn collect(value: &Value, path: &mut Path, found: &mut Vec<Path>) {
        let fields = entries(value).map(|(name, field)| (format!("f:{name}"), field));
        let named = items(value).iter().filter(|item| item["name"].is_string());
        let items = named.map(|item| (format!("k:{}", json!({"name": item["name"]})), item));
        found.extend(value.is_string().then(|| path.clone()));
        for (step, child) in fields.chain(items) {
            path.push(step);
            collect(child, path, found);
            path.pop();
        }
    }
    let mut found = Vec::new();
    if is_secret(body) {
        let keys = entries(&body["data"]).chain(entries(&body["stringData"]));
        found.extend(keys.map(|(key, _)| vec!["f:data".to_owned(), format!("f:{key}")]));
    } else {
        collect(body, &mut Vec::new(), &mut found);
    }
    found
}

/// The last step of `path`, as people know it: a key, or a variable's name.
pub(super) fn name(path: &[String]) -> String {
    let is_variable = path.last().is_some_and(|step| step == "f:value");
    let last = path.len().saturating_sub(1 + usize::from(is_variable));
    let step = fields::display(path.get(last..=last).unwrap_or_default());
    step.trim_matches(['[', ']']).to_owned()
}

fn secret_key(path: &[String]) -> &str {
    path.last().map_or("", |step| &step["f:".len()..])
}

/// The content at `path`, decoded if it is a Secret's.
pub(super) fn read(body: &Value, path: &[String]) -> Option<Vec<u8>> {
    if !is_secret(body) {
        return Some(fields::get(body, path)?.as_str()?.into());
    }
    crate::object::secret_value(body, secret_key(path))
}

pub(super) fn read_text(body: &Value, path: &[String]) -> Option<String> {
    String::from_utf8(read(body, path)?).ok()
}

pub(super) fn write(body: &mut Value, path: &[String], content: &[u8]) {
    let text = || Value::from(String::from_utf8_lossy(content));
    let key = secret_key(path);
    if !is_secret(body) {
        fields::set(body, path, text());
    } else if body["stringData"][key].is_string() {
        body["stringData"][key] = text();
    } else {
        body["data"][key] = STANDARD.encode(content).into();
    }
}

pub(super) fn remove(body: &mut Value, path: &[String]) {
    if is_secret(body) {
        fields::remove(
            body,
            &["f:stringData".to_owned(), format!("f:{}", secret_key(path))],
        );
    }
    fields::remove(body, path);
}
