//! What every object's entity has.

use std::{collections::BTreeMap, fmt, sync::Arc};

use lodestate_model::names::api_group;
use lodestate_model::{Context, Error, Key, Object, Result, entity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RESOURCE;
use crate::Cluster;

/// An object in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity(RESOURCE, "#607d8b"))]
#[non_exhaustive]
pub struct Resource {
    /// The id of its cluster.
    pub cluster_id: String,
    /// The name of its cluster.
    pub cluster_name: String,
    /// Its `apiVersion`.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name and namespace.
    pub metadata: ResourceMetadata,
    /// For a Secret or ConfigMap, a value that changes with its content and does not reveal it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
}

/// What names an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ResourceMetadata {
    /// Its name.
    pub name: String,
    /// Its namespace, if its kind has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// Labels and annotations to put on an object.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Metadata {
    /// Its labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Resource {
    pub(crate) fn new(
        cluster: &Cluster,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Self {
        Self {
            cluster_id: cluster.id.clone(),
            cluster_name: cluster.name.clone(),
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            metadata: ResourceMetadata {
                name: name.to_owned(),
                namespace: namespace.map(str::to_owned),
            },
            checksum: None,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Its namespace; empty if its kind has none.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// Its identity.
    pub fn key(&self) -> Key {
        Key {
            target: self.cluster_id.clone(),
            group: api_group(&self.api_version).to_owned(),
            kind: self.kind.clone(),
            namespace: self.namespace().to_owned(),
            name: self.name().to_owned(),
        }
    }

    /// An error that names both clusters, unless the object is in `cluster`.
    pub fn require_cluster(&self, cluster: &Cluster) -> Result<()> {
        if self.cluster_id == cluster.id {
            return Ok(());
        }
        Err(Error::new(format!(
            "{self} is in cluster `{}` ({}), but this instance uses cluster `{}` ({}): wire both to one cluster",
            self.cluster_name, self.cluster_id, cluster.name, cluster.id
        )))
    }

    /// The object as `cluster` has it now, with the caveats of [`Context::live`].
    pub fn live(&self, cx: &mut Context<'_>, cluster: &Cluster) -> Option<Arc<Value>> {
        cx.live(&self.to_read(cluster))
    }

    pub(crate) fn to_read(&self, cluster: &Cluster) -> Object {
        let namespace = self.metadata.namespace.as_deref();
        Object::read(
            &cluster.target(),
            &self.api_version,
            &self.kind,
            namespace,
            self.name(),
        )
    }
}

impl AsRef<Resource> for Resource {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(formatter)
    }
}
