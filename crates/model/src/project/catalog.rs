//! Descriptions of units and composites alike, for people and editors.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::{Diagnostic, suggest};
use crate::{Component, Port, Registry};

/// Every component that a project can use, ordered by type id.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
#[non_exhaustive]
pub struct Catalog {
    /// The components.
    pub components: Vec<Description>,
}

/// A unit or a composite, as its users see it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Description {
    /// The type id.
    pub id: String,
    /// A short name for people.
    pub title: String,
    /// The palette's heading.
    pub category: String,
    /// The name of a Lucide icon.
    pub icon: String,
    /// What it is for, in Markdown.
    pub description: String,
    /// The absolute path of the file that defines a composite; none for a unit.
    pub file: Option<PathBuf>,
    /// The JSON Schema of its args, with its own `$defs`.
    pub args: Value,
    /// Its inputs.
    pub inputs: Vec<Port>,
    /// Its outputs.
    pub outputs: Vec<Port>,
}

impl Catalog {
    /// The units of a registry.
    pub fn of(registry: &Registry) -> Self {
        Self { components: registry.components().map(|unit| Description::of(unit)).collect() }
    }

    /// The component with this type id, or an error that names the nearest.
    pub fn find(&self, id: &str) -> Result<&Description, Diagnostic> {
        let ids = self.components.iter().map(|component| component.id.as_str());
        self.components
            .iter()
            .find(|component| component.id == id)
            .ok_or_else(|| suggest::unknown_type(id, ids))
    }
}

impl Description {
    fn of(unit: &Component) -> Self {
        Self {
            id: unit.meta.id.to_owned(),
            title: unit.meta.title.to_owned(),
            category: unit.meta.category.to_owned(),
            icon: unit.meta.icon.to_owned(),
            description: unit.meta.description.to_owned(),
            file: None,
            args: unit.args_schema().clone(),
            inputs: unit.inputs().to_vec(),
            outputs: unit.outputs().to_vec(),
        }
    }
}
