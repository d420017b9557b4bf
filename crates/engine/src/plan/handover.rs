//! What a patch overwrote, left on the object for the project that patches it longest.
//!
//! Only the first project to patch a field knows what was there. If it leaves while
//! another still patches that field, it puts a note on the object. The last to leave
//! restores the value from the note, and removes that.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    Key,
    json::{entries, text},
    names,
};
use serde_json::{Value, json};

use crate::{
    kinds,
    kube::fields::{self, Path},
    state::Overwritten,
};

/// Starts the name of the field manager that holds a note and the fields that it is about.
pub(crate) const MANAGER_PREFIX: &str = "lodestate-left-";

pub(super) struct Note {
    /// Where it is in the object.
    pub(super) place: Path,
    pub(super) overwritten: Overwritten,
}

/// The map that holds the notes, and what their names start with. What a Secret held is
/// as secret as its data.
fn home(key: &Key) -> (Path, &'static str) {
    if kinds::of(key).is_secret {
        (vec!["f:data".into()], ".lodestate-overwritten-")
    } else {
        (
            vec!["f:metadata".into(), "f:annotations".into()],
            "lodestate.dev/overwritten-",
        )
    }
}

/// The notes on `live`.
pub(super) fn notes(key: &Key, live: &Value) -> Vec<Note> {
    let (map, prefix) = home(key);
    let read = |(name, content): (&String, &Value)| {
        let pairs: Vec<(Path, Value)> =
            serde_json::from_slice(&STANDARD.decode(text(content)).ok()?).ok()?;
        Some(Note {
            place: [&map[..], &[format!("f:{name}")]].concat(),
            overwritten: pairs.into_iter().collect(),
        })
    };
    let all = entries(fields::get(live, &map).unwrap_or(&Value::Null));
    all.filter(|(name, _)| name.starts_with(prefix))
        .filter_map(read)
        .collect()
}

/// Adds a note about `overwritten` to `manifest`.
pub(super) fn write(key: &Key, overwritten: &Overwritten, manifest: &mut Value) {
    let (mut place, prefix) = home(key);
    let paths = json!(Vec::from_iter(overwritten.keys()));
    place.push(format!("f:{prefix}{:.12}", names::digest(&paths)));
    let content = json!(Vec::from_iter(overwritten)).to_string();
    fields::set(manifest, &place, STANDARD.encode(content).into());
}
