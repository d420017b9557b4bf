//! The one place that knows which text is secret.

use std::{collections::BTreeSet, sync::Arc};

use aho_corasick::AhoCorasick;
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use parking_lot::Mutex;
use serde_json::Value;

/// What is printed in place of a secret.
pub const MASK: &str = "(secret)";

/// Derived forms shorter than this would match innocent text.
const SHORTEST_FRAGMENT: usize = 6;

/// Replaces known secrets in text: plain, quoted, URL-encoded, or anywhere inside base64.
///
/// Clones share what they know.
#[derive(Clone, Default)]
pub struct Masker(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    secrets: BTreeSet<String>,
    forms: BTreeSet<String>,
    searcher: Option<Arc<AhoCorasick>>,
}

impl Masker {
    /// Learns a secret.
    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        let mut known = self.0.lock();
        if !secret.is_empty() && known.secrets.insert(secret.to_owned()) {
            known.forms.extend(forms(secret));
            known.searcher = None;
        }
    }

    /// Whether `text` holds a secret.
    pub fn finds(&self, text: &str) -> bool {
        self.searcher().is_none_or(|searcher| searcher.is_match(text))
    }

    /// `text` without its secrets.
    pub fn text(&self, text: &str) -> String {
        let Some(searcher) = self.searcher() else { return MASK.to_owned() };
        let mut spans: Vec<_> =
            searcher.find_overlapping_iter(text).map(|found| (found.start(), found.end())).collect();
        spans.sort_unstable();
        let (mut masked, mut done) = (String::new(), 0);
        for (start, end) in spans {
            if start >= done {
                masked.push_str(&text[done..start]);
                masked.push_str(MASK);
            }
            done = done.max(end);
        }
        masked + &text[done..]
    }

    /// Masks every string and number in `value`, and leaves its shape alone.
    pub fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.finds(text) => *text = self.text(text),
            Value::Number(number) if self.0.lock().secrets.contains(&number.to_string()) => {
                *value = MASK.into()
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.json(field)),
            _ => {}
        }
    }

    /// `None` if the secrets are too large to search for, in which case everything counts as secret.
    fn searcher(&self) -> Option<Arc<AhoCorasick>> {
        let mut known = self.0.lock();
        if known.searcher.is_none() {
            // The contiguous automaton is quick to build, and a run rebuilds it as it learns secrets.
            let kind = Some(aho_corasick::AhoCorasickKind::ContiguousNFA);
            known.searcher = AhoCorasick::builder().kind(kind).build(&known.forms).ok().map(Arc::new);
        }
        known.searcher.clone()
    }
}

fn forms(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let mut forms = vec![secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()];
    let mut fragments = vec![STANDARD_NO_PAD.encode(secret)];
    if secret.contains('\n') {
        // Indented or wrapped, a key or a kubeconfig is still recognised by its long unbroken words.
        fragments.extend(secret.split_whitespace().filter(|word| word.len() >= 40).map(str::to_owned));
    } else {
        fragments.push(url::form_urlencoded::byte_serialize(secret.as_bytes()).collect());
    }
    // Inside longer base64 a secret starts at one of three offsets, and shares its edge characters
    // with its neighbours.
    for offset in 0..3 {
        let encoded = STANDARD_NO_PAD.encode([&[0, 0][..offset], secret.as_bytes()].concat());
        let (start, end) = ((offset * 8).div_ceil(6), (offset + secret.len()) * 8 / 6);
        fragments.extend(encoded.get(start..end).map(str::to_owned));
    }
    forms.extend(fragments.into_iter().filter(|fragment| fragment.len() >= SHORTEST_FRAGMENT));
    forms
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    #[test]
    fn a_secret_is_masked_in_every_form() {
        let masker = Masker::default();
        masker.add("hunter\"2 pass\n");
        assert_eq!(masker.text("is hunter\"2 pass."), "is (secret).");
        assert_eq!(masker.text(r#""hunter\"2 pass" hunter%222+pass"#), r#""(secret)" (secret)"#);
        for prefix in ["", "a", "ab", "user:"] {
            let masked = masker.text(&STANDARD.encode(format!("{prefix}hunter\"2 pass@host")));
            assert!(masked.contains(MASK), "{masked}");
        }
        assert!(!masker.finds("hunter"));
    }

    #[test]
    fn overlapping_secrets_leave_no_rest() {
        let masker = Masker::default();
        masker.add("abcdef");
        masker.add("defghi");
        assert_eq!(masker.text("-abcdefghi-"), "-(secret)-");
    }
}
