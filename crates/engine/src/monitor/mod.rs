//! Looking at what is applied, from state and with only the right to read.

mod applied;
pub(crate) mod exec;
mod external;
mod judge;
pub(crate) mod logs;
pub(crate) mod masking;
mod nodes;
mod report;
mod schedule;
pub(crate) mod status;
mod streams;
mod workload;

pub(crate) use applied::AppliedProject;
pub use report::{Health, InstanceStatus, Kept, NodeStatus, ObjectStatus, Pod, Replicas, Status};
