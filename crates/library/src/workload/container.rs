//! Containers: native ones with conveniences.

use indexmap::IndexMap;
use k8s_openapi::api::core::v1 as core;
use lodestate_model::{Context, Native, Result, network::Endpoint, shape::Restriction};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{EnvFile, EnvironmentSource, Variable, Volume, VolumeMount, pod::Pod};
use crate::{
    Fields, FileSource, Port, merge,
    native::{items, joined, lean, natives_last},
};

/// A native container, with conveniences.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = natives_last)]
#[non_exhaustive]
pub struct Container {
    /// The native fields, such as `image` and `command`.
    #[serde(flatten)]
    pub native: Fields<core::Container>,
    /// A port that it listens on: a number, or a native container port. The workload's
    /// Service exposes it.
    pub port: Option<Port<core::ContainerPort>>,
    /// More ports.
    pub ports: Vec<Port<core::ContainerPort>>,
    /// How to tell that it serves: a native probe, or `false` for none. Default: a TCP
    /// connection to the first port that its Service targets, every second.
    pub readiness_probe: Option<Probe>,
    /// Its variables, by name. Text that holds a secret is moved into a Secret.
    pub environment: IndexMap<String, Variable>,
    /// A file of `NAME=value` lines. `environment` wins over it.
    pub env_file: Option<EnvFile>,
    /// More of them. A later one wins.
    pub env_files: Vec<EnvFile>,
    /// A Secret or ConfigMap whose keys all become variables.
    pub environment_source: Option<EnvironmentSource>,
    /// More of them.
    pub environment_sources: Vec<EnvironmentSource>,
    /// A volume to add to the pod. That of an entity is named as its object.
    pub volume: Option<Volume>,
    /// More volumes.
    pub volumes: Vec<Volume>,
    /// A volume to mount.
    pub volume_mount: Option<VolumeMount>,
    /// More mounts.
    pub volume_mounts: Vec<VolumeMount>,
    /// All that the pod may connect to, besides DNS. One without a port allows every port
    /// of its host.
    #[schemars(transform = Restriction::empty)]
    pub allowed_endpoints: Option<Vec<Endpoint>>,
    /// Gives it `/dev/net/tun` and the capability `NET_ADMIN`.
    pub enable_tun: bool,
    /// What a script has from disk, by absolute path.
    #[serde(skip)]
    pub(crate) files: IndexMap<String, FileSource>,
}

/// A container's readiness probe.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[non_exhaustive]
pub enum Probe {
    /// Whether it gets the default one.
    Default(bool),
    /// A native probe.
    Native(Native<core::Probe>),
}

impl Container {
    /// A container that runs `image`.
    pub fn new(image: &str) -> Self {
        let mut container = Self::default();
        container
            .native
            .values
            .insert("image".to_owned(), image.into());
        container
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.native.values.get("name")?.as_str()
    }

    pub(super) fn mount_paths(&self) -> impl Iterator<Item = &str> {
        let mounts = self.volume_mount.iter().chain(&self.volume_mounts);
        mounts.filter_map(|it| it.native.values.get("mountPath")?.as_str())
    }

    /// The native container. What it needs of its pod is added to `pod`.
    pub(super) fn build(
        &self,
        cx: &mut Context<'_>,
        pod: &mut Pod<'_>,
        name: &str,
    ) -> Result<Value> {
        let ports = each(joined("port", &self.port, &self.ports), |port| {
            port.native("containerPort")
        })?;
        let variable = |(name, variable): (&String, &Variable)| {
            variable
                .native(pod, name)
                .map_err(|error| error.at(name).at("environment"))
        };
        let env = self
            .environment
            .iter()
            .map(variable)
            .collect::<Result<Vec<_>>>()?;
        let sources = joined(
            "environmentSource",
            &self.environment_source,
            &self.environment_sources,
        );
        let mut sources = each(sources, |source| source.native(pod))?;
        sources.extend(pod.add_env_files(
            cx,
            name,
            joined("envFile", &self.env_file, &self.env_files),
        )?);
        each(joined("volume", &self.volume, &self.volumes), |volume| {
            volume.add_to(pod, None)
        })?;
        let mut mounts = each(
            joined("volumeMount", &self.volume_mount, &self.volume_mounts),
            |mount| mount.native(pod),
        )?;
        let own = pod.add_files(
            cx,
            &IndexMap::new(),
            &self.files,
            &Vec::from_iter(self.mount_paths()),
        );
        mounts.extend(own?);

        let mut container = json!({"name": name});
        let mut native = self.native.to_value();
        // Apply replaces this list whole, but here both spellings are one author's.
        sources.extend_from_slice(items(&native["envFrom"]));
        if !sources.is_empty() {
            native["envFrom"] = sources.into();
        }
        merge(
            &mut container,
            lean(json!({"ports": ports, "env": env, "volumeMounts": mounts})),
        );
        merge(&mut container, native);
        match &self.readiness_probe {
            Some(Probe::Native(probe)) => container["readinessProbe"] = probe.value.clone(),
            Some(Probe::Default(false)) => pod.unprobed.push(name.to_owned()),
            Some(Probe::Default(true)) | None => {}
        }
        if self.enable_tun {
            pod.tunnelled.push(name.to_owned());
        }
        Ok(container)
    }
}

fn each<'a, T: 'a, R>(
    arguments: impl Iterator<Item = (String, &'a T)>,
    mut convert: impl FnMut(&T) -> Result<R>,
) -> Result<Vec<R>> {
    arguments
        .map(|(path, argument)| convert(argument).map_err(|error| error.at(&path)))
        .collect()
}
