//! Workloads as people write them.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{BeforeRollout, Container, Storage, WorkloadSpec};
use crate::{PolicyArgs, ServiceArgs, native::joined};

/// What a workload runs, keeps and exposes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct WorkloadArgs {
    /// How many pods a Deployment or StatefulSet has. Left out, it starts with one and
    /// others may scale it.
    pub replicas: Option<u32>,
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
    /// Read-only files for every container, as text by absolute path. One that holds a
    /// secret is kept in a Secret.
    pub files: IndexMap<String, String>,
    /// Persistent folders for every container, by absolute path. Each pod of a
    /// StatefulSet gets its own.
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

impl WorkloadArgs {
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
            || !(self.files.is_empty() && self.storage.is_empty())
            || self
                .main_containers()
                .chain(self.init_containers())
                .next()
                .is_some()
    }
}
