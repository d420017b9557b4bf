//! An object that an argument points at.

use lodestate_model::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Resource;
use crate::Cluster;

/// An object: its name, or its entity.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Reference<E> {
    /// Its name.
    Name(String),
    /// Its entity.
    Entity(E),
}

impl<E: AsRef<Resource>> Reference<E> {
    /// Its name.
    pub fn name(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Entity(entity) => entity.as_ref().name(),
        }
    }

    /// Its entity, if it was given as one.
    pub fn entity(&self) -> Option<&E> {
        match self {
            Self::Name(_) => None,
            Self::Entity(entity) => Some(entity),
        }
    }
}

impl Resource {
    /// An error unless pods in `namespace` of `cluster` can use this object.
    pub(crate) fn require_beside(&self, cluster: &Cluster, namespace: &str) -> Result<()> {
        self.require_cluster(cluster)?;
        if self.namespace() == namespace {
            return Ok(());
        }
        Err(Error::new(format!(
            "pods in namespace `{namespace}` cannot use {self}: give both instances the same `namespace`, \
             or set one for the project"
        )))
    }
}
