//! Finds the credentials that are written out in a project's files.

use std::collections::HashSet;

use lodestate_model::{
    Masker,
    project::{Catalog, is_lone_reference, mentions},
    yaml::{Document, Step},
};
use serde_json::Value;

use super::segments;

/// A shorter credential is hidden where it is declared, but not sought elsewhere: it
/// would match innocent text.
const SHORTEST_MASKED: usize = 10;
/// Chart values and environment variables have no schema, so their names have to tell.
const SECRET_NAME_SUFFIXES: [&str; 7] = [
    "password",
    "token",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "clientsecret",
];

pub(super) struct Secrets<'a> {
    catalog: &'a Catalog,
    /// The vars that are used as credentials.
    vars: HashSet<String>,
}

impl<'a> Secrets<'a> {
    /// Also teaches `masker` the credentials.
    pub(super) fn find<'d>(
        documents: impl Iterator<Item = &'d Document>,
        catalog: &'a Catalog,
        given_vars: &[(String, String)],
        masker: &Masker,
    ) -> Self {
        let roots: Vec<_> = documents.map(Document::value).collect();
        let mut secrets = Self {
            catalog,
            vars: HashSet::new(),
        };
        // One var may be made of another, so this goes on until no more turn up.
        loop {
            let mut texts = Vec::new();
            roots
                .iter()
                .for_each(|root| secrets.collect(root, root, &mut Vec::new(), &mut texts));
            let known = secrets.vars.len();
            secrets
                .vars
                .extend(texts.iter().flat_map(|text| vars_in(text)));
            if secrets.vars.len() == known {
                let given = given_vars
                    .iter()
                    .filter(|(name, _)| secrets.vars.contains(name));
                texts.extend(given.map(|(_, value)| value.as_str()));
                texts.retain(|text| text.len() >= SHORTEST_MASKED && !is_reference(text));
                texts.into_iter().for_each(|text| masker.add(text));
                return secrets;
            }
        }
    }

    /// Whether the place at `path` in the file `root` is one for a credential.
    pub(super) fn are_at(&self, root: &Value, path: &[Step]) -> bool {
        let keys: Vec<_> = path
            .iter()
            .map(|step| step.key().unwrap_or_default())
            .collect();
        let name = keys
            .last()
            .copied()
            .unwrap_or_default()
            .to_lowercase()
            .replace(['_', '-'], "");
        let has_secret_name = SECRET_NAME_SUFFIXES.iter().any(|end| name.ends_with(end));
        match keys[..] {
            ["vars", var, ..] | ["environments", _, "vars", var, ..] => {
                has_secret_name || self.vars.contains(var)
            }
            ["instances", instance, "args", ..] => {
                let instance = &root["instances"][instance];
                let id = instance["type"].as_str().unwrap_or_default();
                let component = self.catalog.components.iter().find(|it| it.id == id);
                has_secret_name
                    || in_secret_object(&instance["args"], &path[3..], id == "k8s.secret.v1")
                    || component
                        .is_some_and(|it| it.resolved_args().is_secret(&segments(&path[3..])))
            }
            ["args", arg, "default", ..] => root["args"][arg]["format"] == "password",
            // A bare value is a mistake here, and most likely the secret itself.
            ["secrets", _] | ["environments", _, "secrets", _] => true,
            _ => false,
        }
    }

    fn collect<'v>(
        &self,
        root: &Value,
        value: &'v Value,
        path: &mut Vec<Step>,
        texts: &mut Vec<&'v str>,
    ) {
        let parts: Vec<_> = match value {
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| (key.as_str().into(), field))
                .collect(),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(at, item)| (Step::Index(at), item))
                .collect(),
            Value::String(text) if self.are_at(root, path) => return texts.push(text),
            _ => return,
        };
        for (step, part) in parts {
            path.push(step);
            self.collect(root, part, path, texts);
            path.pop();
        }
    }
}

/// Whether `text` holds nothing but one reference, and so no credential of its own.
pub(super) fn is_reference(text: &str) -> bool {
    is_lone_reference(text.trim())
}

fn vars_in(text: &str) -> impl Iterator<Item = String> {
    mentions(text)
        .filter(|mention| &text[mention.root.clone()] == "vars")
        .filter_map(|mention| mention.field)
}

/// Whether `path` leads into a kubeconfig or the data of a Secret.
fn in_secret_object(value: &Value, path: &[Step], is_secret: bool) -> bool {
    match path {
        [] => false,
        [Step::Index(index), rest @ ..] => in_secret_object(&value[index], rest, false),
        [Step::Key(key), rest @ ..] => {
            matches!(key.as_str(), "kubeconfig" | "stringData")
                || (key == "data" && (is_secret || value["kind"] == "Secret"))
                || in_secret_object(&value[key], rest, false)
        }
    }
}
