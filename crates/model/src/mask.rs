//! The one place that knows which text is secret.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use parking_lot::Mutex;
use serde_json::{Map, Value};

/// What is printed in place of a secret.
pub const MASK: &str = "(secret)";

/// Derived forms shorter than this would match innocent text.
const SHORTEST_FRAGMENT: usize = 6;

/// Replaces known secrets in text: plain, quoted, URL-encoded, indented, or anywhere inside base64.
///
/// Clones share what they know.
#[derive(Clone, Default)]
pub struct Masker {
    current: Arc<Secrets>,
    former: Arc<Secrets>,
}

#[derive(Default)]
struct Secrets(Mutex<Known>);

#[derive(Default)]
struct Known {
    secrets: BTreeSet<String>,
    /// Those that no searcher finds yet.
    new: Vec<String>,
    /// Each has more than twice the secrets of the next.
    searchers: Arc<Vec<Arc<Searcher>>>,
}

struct Searcher {
    secrets: Vec<String>,
    exact: AhoCorasick,
    /// Finds the secrets of several lines in text that has lost its layout.
    squeezed: AhoCorasick,
}

impl Masker {
    /// Learns a secret.
    pub fn add(&self, secret: &str) {
        self.current.add(secret);
    }

    /// Learns what was once a secret. It is masked, and does not make the text that holds it a secret.
    pub fn add_former(&self, secret: &str) {
        self.former.add(secret);
    }

    /// Whether `text` holds a secret.
    pub fn finds(&self, text: &str) -> bool {
        !self.spans(text).is_empty()
    }

    /// Where `text` holds secrets, in bytes. The spans may overlap.
    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        self.current.spans(text)
    }

    /// `text` without its secrets.
    pub fn text(&self, text: &str) -> String {
        self.masked(text, 1).unwrap_or_else(|| text.to_owned())
    }

    /// Masks the strings, numbers and keys in `value`.
    pub fn json(&self, value: &mut Value) {
        match value {
            // Outputs repeat the kubeconfig in every entity, and searching it is slow.
            Value::String(text) if self.current.has(text) => *text = MASK.to_owned(),
            Value::String(text) => {
                if let Some(masked) = self.masked(text, 1) {
                    *text = masked;
                }
            }
            Value::Number(number) if self.current.has(&number.to_string()) => *value = MASK.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.json(field));
                self.keys(fields);
            }
            _ => {}
        }
    }

    /// Programs rely on keys, so a secret as short as `id` or `name` leaves them alone.
    fn keys(&self, fields: &mut Map<String, Value>) {
        if fields.keys().all(|key| self.masked(key, SHORTEST_FRAGMENT).is_none()) {
            return;
        }
        for (key, field) in std::mem::take(fields) {
            let mut key = self.masked(&key, SHORTEST_FRAGMENT).unwrap_or(key);
            while fields.contains_key(&key) {
                key.push('\'');
            }
            fields.insert(key, field);
        }
    }

    /// `None` if `text` holds no secret of at least `shortest` bytes.
    fn masked(&self, text: &str, shortest: usize) -> Option<String> {
        let mut spans = [self.current.spans(text), self.former.spans(text)].concat();
        spans.retain(|span| span.len() >= shortest);
        spans.sort_unstable_by_key(|span| span.start);
        let (mut masked, mut done) = (String::new(), 0);
        for span in &spans {
            if span.start >= done {
                masked.push_str(&text[done..span.start]);
                masked.push_str(MASK);
            }
            done = done.max(span.end);
        }
        (!spans.is_empty()).then(|| masked + &text[done..])
    }
}

impl Secrets {
    fn add(&self, secret: &str) {
        let (secret, mut known) = (secret.trim(), self.0.lock());
        if !secret.is_empty() && known.secrets.insert(secret.to_owned()) {
            known.new.push(secret.to_owned());
        }
    }

    fn has(&self, secret: &str) -> bool {
        self.0.lock().secrets.contains(secret)
    }

    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let searchers = self.0.lock().searchers();
        match searchers {
            Some(searchers) => searchers.iter().flat_map(|searcher| searcher.spans(text)).collect(),
            // If the secrets are too large to search for, everything counts as secret.
            None => std::iter::once(0..text.len()).collect(),
        }
    }
}

impl Known {
    /// Any instance may bring a secret, and one searcher for all would be built anew each time.
    fn searchers(&mut self) -> Option<Arc<Vec<Arc<Searcher>>>> {
        if !self.new.is_empty() {
            let searchers = Arc::make_mut(&mut self.searchers);
            while let Some(small) = searchers.pop_if(|last| last.secrets.len() <= 2 * self.new.len()) {
                self.new.extend_from_slice(&small.secrets);
            }
            searchers.push(Arc::new(Searcher::new(&self.new)?));
            self.new.clear();
        }
        Some(self.searchers.clone())
    }
}

