//! Finding secrets in text: plain, quoted, URL-encoded, indented, or anywhere inside base64.

use std::{collections::BTreeSet, ops::Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde_json::{Map, Value};

/// What is printed in place of a secret.
pub const MASK: &str = "(secret)";

/// Derived forms shorter than this would match innocent text.
pub(super) const SHORTEST_FRAGMENT: usize = 6;

/// Finds some secrets, in all their forms.
pub(super) struct Searcher {
    pub(super) secrets: Vec<String>,
    exact: AhoCorasick,
    /// Finds the secrets of several lines in text that has lost its layout.
    squeezed: AhoCorasick,
}

/// A set of secrets, and how text and JSON are masked with it.
pub(super) trait Redact {
    /// Whether `text` is one of the secrets, whole.
    fn is_secret(&self, text: &str) -> bool;

    /// Where `text` holds secrets, in bytes. The spans may overlap.
    fn find(&self, text: &str) -> Vec<Range<usize>>;

    /// `None` if `text` holds no secret of at least `shortest` bytes.
    fn redact(&self, text: &str, shortest: usize) -> Option<String> {
        let mut spans = self.find(text);
        spans.retain(|span| span.len() >= shortest);
        spans.sort_unstable_by_key(|span| span.start);
        let mut masked = String::new();
        let mut done = 0;
        for span in &spans {
            if span.start >= done {
                masked.push_str(&text[done..span.start]);
                masked.push_str(MASK);
            }
            done = done.max(span.end);
        }
        (!spans.is_empty()).then(|| masked + &text[done..])
    }

    /// Masks the strings, numbers and keys in `value`.
    fn redact_json(&self, value: &mut Value) {
        match value {
            // Outputs repeat the kubeconfig in every entity, and searching it is slow.
            Value::String(text) if self.is_secret(text) => *text = MASK.to_owned(),
            Value::String(text) => {
                if let Some(masked) = self.redact(text, 1) {
                    *text = masked;
                }
            }
            Value::Number(number) if self.is_secret(&number.to_string()) => *value = MASK.into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => {
                fields
                    .values_mut()
                    .for_each(|field| self.redact_json(field));
                self.redact_keys(fields);
            }
            _ => {}
        }
    }

    /// Programs rely on keys, so a secret as short as `id` or `name` leaves them alone.
    fn redact_keys(&self, fields: &mut Map<String, Value>) {
        if fields
            .keys()
            .all(|key| self.redact(key, SHORTEST_FRAGMENT).is_none())
        {
            return;
        }
        for (key, field) in std::mem::take(fields) {
            let mut key = self.redact(&key, SHORTEST_FRAGMENT).unwrap_or(key);
            while fields.contains_key(&key) {
                key.push('\'');
            }
            fields.insert(key, field);
        }
    }
}

impl Searcher {
    pub(super) fn new(secrets: &[String]) -> Option<Self> {
        // The contiguous automaton is quick to build, and a run rebuilds it as it learns secrets.
        let build = |patterns: BTreeSet<Vec<u8>>| {
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(patterns)
                .ok()
        };
        let blocks = secrets
            .iter()
            .filter(|secret| secret.contains('\n'))
            .map(|secret| squeeze(secret));
        Some(Self {
            secrets: secrets.to_vec(),
            exact: build(
                secrets
                    .iter()
                    .flat_map(|secret| forms(secret))
                    .map(String::into_bytes)
                    .collect(),
            )?,
            squeezed: build(
                blocks
                    .filter(|block| block.len() >= SHORTEST_FRAGMENT)
                    .collect(),
            )?,
        })
    }

    pub(super) fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        if text.len() >= self.exact.min_pattern_len() {
            spans.extend(
                self.exact
                    .find_overlapping_iter(text)
                    .map(|found| found.range()),
            );
        }
        if self.squeezed.patterns_len() > 0 && text.len() >= self.squeezed.min_pattern_len() {
            let offset = |nth: usize| {
                let mut kept = text
                    .bytes()
                    .enumerate()
                    .filter(|(_, byte)| !is_layout(char::from(*byte)));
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

/// A private key holds its public key, so a line of it can stand, by chance, in its own
/// certificate.
fn is_inside_certificate(text: &str, span: &Range<usize>) -> bool {
    let is_body =
        |character: char| character.is_ascii_alphanumeric() || "+/= \r\n".contains(character);
    text[span.clone()].chars().all(is_body)
        && text[..span.start]
            .trim_end_matches(is_body)
            .ends_with("-----BEGIN CERTIFICATE-----")
        && text[span.end..]
            .trim_start_matches(is_body)
            .starts_with("-----END CERTIFICATE-----")
}

/// What indenting, joining or quoting the lines of a text puts between them.
fn is_layout(character: char) -> bool {
    character.is_ascii_whitespace() || character == '|'
}

fn squeeze(text: &str) -> Vec<u8> {
    text.bytes()
        .filter(|byte| !is_layout(char::from(*byte)))
        .collect()
}

fn forms(secret: &str) -> Vec<String> {
    let quote = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    // Go, and so the API server and Helm, make JSON safe for HTML.
    let by_go = quote(secret)
        .replace('&', "\\u0026")
        .replace('<', "\\u003c")
        .replace('>', "\\u003e");
    let mut forms = vec![secret.to_owned(), secret.replace('\'', "''")];
    forms.extend(
        [quote(secret), by_go]
            .into_iter()
            .flat_map(|quoted| [quote(&quoted), quoted]),
    );
    let mut fragments = vec![STANDARD_NO_PAD.encode(secret)];
    if secret.contains('\n') {
        // Cut short, a key or a kubeconfig is still recognised by its long unbroken words.
        fragments.extend(
            secret
                .split_whitespace()
                .filter(|word| word.len() >= 40)
                .map(str::to_owned),
        );
    } else {
        let query: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        fragments.extend([query.replace('+', "%20"), query, secret.replace(' ', "%20")]);
    }
    // Inside longer base64 a secret starts at one of three offsets, and shares its edge
    // characters with its neighbours.
    for offset in 0..3 {
        let encoded = STANDARD_NO_PAD.encode([&[0, 0][..offset], secret.as_bytes()].concat());
        let start = (offset * 8).div_ceil(6);
        let end = (offset + secret.len()) * 8 / 6;
        fragments.extend(encoded.get(start..end).map(str::to_owned));
    }
    forms.extend(
        fragments
            .into_iter()
            .filter(|fragment| fragment.len() >= SHORTEST_FRAGMENT),
    );
    forms
}
