//! Looking at what is applied, from state and with only the right to read.

mod applied;
pub(crate) mod exec;
mod judge;
pub(crate) mod logs;
pub(crate) mod masking;
mod report;
pub(crate) mod status;
mod streams;
mod workload;

pub(crate) use applied::AppliedProject;
pub use report::{Health, InstanceStatus, ObjectStatus, Pod, Replicas, Status};
