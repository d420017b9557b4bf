//! Every secret that a process has met, for hiding them in what it prints.

use std::{collections::HashMap, ops::Range, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    scope::Secret,
    search::{Redact, Searcher},
};

/// Replaces known secrets in text that is about to be shown. Clones share what they know.
///
/// It matches by value, so it also hits text that equals a secret by chance. That is
/// harmless on a screen and wrong anywhere else: what is deployed or stored is decided by
/// a [`crate::SecretScope`].
#[derive(Clone, Default)]
pub struct Masker(Arc<Mutex<Learned>>);

#[derive(Default)]
struct Learned {
    secrets: HashMap<Arc<str>, Secret>,
    /// Those that no searcher finds yet.
    new: Vec<String>,
    /// Each has more than twice the secrets of the next.
    searchers: Arc<Vec<Arc<Searcher>>>,
}

impl Masker {
    /// Learns a secret.
    pub fn add(&self, secret: &str) {
        self.learn(secret);
    }

    /// Learns a secret, and returns it for a scope. `None` for blank text.
    pub fn learn(&self, secret: &str) -> Option<Secret> {
        let text = secret.trim();
        if text.is_empty() {
            return None;
        }
        let mut learned = self.0.lock();
        if let Some(known) = learned.secrets.get(text) {
            return Some(known.clone());
        }
        let text: Arc<str> = text.into();
        let secret = Secret::new(text.clone());
        learned.new.push(text.to_string());
        learned.secrets.insert(text, secret.clone());
        Some(secret)
    }

    /// Every secret that it knows, unmasked.
    pub fn texts(&self) -> Vec<Arc<str>> {
        self.0.lock().secrets.keys().cloned().collect()
    }

    /// Whether `text` holds a secret.
    pub fn finds(&self, text: &str) -> bool {
        !self.find(text).is_empty()
    }

    /// `text` without its secrets.
    pub fn text(&self, text: &str) -> String {
        self.redact(text, 1).unwrap_or_else(|| text.to_owned())
    }

    /// Masks the strings, numbers and keys in `value`.
    pub fn json(&self, value: &mut Value) {
        self.redact_json(value);
    }
}

impl Redact for Masker {
    fn is_secret(&self, text: &str) -> bool {
        self.0.lock().secrets.contains_key(text.trim())
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let searchers = self.0.lock().searchers();
        match searchers {
            Some(searchers) => searchers
                .iter()
                .flat_map(|searcher| searcher.spans(text))
                .collect(),
            // If the secrets are too large to search for, everything counts as secret.
            None => std::iter::once(0..text.len()).collect(),
        }
    }
}

impl Learned {
    /// Any instance may bring a secret, and one searcher for all would be built anew each time.
    fn searchers(&mut self) -> Option<Arc<Vec<Arc<Searcher>>>> {
        if !self.new.is_empty() {
            let searchers = Arc::make_mut(&mut self.searchers);
            while let Some(small) =
                searchers.pop_if(|last| last.secrets.len() <= 2 * self.new.len())
            {
                self.new.extend_from_slice(&small.secrets);
            }
            searchers.push(Arc::new(Searcher::new(&self.new)?));
            self.new.clear();
        }
        Some(self.searchers.clone())
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::STANDARD};

    use super::*;
    use crate::MASK;

    #[test]
    fn a_secret_is_masked_in_every_form() {
        let masker = Masker::default();
        masker.add("hunter\"2 pass\n");
        assert_eq!(masker.text("is hunter\"2 pass."), "is (secret).");
        assert_eq!(
            masker.text(r#""hunter\"2 pass" hunter%222+pass"#),
            r#""(secret)" (secret)"#
        );
        for prefix in ["", "a", "ab", "user:"] {
            let masked = masker.text(&STANDARD.encode(format!("{prefix}hunter\"2 pass@host")));
            assert!(masked.contains(MASK), "{masked}");
        }
        assert!(!masker.finds("hunter"));
    }

    #[test]
    fn a_secret_is_masked_as_go_and_yaml_quote_it() {
        let masker = Masker::default();
        masker.add("it's <a&b>");
        for form in [
            r"it's \u003ca\u0026b\u003e",
            r"it's \\u003ca\\u0026b\\u003e",
            "it''s <a&b>",
        ] {
            assert_eq!(masker.text(form), MASK);
        }
    }

    #[test]
    fn a_secret_of_several_lines_is_masked_however_it_is_laid_out() {
        let masker = Masker::default();
        masker.add("user: zoë\npass: é1\n");
        for between in ["\n    ", " ", "\r\n", "\n  | "] {
            assert_eq!(
                masker.text(&format!("à user: zoë{between}pass: é1 ü")),
                "à (secret) ü"
            );
        }
        assert!(!masker.finds("user: zoë"));
    }

    #[test]
    fn a_certificate_stays_whole_when_its_key_shares_a_line_with_it() {
        let masker = Masker::default();
        let public = "7nlqeTjMLTs2pwKC2bPOH3+FYwpO/PHW6UMOTB/4QhVmHh9hS0v8Fmhv";
        masker.add(&format!(
            "-----BEGIN PRIVATE KEY-----\nMIGH\n{public}\n-----END PRIVATE KEY-----"
        ));
        let certificate =
            format!("-----BEGIN CERTIFICATE-----\nMIIB\n{public}o0Uw\n-----END CERTIFICATE-----");
        assert_eq!(
            masker.text(&format!("{certificate} {public}")),
            format!("{certificate} {MASK}")
        );
    }

    #[test]
    fn keys_are_masked_and_stay_apart() {
        let masker = Masker::default();
        ["first-key", "other-key", "name"]
            .iter()
            .for_each(|secret| masker.add(secret));
        let mut value = serde_json::json!({"first-key": 1, "other-key": 2, "name": "name"});
        masker.json(&mut value);
        assert_eq!(
            value,
            serde_json::json!({"(secret)": 1, "(secret)'": 2, "name": MASK})
        );
    }

    #[test]
    fn secrets_that_are_learned_between_searches_all_stay_masked() {
        let masker = Masker::default();
        let mut text = String::new();
        for count in 1..=40 {
            masker.add(&format!("<key {count}>"));
            text += &format!("<key {count}> ");
            assert_eq!(masker.text(&text), "(secret) ".repeat(count));
        }
    }

    #[test]
    fn overlapping_secrets_leave_no_rest() {
        let masker = Masker::default();
        masker.add("abcdef");
        masker.add("defghi");
        assert_eq!(masker.text("-abcdefghi-"), "-(secret)-");
    }
}
