//! Create, patch, get and wrap, for every kind.

use std::sync::Arc;

use lodestate_model::{Context, Error, Mode, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kind, Metadata, Resource};
use crate::{Cluster, merge};

/// What is done with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Usage {
    /// Create it, keep it as declared, and delete it on removal.
    Create,
    /// Set the given fields on an object that exists, and undo that on removal.
    Patch,
    /// Read an object that exists, and never write it.
    Get,
    /// Give it an entity, while something else declares it.
    #[serde(skip)]
    Wrap,
}

/// One object in one cluster, and what is done with it. Every builder takes one.
///
/// ```
/// # use lodestate_library::{Cluster, Kind, Resource, Slot};
/// # use lodestate_model::{Context, Result};
/// # fn unit(cx: &mut Context<'_>, cluster: &Cluster, existing: Option<&Resource>) -> Result<Resource> {
/// let slot = Slot::new(cluster, Kind::new("v1", "ResourceQuota"), Some("shop"), "pods").or_patch(existing)?;
/// slot.declare(cx, serde_json::json!({"spec": {"hard": {"pods": "10"}}}))
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Slot<'a> {
    cluster: &'a Cluster,
    resource: Resource,
    usage: Usage,
    /// The rules for its name, unless it is known to exist.
    kind: Option<Kind>,
    metadata: Metadata,
}

impl<'a> Slot<'a> {
    /// An object to create. `namespace` is `None` for a cluster-scoped kind.
    pub fn new(cluster: &'a Cluster, kind: Kind, namespace: Option<&str>, name: &str) -> Self {
        let resource = Resource::new(cluster, kind.api_version, kind.name, namespace, name);
        Self {
            cluster,
            resource,
            usage: Usage::Create,
            kind: Some(kind),
            metadata: Metadata::default(),
        }
    }

    /// The object of an entity, to read. It must be in `cluster`.
    pub fn of(cluster: &'a Cluster, existing: &Resource) -> Result<Self> {
        existing.require_cluster(cluster)?;
        let resource = existing.clone();
        Ok(Self {
            cluster,
            resource,
            usage: Usage::Get,
            kind: None,
            metadata: Metadata::default(),
        })
    }

    /// The object of a manifest that something else, such as a chart, declares. It is in
    /// `namespace` unless it names its own.
    pub fn wrap(cluster: &'a Cluster, manifest: &Value, namespace: Option<&str>) -> Self {
        let text = |path| {
            manifest
                .pointer(path)
                .and_then(Value::as_str)
                .filter(|text| !text.is_empty())
        };
        let [api_version, kind, name] =
            ["/apiVersion", "/kind", "/metadata/name"].map(|path| text(path).unwrap_or_default());
        let resource = Resource::new(
            cluster,
            api_version,
            kind,
            text("/metadata/namespace").or(namespace),
            name,
        );
        Self {
            cluster,
            resource,
            usage: Usage::Wrap,
            kind: None,
            metadata: Metadata::default(),
        }
    }

    /// An object to create beside this one, under this one's name and `suffix`, shortened
    /// if need be.
    pub fn sibling(&self, kind: Kind, suffix: &str) -> Self {
        let name = kind.fit(&format!("{}{suffix}", self.resource.name()));
        Self::new(
            self.cluster,
            kind,
            self.resource.metadata.namespace.as_deref(),
            &name,
        )
    }

    /// The same object, used in another way.
    #[must_use]
    pub fn using(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Adds labels and annotations to whatever is declared.
    #[must_use]
    pub fn with_metadata(mut self, metadata: &Metadata) -> Self {
        self.metadata.labels.extend(metadata.labels.clone());
        self.metadata
            .annotations
            .extend(metadata.annotations.clone());
        self
    }

    /// Patches `existing` instead, if there is one.
    pub fn or_patch(self, existing: Option<&Resource>) -> Result<Self> {
        let Some(existing) = existing else {
            return Ok(self);
        };
        Ok(Self::of(self.cluster, existing)?
            .using(Usage::Patch)
            .with_metadata(&self.metadata))
    }

    /// Reads `existing` instead, if there is one.
    pub fn or_get(self, existing: Option<&Resource>) -> Result<Self> {
        existing
            .map(|existing| Self::of(self.cluster, existing))
            .unwrap_or(Ok(self))
    }

    /// Its cluster.
    pub fn cluster(&self) -> &'a Cluster {
        self.cluster
    }

    /// Its entity.
    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    /// What is done with it.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Whether it is created or patched.
    pub fn is_written(&self) -> bool {
        matches!(self.usage, Usage::Create | Usage::Patch)
    }

    /// The object as the cluster has it now, with the caveats of [`Context::live`].
    pub fn live(&self, cx: &mut Context<'_>) -> Option<Arc<Value>> {
        self.resource.live(cx, self.cluster)
    }

    /// Declares the object with these top-level `fields`. One that is read or wrapped ignores them.
    pub fn declare(&self, cx: &mut Context<'_>, fields: Value) -> Result<Resource> {
        let mut object = self.resource.to_read(self.cluster);
        if let (Usage::Create, Some(kind)) = (self.usage, self.kind) {
            kind.check(self.resource.name())?;
        }
        if self.is_written() {
            if !fields.is_object() {
                return Err(Error::new(format!(
                    "the fields of {} must be a map",
                    self.resource
                )));
            }
            object.mode = if self.usage == Usage::Create {
                Mode::Own
            } else {
                Mode::Patch
            };
            merge(&mut object.body, fields);
            merge(&mut object.body["metadata"], json!(self.metadata));
        }
        if self.usage != Usage::Wrap {
            cx.add(object);
        }
        Ok(self.resource.clone())
    }

    /// The manifest that has been declared for it, if one has.
    pub(crate) fn declared<'c>(&self, cx: &'c mut Context<'_>) -> Option<&'c mut Value> {
        let key = self.resource.key();
        let object = cx.objects().iter_mut().rfind(|it| it.key() == key);
        object.map(|it| &mut it.body)
    }

    /// Refuses args that would be dropped in silence because the object is only read.
    pub(crate) fn refuse_unused(&self, has_fields: bool) -> Result<()> {
        if has_fields && !self.is_written() {
            let message =
                "`mode: get` only reads: remove the args that describe the object, or patch it";
            return Err(Error::new(message).at("mode"));
        }
        Ok(())
    }

    /// The object as it will be once `fields` are declared; `None` while that depends on
    /// an object that is not there yet.
    pub(crate) fn outcome(&self, cx: &mut Context<'_>, fields: &Value) -> Option<Value> {
        if matches!(self.usage, Usage::Create | Usage::Wrap) {
            return Some(fields.clone());
        }
        let mut object = Value::clone(&*self.live(cx)?);
        if self.usage == Usage::Patch {
            merge(&mut object, fields.clone());
        }
        Some(object)
    }
}
