//! The edits that the page can ask for.

use std::collections::BTreeMap;

use lodestate_model::yaml::Step;
use serde::Deserialize;
use serde_json::Value;
use ts_rs::TS;

use super::positions::Point;

/// A place under an instance, or else under the root of a file, by default the one that has it.
#[derive(Deserialize, TS)]
pub(crate) struct Place {
    #[ts(optional)]
    pub(super) instance: Option<String>,
    #[ts(optional)]
    pub(super) file: Option<String>,
    #[ts(type = "Array<string | number>")]
    pub(super) path: Vec<Step>,
}

/// An input, or without one an entry of `dependsOn`.
#[derive(Deserialize, TS)]
#[ts(rename = "WireEnds")]
pub(crate) struct Wire {
    pub(super) from: String,
    pub(super) output: Option<String>,
    pub(super) to: String,
    pub(super) input: Option<String>,
}

/// Cards to put somewhere, or with no point to leave to the automatic layout.
pub(super) type Moves = BTreeMap<String, Option<Point>>;

/// One step of the history.
#[derive(Deserialize, TS)]
#[serde(tag = "op", rename_all = "camelCase")]
pub(crate) enum Edit {
    Add {
        name: String,
        r#type: String,
        #[serde(default)]
        positions: Moves,
    },
    Rename {
        instance: String,
        name: String,
    },
    Delete {
        instances: Vec<String>,
        wires: Vec<Wire>,
    },
    Connect {
        #[serde(flatten)]
        wire: Wire,
        #[serde(default)]
        positions: Moves,
    },
    Set {
        place: Place,
        value: Value,
    },
    Unset {
        place: Place,
    },
    /// Replaces YAML text, if it still is what the user started from.
    Source {
        place: Place,
        was: String,
        text: String,
    },
    Move {
        positions: Moves,
    },
    /// Edits of values, which are made and undone together.
    Several {
        edits: Vec<Edit>,
    },
    Undo,
    Redo,
}
