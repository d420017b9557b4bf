//! Volumes and mounts.

use k8s_openapi::api::core::v1 as core;
use lodestate_model::{Error, Native, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::pod::Pod;
use crate::{Claim, ConfigMap, Fields, Secret, native::natives_last};

/// A volume: the entity of a PersistentVolumeClaim, Secret or ConfigMap in the pod's
/// namespace, or a native volume.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Volume {
    /// A PersistentVolumeClaim.
    Claim(Claim),
    /// A Secret.
    Secret(Secret),
    /// A ConfigMap.
    ConfigMap(ConfigMap),
    /// A native volume.
    Native(Native<core::Volume>),
}

impl Volume {
    /// Adds it to the pod, if possible as `name`, and returns its name there.
    pub(super) fn add_to(&self, pod: &mut Pod<'_>, name: Option<&str>) -> Result<String> {
        let (object, source) = match self {
            Self::Claim(claim) => {
                pod.exclusive_storage |= !claim.is_shareable();
                (
                    claim.name(),
                    json!({"persistentVolumeClaim": {"claimName": pod.uses(claim)?}}),
                )
            }
            Self::Secret(secret) => (
                secret.name(),
                json!({"secret": {"secretName": pod.uses(secret)?}}),
            ),
            Self::ConfigMap(map) => (map.name(), json!({"configMap": {"name": pod.uses(map)?}})),
            Self::Native(volume) => {
                let name = volume.value["name"].as_str().or(name);
                let name = name.ok_or_else(|| Error::new("a native volume needs a `name`"))?;
                return pod
                    .add_named_volume(name, volume.value.clone())
                    .map(|()| name.to_owned());
            }
        };
        Ok(pod.add_volume(name.unwrap_or(object), source))
    }
}

/// A native mount, which may bring its volume along.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(transform = natives_last)]
#[non_exhaustive]
pub struct VolumeMount {
    /// The native fields, such as `mountPath` and `readOnly`.
    #[serde(flatten)]
    pub native: Fields<core::VolumeMount>,
    /// The volume, which is added to the pod. Without it, `name` names one of the pod's.
    pub volume: Option<Volume>,
    #[serde(skip)]
    executable: bool,
}

impl VolumeMount {
    /// Mounts `volume` at `path`.
    pub fn new(volume: Volume, path: &str) -> Self {
        let mut mount = Self {
            volume: Some(volume),
            ..Self::default()
        };
        mount
            .native
            .values
            .insert("mountPath".to_owned(), path.into());
        mount
    }

    /// Makes the files of its Secret or ConfigMap executable.
    pub(crate) fn executable(self) -> Self {
        Self {
            executable: true,
            ..self
        }
    }

    pub(super) fn native(&self, pod: &mut Pod<'_>) -> Result<Value> {
        let mut mount = self.native.to_value();
        if let Some(volume) = &self.volume {
            mount["name"] = volume
                .add_to(pod, mount["name"].as_str())
                .map_err(|error| error.at("volume"))?
                .into();
        }
        if mount["name"].is_null() || mount["mountPath"].is_null() {
            return Err(Error::new(
                "a mount needs a `mountPath`, and a `volume` or the `name` of one",
            ));
        }
        for volume in pod
            .volumes
            .iter_mut()
            .filter(|volume| self.executable && volume["name"] == mount["name"])
        {
            let source = if volume["secret"].is_null() {
                "configMap"
            } else {
                "secret"
            };
            volume[source]["defaultMode"] = 0o555.into();
        }
        Ok(mount)
    }
}
