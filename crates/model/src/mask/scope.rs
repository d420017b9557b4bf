//! The secrets that have reached one instance.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use serde_json::Value;

use super::search::{Redact, SHORTEST_FRAGMENT, Searcher};

/// One secret, from [`crate::Masker::learn`]. Every scope that has it shares one searcher.
#[derive(Clone)]
pub struct Secret {
    text: Arc<str>,
    searcher: Arc<OnceLock<Option<Searcher>>>,
}

impl Secret {
    pub(super) fn new(text: Arc<str>) -> Self {
        Self {
            text,
            searcher: Arc::default(),
        }
    }

    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        match self
            .searcher
            .get_or_init(|| Searcher::new(&[self.text.to_string()]))
        {
            Some(searcher) => searcher.spans(text),
            // If the secret is too large to search for, everything counts as secret.
            None => std::iter::once(0..text.len()).collect(),
        }
    }

    fn is_in(&self, value: &Value) -> bool {
        let holds = |text: &str| text.trim() == &*self.text || !self.spans(text).is_empty();
        match value {
            Value::String(text) => holds(text),
            Value::Number(number) => *number.to_string() == *self.text,
            Value::Array(items) => items.iter().any(|item| self.is_in(item)),
            Value::Object(fields) => fields
                .iter()
                .any(|(key, field)| holds(key) || self.is_in(field)),
            Value::Null | Value::Bool(_) => false,
        }
    }
}

/// The secrets that one instance knows: those that reach it by a reference, an input or a
/// read, and those that it conceals itself.
///
/// If one instance uses the secret `postgres` as a user name, another whose Service is
/// named `postgres` has no such secret in its scope, and so its host is deployed and
/// stored as it is.
#[derive(Clone, Default)]
pub struct SecretScope(Vec<Secret>);

impl SecretScope {
    /// Whether no secret has reached it.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in those secrets of `other` that stand somewhere in `value`.
    pub fn receive(&mut self, other: &Self, value: &Value) {
        for secret in &other.0 {
            if !self.has(secret) && secret.is_in(value) {
                self.0.push(secret.clone());
            }
        }
    }

    /// Takes in every secret of `other`.
    pub fn join(&mut self, other: &Self) {
        self.extend(other.0.iter().cloned());
    }

    /// Those of its secrets that `other` has too.
    #[must_use]
    pub fn among(&self, other: &Self) -> Self {
        Self(self.0.iter().filter(|it| other.has(it)).cloned().collect())
    }

    /// Its secrets, unmasked.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|secret| &*secret.text)
    }

    /// Where `text` holds secrets, in bytes. The spans may overlap.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        self.find(text)
    }

    /// Whether `text` holds a secret.
    pub fn finds(&self, text: &str) -> bool {
        self.0.iter().any(|secret| !secret.spans(text).is_empty())
    }

    /// `text` without its secrets.
    pub fn text(&self, text: &str) -> String {
        self.redact(text, 1).unwrap_or_else(|| text.to_owned())
    }

    /// Masks the strings, numbers and keys in `value`.
    pub fn json(&self, value: &mut Value) {
        self.redact_json(value);
    }

    /// Sets to null whatever holds a secret in `value`, and returns it with its JSON
    /// pointer. A map with a secret in a key goes as a whole, or the pointer would spell
    /// the secret.
    pub fn omit(&self, value: &mut Value) -> Vec<(String, Value)> {
        let mut omitted = Vec::new();
        if !self.is_empty() {
            self.omit_at(&mut String::new(), value, &mut omitted);
        }
        omitted
    }

    fn omit_at(&self, pointer: &mut String, value: &mut Value, omitted: &mut Vec<(String, Value)>) {
        let is_secret = match &*value {
            Value::String(text) => self.is_secret(text) || self.finds(text),
            Value::Number(number) => self.is_secret(&number.to_string()),
            Value::Object(fields) => fields
                .keys()
                .any(|key| self.redact(key, SHORTEST_FRAGMENT).is_some()),
            _ => false,
        };
        if is_secret {
            omitted.push((pointer.clone(), value.take()));
            return;
        }
        crate::json::for_each_child(pointer, value, |pointer, child| {
            self.omit_at(pointer, child, omitted)
        });
    }

    fn has(&self, secret: &Secret) -> bool {
        self.0
            .iter()
            .any(|known| Arc::ptr_eq(&known.text, &secret.text))
    }
}

impl Extend<Secret> for SecretScope {
    fn extend<T: IntoIterator<Item = Secret>>(&mut self, secrets: T) {
        for secret in secrets {
            if !self.has(&secret) {
                self.0.push(secret);
            }
        }
    }
}

impl Redact for SecretScope {
    fn is_secret(&self, text: &str) -> bool {
        let text = text.trim();
        self.0.iter().any(|secret| *secret.text == *text)
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        self.0
            .iter()
            .flat_map(|secret| secret.spans(text))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scope(secrets: &[&str]) -> SecretScope {
        SecretScope(
            secrets
                .iter()
                .map(|text| Secret::new((*text).into()))
                .collect(),
        )
    }

    #[test]
    fn only_the_secrets_in_what_is_passed_on_reach_the_next_instance() {
        let database = scope(&["postgres", "hunter22"]);
        let mut client = SecretScope::default();
        client.receive(&database, &json!({"url": "db://app:hunter22@host"}));
        assert!(client.finds("hunter22"));
        assert!(!client.finds("postgres"));
    }

    #[test]
    fn what_holds_a_secret_is_omitted_and_listed_by_its_path() {
        let mut outputs = json!({
            "host": "db", "pin": 4711, "a/b": ["plain", "x-hunter22"], "users": {"hunter22": "admin"},
        });
        let omitted = scope(&["hunter22", "4711"]).omit(&mut outputs);
        assert_eq!(
            Vec::from_iter(omitted.iter().map(|(path, _)| path)),
            ["/pin", "/a~1b/1", "/users"]
        );
        assert_eq!(
            outputs,
            json!({"host": "db", "pin": null, "a/b": ["plain", null], "users": null})
        );
    }
}
