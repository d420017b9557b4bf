//! The passwords that a chart has made and no longer renders. They are stored values of
//! their own, so that they come back when a database is switched off and on again.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{Key, json::text};
use serde::Deserialize;
use serde_json::Value;

use super::{leaves, record::Record};
use crate::state::{Section, State, ValueKey};

/// Separates the name of a render from that of a place in it.
const WITHIN: char = '#';

fn key(render: &ValueKey, object: &Key, path: &[String]) -> ValueKey {
    let name = format!("{}{WITHIN}{} of {object}", render.name, leaves::name(path));
    ValueKey::new(Section::Passwords, name)
}

/// The passwords of a stored `render`, each with the key that it would be retired under.
pub(crate) fn of(render: &ValueKey, stored: &Value) -> Vec<(ValueKey, Value)> {
    let Ok(record) = Record::deserialize(stored) else {
        return Vec::new();
    };
    let passwords = record.passwords().into_iter();
    passwords
        .map(|(it, content)| {
            (
                key(render, &it.object, &it.path),
                STANDARD.encode(content).into(),
            )
        })
        .collect()
}

/// The key of the render that a retired password is from.
pub(crate) fn render_of(password: &ValueKey) -> Option<ValueKey> {
    let (render, _) = password.name.split_once(WITHIN)?;
    (password.section == Section::Passwords).then(|| ValueKey::new(Section::Charts, render))
}

/// The retired content of one place in `render`.
pub(super) fn retired(
    state: &State,
    render: &ValueKey,
    object: &Key,
    path: &[String],
) -> Option<Vec<u8>> {
    let stored = state.values.get(&key(render, object, path))?;
    STANDARD.decode(text(&stored.value)).ok()
}
