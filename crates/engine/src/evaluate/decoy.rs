//! Telling a short secret from text that equals it by chance.
//!
//! Say that the secret `user` is `postgres`, and so are the instance's name and image. No
//! search can tell these apart. So the unit is called once more with the *decoy*
//! `qptuhsft` for the secret. The name and the image come out the same, and so were not
//! made from it.

use lodestate_model::{SecretScope, json};
use serde_json::Value;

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
