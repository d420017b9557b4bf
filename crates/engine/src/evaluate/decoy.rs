//! Telling a short secret from text that equals it by chance.
//!
//! Say that the secret `user` is `postgres`, and so are the instance's name and image. No
//! search can tell these apart. So the unit is called once more with the *decoy*
//! `qptuhsft` for the secret. The name and the image come out the same, and so were not
//! made from it.

use lodestate_model::{SecretScope, credentials, json};
use serde_json::Value;

use crate::exposure::SHORTEST_CREDENTIAL;

/// No text equals a longer secret by chance.
pub(super) const LONGEST_WORD: usize = 20;

/// A text of the same shape as `secret`, with other letters and digits.
pub(super) fn of(secret: &str) -> String {
    let next = |letter: char| match letter {
        // Hex stays hex, and a number gets no leading zero.
        'f' => 'a',
        'F' => 'A',
        'z' => 'g',
        'Z' => 'G',
        '9' => '1',
        _ if letter.is_ascii_alphanumeric() => char::from(letter as u8 + 1),
        _ if letter.is_alphanumeric() => 'x',
        _ => letter,
    };
    secret.chars().map(next).collect()
}

/// `values` with decoys for the credentials that are written out in them, if there are any.
pub(super) fn for_credentials(values: &Value, secrets: &SecretScope) -> Option<Value> {
    let mut with_decoys = values.clone();
    let mut has_any = false;
    credentials::replace(&mut with_decoys, false, &mut |text| {
        let is_written_out = text.len() >= SHORTEST_CREDENTIAL && !secrets.finds(text);
        has_any |= is_written_out;
        if is_written_out {
            of(text)
        } else {
            text.to_owned()
        }
    });
    has_any.then_some(with_decoys)
}

/// Puts decoys in place of `secrets` wherever they stand in `value`.
pub(super) fn substitute(value: &mut Value, secrets: &SecretScope) {
    json::for_each_text(value, &mut |text| {
        for secret in secrets.texts() {
            if text.contains(secret) {
                *text = text.replace(secret, &of(secret));
            }
        }
    });
}
