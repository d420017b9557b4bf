//! State as one JSON document, for backups and for moving it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    format::{self, FORMAT, Versioned},
    inventory::Inventory,
    snapshot::State,
    values::Values,
};
use crate::{
    code::Code,
    error::{Error, Result},
};

/// Where an exported state was kept.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Home {
    /// The instance of its cluster.
    pub(crate) instance: Option<String>,
    /// The id of that cluster.
    pub(crate) id: Option<String>,
    /// The name that the project's objects are marked with.
    pub(crate) owner: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Export<I, V> {
    format: u64,
    project: String,
    lineage: Option<String>,
    #[serde(default)]
    serial: u64,
    inventory: I,
    values: V,
    #[serde(default)]
    home: Home,
}

pub(crate) fn write(project: &str, state: &State, home: Home) -> Result<Value> {
    let State { inventory, values } = state;
    let lineage = inventory.lineage.clone();
    let project = project.to_owned();
    let export = Export {
        format: FORMAT,
        project,
        lineage,
        serial: inventory.serial,
        inventory,
        values,
        home,
    };
    Ok(serde_json::to_value(export)?)
}

/// Reads an export of `project`, of any format so far.
pub(crate) fn read(project: &str, export: &Value) -> Result<(State, Home)> {
    let format = format::check(export["format"].as_u64())?;
    let damaged = |error| {
        Error::of(
            Code::StateDamaged,
            format!("this is not a state export: {error}"),
        )
    };
    let fields = Map::deserialize(export).map_err(damaged)?;
    let export = Export::<Map<_, _>, Map<_, _>>::deserialize(fields).map_err(damaged)?;
    if export.project != project {
        let message = format!(
            "this is the state of the project `{}`, not of `{project}`",
            export.project
        );
        return Err(Error::of(Code::StateConflict, message));
    }
    let inventory = Inventory::migrate(format, export.inventory).map_err(damaged)?;
    let mut values = Values::migrate(format, export.values).map_err(damaged)?;
    // They are not in any store yet.
    values.lineage = None;
    Ok((State { inventory, values }, export.home))
}
