//! The five kinds of workload.

mod args;
mod backup;
mod build;
mod complete;
mod container;
mod defaults;
mod entity;
mod env_file;
mod environment;
mod files;
mod kind;
mod migration;
mod network;
mod pod;
mod scaling;
mod secrets;
mod selection;
mod storage;
mod unit;
mod volume;

pub use args::{TerminalArgs, WorkloadArgs};
pub use container::{Container, Probe};
pub(crate) use defaults::add_drain;
pub(crate) use entity::marker;
pub use entity::{
    CronJob, DaemonSet, Deployment, ExposableWorkload, Job, NetworkInterface, StatefulSet, Workload,
};
pub use env_file::EnvFile;
pub use environment::{EnvironmentSource, Variable, VariableSource};
pub(crate) use kind::{BatchSpec, StatefulSpec};
pub use kind::{WorkloadKind, WorkloadSpec};
pub use migration::BeforeRollout;
pub use scaling::{Autoscale, DisruptionBudget};
pub(crate) use selection::Selection;
pub use storage::Storage;
pub(crate) use unit::WorkloadUnit;
pub use volume::{Volume, VolumeMount};
