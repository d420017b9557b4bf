//! Descriptions of units and composites alike, for people and editors.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use serde::Serialize;
use serde_json::Value;

use super::{
    Diagnostic,
    read::{Composite, Input},
    suggest,
};
use crate::{Component, EntityType, Meta, Port, Registry, entity, shape::ResolvedSchema};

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
    pub args: Arc<Value>,
    /// Its inputs.
    pub inputs: Vec<Port>,
    /// Its outputs.
    pub outputs: Vec<Port>,
    #[serde(skip)]
    resolved_args: Arc<OnceLock<ResolvedSchema>>,
}

impl Catalog {
    /// The units of a registry.
    pub fn of(registry: &Registry) -> Self {
        Self {
            components: registry
                .components()
                .map(|unit| Description::of(unit))
                .collect(),
        }
    }

    /// Adds composites, each with its outputs.
    pub(super) fn with_composites(mut self, composites: &[(Arc<Composite>, Vec<Port>)]) -> Self {
        for (composite, outputs) in composites {
            let usual = Meta::new("", "", "");
            let meta = |name, usual: &str| {
                composite
                    .meta
                    .get(name)
                    .and_then(Value::as_str)
                    .unwrap_or(usual)
                    .to_owned()
            };
            let port = |input: &Input| Port {
                name: input.name.clone(),
                description: input.description.clone(),
                entity: input.entity.as_deref().map(|id| self.entity(id)),
                required: input.required,
                multiple: input.multiple,
            };
            let description = Description {
                id: composite.id.clone(),
                title: meta("title", &composite.id),
                category: meta("category", usual.category),
                icon: meta("icon", "boxes"),
                description: meta("description", ""),
                file: Some(composite.span.source.path.clone()),
                args: composite.args_schema().into(),
                inputs: composite.inputs.iter().map(port).collect(),
                outputs: outputs.clone(),
                resolved_args: Arc::default(),
            };
            self.components.push(description);
        }
        self.components.sort_by(|one, other| one.id.cmp(&other.id));
        self
    }

    /// The entity with this type id; a grey one if no port carries exactly that.
    fn entity(&self, id: &str) -> EntityType {
        let ports = self
            .components
            .iter()
            .flat_map(|component| component.inputs.iter().chain(&component.outputs));
        let known = ports
            .filter_map(|port| port.entity.as_ref())
            .find(|entity| entity.id == id);
        known.cloned().unwrap_or_else(|| entity(id, "#9e9e9e"))
    }

    /// The component with this type id, or an error that names the nearest.
    pub fn find(&self, id: &str) -> Result<&Description, Diagnostic> {
        let ids = self
            .components
            .iter()
            .map(|component| component.id.as_str());
        self.components
            .iter()
            .find(|component| component.id == id)
            .ok_or_else(|| suggest::unknown_type(id, ids))
    }
}

impl Description {
    /// The shapes of its args, as the loader sees them.
    pub fn resolved_args(&self) -> &ResolvedSchema {
        self.resolved_args
            .get_or_init(|| ResolvedSchema::new(&self.args))
    }

    fn of(unit: &Component) -> Self {
        Self {
            id: unit.meta.id.to_owned(),
            title: unit.meta.title.to_owned(),
            category: unit.meta.category.to_owned(),
            icon: unit.meta.icon.to_owned(),
            description: unit.meta.description.to_owned(),
            file: None,
            args: unit.args_schema().clone().into(),
            inputs: unit.inputs().to_vec(),
            outputs: unit.outputs().to_vec(),
            resolved_args: Arc::default(),
        }
    }
}
