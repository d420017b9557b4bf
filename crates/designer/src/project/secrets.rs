//! Finds the credentials that are written out in a project's files.

use std::collections::HashSet;

use lodestate_model::{
    Masker, credentials,
    json::items,
    project::{Catalog, is_lone_reference, mentions},
    yaml::{Document, Step},
};
use serde_json::Value;

use super::paths::{parts, segments};

/// A shorter credential is hidden where it is declared, but not sought elsewhere: it
/// would match innocent text.
const SHORTEST_MASKED: usize = 10;

pub(super) struct Secrets<'a> {
    catalog: &'a Catalog,
    /// The vars that are used as credentials.
    vars: HashSet<String>,
    /// All that stands where a credential does, however short.
    texts: HashSet<String>,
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
            texts: HashSet::new(),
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
                .extend(texts.iter().flat_map(|text| fields_in(text, "vars")));
            if secrets.vars.len() == known {
                let given = given_vars
                    .iter()
                    .filter(|(name, _)| secrets.vars.contains(name));
                texts.extend(given.map(|(_, value)| value.as_str()));
                secrets
                    .texts
                    .extend(texts.iter().map(|text| (*text).to_owned()));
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
        match keys[..] {
            ["vars", var, ..] | ["environments", _, "vars", var, ..] => {
                self.vars.contains(var) || is_credential(root, path)
            }
            ["instances", instance, "args", ..] => {
                let id = root["instances"][instance]["type"].as_str();
                let component = self
                    .catalog
                    .components
                    .iter()
                    .find(|it| Some(&*it.id) == id);
                is_credential(root, path)
                    || component
                        .is_some_and(|it| it.resolved_args().is_secret(&segments(&path[3..])))
            }
            ["instances", instance, "forEach", ..] => {
                // The items of a list are names.
                let is_value = path.get(3).is_some_and(|step| step.key().is_some());
                is_credential(root, path) || (is_value && self.come_from_items(root, instance))
            }
            ["args", arg, "default", ..] => {
                root["args"][arg]["format"] == "password" || credentials::is_name(arg)
            }
            // A bare value is a mistake here, and most likely the secret itself.
            ["secrets", _] | ["environments", _, "secrets", _] => true,
            _ => false,
        }
    }

    /// Whether `text` is written at `path` only for aliases to repeat, and is a credential where they do.
    pub(super) fn are_anchored(&self, path: &[Step], text: &str) -> bool {
        let section = path.first().and_then(Step::key);
        section.is_some_and(|it| it.starts_with("x-")) && self.texts.contains(text)
    }

    /// Whether a credential among the args of `instance` is its `each.value`.
    fn come_from_items(&self, root: &Value, instance: &str) -> bool {
        let mut path = Vec::from(["instances", instance, "args"].map(Step::from));
        let mut texts = Vec::new();
        self.collect(
            root,
            &root["instances"][instance]["args"],
            &mut path,
            &mut texts,
        );
        texts
            .iter()
            .any(|text| fields_in(text, "each").any(|it| it == "value"))
    }

    fn collect<'v>(
        &self,
        root: &Value,
        value: &'v Value,
        path: &mut Vec<Step>,
        texts: &mut Vec<&'v str>,
    ) {
        match value {
            Value::String(text) if self.are_at(root, path) => texts.push(text),
            Value::String(text) => {
                texts.extend(
                    credentials::within(text)
                        .into_iter()
                        .map(|span| &text[span]),
                );
            }
            _ => {}
        }
        for (step, part) in parts(value) {
            path.push(step);
            self.collect(root, part, path, texts);
            path.pop();
        }
    }
}

/// Whether `text` gets its credential from elsewhere, as `Bearer ${{ secrets.api }}` does.
pub(super) fn is_reference(text: &str) -> bool {
    let uses_secret = || mentions(text).any(|mention| &text[mention.root] == "secrets");
    is_lone_reference(text.trim()) || (uses_secret() && credentials::within(text).is_empty())
}

/// The fields of `root`, such as `vars`, that `text` refers to.
fn fields_in(text: &str, root: &str) -> impl Iterator<Item = String> {
    mentions(text)
        .filter(move |mention| &text[mention.root.clone()] == root)
        .filter_map(|mention| mention.field)
}

/// Whether `path` leads to a credential, or into a map of them.
fn is_credential(root: &Value, path: &[Step]) -> bool {
    let mut holder = &Value::Null;
    let mut parent = root;
    path.iter().any(|step| {
        let (found, child) = match step {
            Step::Key(key) => (credentials::is_field(holder, parent, key), &parent[key]),
            Step::Index(index) => (
                credentials::is_after_flag(items(parent), *index),
                &parent[index],
            ),
        };
        holder = parent;
        parent = child;
        found
    })
}
