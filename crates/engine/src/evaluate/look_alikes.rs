//! The texts in an instance's args that equal a secret, or hold one, only by chance.

use std::collections::HashSet;

use lodestate_model::json;
use serde_json::Value;

use super::call::Prepared;
use crate::provenance::Provenance;

/// Texts, each after the key that it stands under.
type Places = HashSet<(String, String)>;

#[derive(Default)]
pub(super) struct LookAlikes {
    written: Places,
    /// The texts that do hold a secret.
    secret: Places,
}

impl LookAlikes {
    pub(super) fn of(call: &Prepared) -> Self {
        let mut found = Self::default();
        let Some(decoy) = &call.decoy else {
            return found;
        };
        let provenance = Provenance {
            secrets: &call.given,
            contrast: Some((&decoy.args, &call.certain)),
        };
        provenance.each_part(
            &mut call.call.args.clone(),
            &mut |pointer, part, secrets| {
                let is_key = |step: &&str| step.parse::<usize>().is_err();
                let key = pointer.rsplit('/').find(is_key).unwrap_or_default();
                each_text(
                    &lodestate_model::json::step_name(key),
                    part,
                    &mut |key, text| {
                        let place = || (key.to_owned(), text.to_owned());
                        if secrets.finds(text) {
                            found.secret.insert(place());
                        } else if call.given.finds(text) {
                            found.written.insert(place());
                        }
                    },
                );
            },
        );
        found
    }

    /// Whether `text` is one under the key `field`, or with none, wherever it stands.
    pub(super) fn has(&self, field: Option<&str>, text: &str) -> bool {
        let is_it =
            |(key, other): &(String, String)| other == text && field.is_none_or(|it| it == key);
        self.written.iter().any(is_it) && !self.secret.iter().any(is_it)
    }
}

fn each_text(key: &str, value: &Value, visit: &mut dyn FnMut(&str, &str)) {
    if let Some(text) = value.as_str() {
        visit(key, text);
    }
    json::items(value)
        .iter()
        .for_each(|item| each_text(key, item, visit));
    json::entries(value).for_each(|(key, field)| each_text(key, field, visit));
}