impl Searcher {
    fn new(secrets: &[String]) -> Option<Self> {
        // The contiguous automaton is quick to build, and a run rebuilds it as it learns secrets.
        let build = |patterns: BTreeSet<Vec<u8>>| {
            AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(patterns).ok()
        };
        let blocks = secrets.iter().filter(|secret| secret.contains('\n')).map(|secret| squeeze(secret));
        Some(Self {
            secrets: secrets.to_vec(),
            exact: build(secrets.iter().flat_map(|secret| forms(secret)).map(String::into_bytes).collect())?,
            squeezed: build(blocks.filter(|block| block.len() >= SHORTEST_FRAGMENT).collect())?,
        })
    }

    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        if text.len() >= self.exact.min_pattern_len() {
            spans.extend(self.exact.find_overlapping_iter(text).map(|found| found.range()));
        }
        if self.squeezed.patterns_len() > 0 && text.len() >= self.squeezed.min_pattern_len() {
            let offset = |nth: usize| {
                let mut kept = text.bytes().enumerate().filter(|(_, byte)| !is_layout(char::from(*byte)));
                kept.nth(nth).map_or(text.len(), |(offset, _)| offset)
            };
            let squeezed = squeeze(text);
            let found = self.squeezed.find_overlapping_iter(&squeezed);
            spans.extend(found.map(|found| offset(found.start())..offset(found.end() - 1) + 1));
        }
        spans.retain(|span| !is_inside_certificate(text, span));
        spans
    }
}

/// A private key holds its public key, so a line of it can stand, by chance, in its own certificate.
fn is_inside_certificate(text: &str, span: &Range<usize>) -> bool {
    let is_body = |character: char| character.is_ascii_alphanumeric() || "+/= \r\n".contains(character);
    text[span.clone()].chars().all(is_body)
        && text[..span.start].trim_end_matches(is_body).ends_with("-----BEGIN CERTIFICATE-----")
        && text[span.end..].trim_start_matches(is_body).starts_with("-----END CERTIFICATE-----")
}

/// What indenting, joining or quoting the lines of a text puts between them.
fn is_layout(character: char) -> bool {
    character.is_ascii_whitespace() || character == '|'
}

fn squeeze(text: &str) -> Vec<u8> {
    text.bytes().filter(|byte| !is_layout(char::from(*byte))).collect()
}

fn forms(secret: &str) -> Vec<String> {
    let quote = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    // Go, and so the API server and Helm, make JSON safe for HTML.
    let by_go = quote(secret).replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e");
    let mut forms = vec![secret.to_owned(), secret.replace('\'', "''")];
    forms.extend([quote(secret), by_go].into_iter().flat_map(|quoted| [quote(&quoted), quoted]));
    let mut fragments = vec![STANDARD_NO_PAD.encode(secret)];
    if secret.contains('\n') {
        // Cut short, a key or a kubeconfig is still recognised by its long unbroken words.
        fragments.extend(secret.split_whitespace().filter(|word| word.len() >= 40).map(str::to_owned));
    } else {
        let query: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        fragments.extend([query.replace('+', "%20"), query, secret.replace(' ', "%20")]);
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
    fn a_secret_is_masked_as_go_and_yaml_quote_it() {
        let masker = Masker::default();
        masker.add("it's <a&b>");
        for form in [r"it's \u003ca\u0026b\u003e", r"it's \\u003ca\\u0026b\\u003e", "it''s <a&b>"] {
            assert_eq!(masker.text(form), MASK);
        }
    }

    #[test]
    fn a_secret_of_several_lines_is_masked_however_it_is_laid_out() {
        let masker = Masker::default();
        masker.add("user: zoë\npass: é1\n");
        for between in ["\n    ", " ", "\r\n", "\n  | "] {
            assert_eq!(masker.text(&format!("à user: zoë{between}pass: é1 ü")), "à (secret) ü");
        }
        assert!(!masker.finds("user: zoë"));
    }

    #[test]
    fn a_certificate_stays_whole_when_its_key_shares_a_line_with_it() {
        let (masker, public) =
            (Masker::default(), "7nlqeTjMLTs2pwKC2bPOH3+FYwpO/PHW6UMOTB/4QhVmHh9hS0v8Fmhv");
        masker.add(&format!("-----BEGIN PRIVATE KEY-----\nMIGH\n{public}\n-----END PRIVATE KEY-----"));
        let certificate =
            format!("-----BEGIN CERTIFICATE-----\nMIIB\n{public}o0Uw\n-----END CERTIFICATE-----");
        assert_eq!(masker.text(&format!("{certificate} {public}")), format!("{certificate} {MASK}"));
    }

    #[test]
    fn keys_are_masked_and_stay_apart() {
        let masker = Masker::default();
        ["first-key", "other-key", "name"].iter().for_each(|secret| masker.add(secret));
        let mut value = serde_json::json!({"first-key": 1, "other-key": 2, "name": "name"});
        masker.json(&mut value);
        assert_eq!(value, serde_json::json!({"(secret)": 1, "(secret)'": 2, "name": MASK}));
    }

    #[test]
    fn a_former_secret_is_masked_but_not_found() {
        let masker = Masker::default();
        masker.add_former("retired");
        assert_eq!(masker.text("a retired one"), "a (secret) one");
        assert!(!masker.finds("retired"));
    }

    #[test]
    fn secrets_that_are_learned_between_searches_all_stay_masked() {
        let (masker, mut text) = (Masker::default(), String::new());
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
