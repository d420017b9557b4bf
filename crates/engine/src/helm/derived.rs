//! What a chart makes of the project's secrets, such as a hash or an encoding. It is
//! found by rendering the chart once more with decoys in their place.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{Masker, SecretScope, chart::Release, json};
use serde_json::Value;

use super::leaves;
use crate::error::Error;

/// A shorter text would be masked in places that have nothing to do with it.
const SHORTEST: usize = 6;
/// With no render to compare with, a word of this length may be a hash or an encoding.
const SHORTEST_SUSPECT: usize = 12;

/// How the render with decoys differs from the real one: by JSON pointer, what it has there.
pub(super) type Differences = Vec<(String, Value)>;

/// The words that `real` shows outside its Secrets' data, and that were made from `secrets`.
///
/// Those that its `twin` lacks are random instead. Without a `decoy` render, every long
/// word and every part of a secret counts that the chart's `source` does not have.
pub(super) fn words(
    real: &Release,
    twin: Option<&Release>,
    decoy: Option<&Release>,
    secrets: &SecretScope,
    source: impl FnOnce() -> String,
) -> BTreeSet<String> {
    let real = secrets.text(&shown(real));
    let twin = twin.map(shown);
    let is_stable = |word: &str| twin.as_ref().is_none_or(|twin| twin.contains(word));
    let innocent = decoy.map_or_else(|| secrets.text(&source()), shown);
    let wholes = wholes(secrets);
    let pieces = real.split(lodestate_model::MASK);
    let longest = secrets.texts().map(str::len).max().unwrap_or_default();
    let words: Vec<_> = match decoy {
        Some(_) => {
            let lines = real.lines().zip(innocent.lines());
            let phrases = lines.filter_map(|(real, decoy)| phrase(real, decoy));
            // Escapes may double a secret. A longer one has other text between two of them.
            let phrases = phrases.filter(|it| it.len() <= 2 * longest);
            pieces.flat_map(values).chain(phrases).collect()
        }
        None => pieces
            .flat_map(split)
            .filter(|word| word.len() >= SHORTEST_SUSPECT || wholes.contains(word))
            .collect(),
    };
    let is_salted_hash = |word: &str| word.contains("$2a$");
    words
        .into_iter()
        .filter(|word| !innocent.contains(word) && (is_stable(word) || is_salted_hash(word)))
        .map(str::to_owned)
        .collect()
}

/// All that differs between a `real` line and the one with decoys, which has the same shape. It
/// may be of short words, as in `correct hors`.
fn phrase<'a>(real: &'a str, decoy: &str) -> Option<&'a str> {
    let pairs = real.char_indices().zip(decoy.chars());
    let mut differing = pairs
        .filter(|((_, one), other)| one != other)
        .map(|(it, _)| it);
    let (start, _) = differing.next()?;
    let (last, letter) = differing.last()?;
    let phrase = &real[start..last + letter.len_utf8()];
    let has_same_shape = real.chars().count() == decoy.chars().count();
    (has_same_shape && phrase.len() >= SHORTEST && !phrase.contains(lodestate_model::MASK))
        .then_some(phrase)
}

/// The error of a render, without what it quotes of `secrets`: a part, or an encoding.
pub(super) fn mask_error(error: Error, secrets: &SecretScope, source: &str) -> Error {
    if secrets.is_empty() {
        return error;
    }
    let [innocent, message] = [source, &error.to_string()].map(|text| secrets.text(text));
    let wholes = wholes(secrets);
    let is_encoding = |word: &str| {
        word.len() >= SHORTEST_SUSPECT
            && (word.contains(char::is_numeric) || !word.contains(char::is_lowercase))
    };
    let masker = Masker::default();
    secrets.texts().for_each(|secret| masker.add(secret));
    split(&message)
        .filter(|word| !innocent.contains(word) && (wholes.contains(word) || is_encoding(word)))
        .for_each(|word| masker.add(word));
    error.masked(&masker)
}

/// The long words that `release` shows and its `twin` does not. In a chart that makes a
/// password at random, each may be a hash or an encoding of that. Names and certificates
/// are public.
pub(super) fn random_words(release: &Release, twin: &Release) -> BTreeSet<String> {
    let stable = shown(twin);
    let mut public = release.clone();
    let mut names = String::new();
    for manifest in &mut public.manifests {
        names.extend(manifest.body["metadata"]["name"].as_str());
        json::for_each_text(&mut manifest.body, &mut |text| {
            let decoded = STANDARD.decode(&text).unwrap_or_default();
            if [text.as_bytes(), &decoded]
                .iter()
                .any(|it| it.starts_with(b"-----BEGIN CERTIFICATE"))
            {
                text.clear();
            }
        });
    }
    let is_suspect = |word: &&str| split(word).any(|part| part.len() >= SHORTEST_SUSPECT);
    values(&shown(&public))
        .filter(is_suspect)
        .filter(|word| !stable.contains(word) && !names.contains(word))
        .map(str::to_owned)
        .collect()
}

/// The words of `text`, without the `name=` before them.
fn values(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| it.is_whitespace() || "\"',;".contains(it))
        .map(|word| {
            word.split_once('=')
                .filter(|(_, value)| value.len() >= SHORTEST)
                .map_or(word, |(_, value)| value)
        })
        .filter(|word| word.len() >= SHORTEST)
}

fn split(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| !it.is_alphanumeric() && it != '+');
    words.filter(|word| word.len() >= SHORTEST)
}

/// What a chart can cut a part from: each secret, and what it decodes to.
fn wholes(secrets: &SecretScope) -> String {
    let forms = |secret: &str| {
        let decoded = STANDARD.decode(secret).unwrap_or_default();
        format!("{secret}\n{}\n", String::from_utf8_lossy(&decoded))
    };
    secrets.texts().map(forms).collect()
}

/// Every text of a release that a plan or its notes can show, one to a line.
pub(super) fn shown(release: &Release) -> String {
    let mut all = release.notes.clone().unwrap_or_default();
    for manifest in release.manifests.iter().filter(|it| !it.is_from_crds()) {
        let body = &manifest.body;
        let shown = if leaves::is_secret(body) {
            &body["metadata"]
        } else {
            body
        };
        json::any_text(shown, &mut |text| {
            all.extend(["\n", text]);
            false
        });
    }
    all
}

/// Where `decoy` differs from `real` though the `twin` does not. All three are releases as JSON.
pub(super) fn differences(real: &Value, twin: &Value, decoy: &Value) -> Differences {
    fn compare(
        pointer: &mut String,
        real: &mut Value,
        others: [&Value; 2],
        found: &mut Differences,
    ) {
        let [twin, decoy] = others.map(|other| other.pointer(pointer).unwrap_or(&Value::Null));
        let is_alike = match (&*real, decoy) {
            _ if real == decoy => return,
            (Value::Object(one), Value::Object(other)) => one.keys().eq(other.keys()),
            (Value::Array(one), Value::Array(other)) => one.len() == other.len(),
            _ => false,
        };
        if is_alike {
            json::for_each_child(pointer, real, |pointer, child| {
                compare(pointer, child, others, found)
            });
        } else if real == twin || !pointer.ends_with("/name") {
            // Random text may hold a secret too. A random name would only hide that the
            // object is the same.
            found.push((pointer.clone(), decoy.clone()));
        }
    }
    let mut found = Vec::new();
    compare(
        &mut String::new(),
        &mut real.clone(),
        [twin, decoy],
        &mut found,
    );
    found
}
