//! Looking at what is applied, from state and with only the right to read.

mod applied;
mod backups;
pub(crate) mod exec;
mod external;
pub(crate) mod forward;
mod heartbeat;
mod instances;
mod judge;
pub(crate) mod logs;
pub(crate) mod masking;
mod nodes;
mod report;
pub(crate) mod schedule;
pub(crate) mod status;
pub(crate) mod streams;
pub(crate) mod workload;

pub(crate) use applied::AppliedProject;
pub use report::{
    BackupStatus, Health, InstanceStatus, Kept, NodeStatus, ObjectStatus, Pod, Replicas, Status,
};
