//! Manifests for the snapshots of `lodestate test`. These are committed, so they must hold no
//! secret, and yet differ when a secret is used in another way.
//!
//! With the project's secret `db`, the value `postgres://app:hunter2@db/orders` reads
//! `postgres://app:(secret db)@db/orders`. In a Secret, which is never shown, it reads as a
//! digest of that text.

use lodestate_model::{MASK, SecretScope, json, names};
use serde_json::Value;

use crate::{evaluate::Secrets, object};

/// Enough to notice a change.
const DIGITS: usize = 6;

/// Puts the names of the project's `secrets` in place of their values.
pub(super) fn name_secrets(value: &mut Value, secrets: &Secrets) {
    json::for_each_text(value, &mut |text| {
        for (name, secret) in secrets.named() {
            if text.contains(secret) {
                *text = text.replace(secret, &format!("(secret {name})"));
            }
        }
    });
}

/// The `data` of a Secret with a digest for each value. The secrets in `scope`, which may be
/// new in every render, have no part in it.
pub(super) fn digests(data: &Value, secrets: &Secrets, scope: &SecretScope) -> Value {
    let digest = |(key, encoded): (&String, &Value)| {
        let mut content = object::decode(encoded).into();
        name_secrets(&mut content, secrets);
        scope.json(&mut content);
        let digest = &names::digest(&content)[..DIGITS];
        (key.clone(), Value::from(format!("{MASK} {digest}")))
    };
    json::entries(data).map(digest).collect()
}
