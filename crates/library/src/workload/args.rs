//! Workloads as people write them.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{Autoscale, BeforeRollout, Container, DisruptionBudget, Storage, WorkloadSpec};
use crate::{
    FileSource, ImageRegistry, PolicyArgs, ServiceArgs,
    files::{self, FileEntry},
    native::joined,
};

/// What a workload runs, keeps and exposes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, remote = "Self")]
#[schemars(rename = "WorkloadArgs")]
#[non_exhaustive]
pub struct WorkloadArgs {
    /// How many pods a Deployment or StatefulSet has. Left out, it starts with one and
    /// others may scale it.
    pub replicas: Option<u32>,
    /// Scales a Deployment or StatefulSet with its load, in place of `replicas`.
    pub autoscale: Option<Autoscale>,
    /// How many of its pods a drain of nodes may take at once.
    pub disruption_budget: Option<DisruptionBudget>,
    /// When a CronJob runs, such as `0 3 * * *`.
    pub schedule: Option<String>,
    /// The container. Its name defaults to the workload's.
    pub container: Option<Container>,
    /// More containers.
    pub containers: Vec<Container>,
    /// A container that runs to its end before the others start.
    pub init_container: Option<Container>,
    /// More of them, run in order.
    pub init_containers: Vec<Container>,
    /// Read-only files for every container, by absolute path: text, or `{from}` with a file
    /// or folder on disk. One that holds a secret is kept in a Secret.
    #[serde(rename = "files")]
    pub(crate) file_entries: IndexMap<String, FileEntry>,
    /// Read-only files for every container, as text by absolute path. One that holds a
    /// secret is kept in a Secret.
    #[serde(skip)]
    pub files: IndexMap<String, String>,
    /// Files and folders from disk, likewise.
    #[serde(skip)]
    pub files_from: IndexMap<String, FileSource>,
    /// The registries whose credentials the pods' images are pulled with.
    #[serde(skip)]
    pub registries: Vec<ImageRegistry>,
    /// Writable folders for every container, by absolute path. Each pod of a
    /// StatefulSet gets claims of its own.
    pub storage: IndexMap<String, Storage>,
    /// A migration: a command that runs once for each new image, before any pod gets that. If
    /// it fails, the old pods stay. A rollback runs none.
    pub before_rollout: Option<BeforeRollout>,
    /// The Service, which is made anyway if a container has a port. Its ports replace the
    /// containers'.
    pub service: Option<ServiceArgs>,
    /// A network policy for the pods. The containers' `allowedEndpoints` are added to it.
    #[schemars(transform = lodestate_model::shape::Restriction::error)]
    pub network_policy: Option<PolicyArgs>,
    /// How `lodestate terminal` enters the pods.
    pub terminal: Option<TerminalArgs>,
    /// Native fields of the kind's spec, merged over the generated ones.
    pub spec: Option<WorkloadSpec>,
}

/// How `lodestate terminal` enters a pod.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TerminalArgs {
    /// The shell to try before `sh`.
    pub shell: Option<String>,
}

impl<'de> Deserialize<'de> for WorkloadArgs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut args = Self::deserialize(deserializer)?;
        files::sort(
            &mut args.file_entries,
            &mut args.files,
            &mut args.files_from,
        );
        Ok(args)
    }
}

impl WorkloadArgs {
    /// Where something other than `files` is mounted.
    pub(super) fn other_mount_paths(&self) -> Vec<&str> {
        let containers = self.main_containers().chain(self.init_containers());
        let own = containers.flat_map(|(_, it)| it.mount_paths());
        own.chain(self.storage.keys().map(String::as_str)).collect()
    }

    pub(super) fn main_containers(&self) -> impl Iterator<Item = (String, &Container)> {
        joined("container", &self.container, &self.containers)
    }

    pub(super) fn init_containers(&self) -> impl Iterator<Item = (String, &Container)> {
        joined("initContainer", &self.init_container, &self.init_containers)
    }

    /// Whether they set any field of the workload's own object.
    pub(super) fn has_fields(&self) -> bool {
        self.replicas.is_some()
            || self.schedule.is_some()
            || self.spec.is_some()
            || self.before_rollout.is_some()
            || !(self.files.is_empty() && self.files_from.is_empty() && self.storage.is_empty())
            || self
                .main_containers()
                .chain(self.init_containers())
                .next()
                .is_some()
    }
}
