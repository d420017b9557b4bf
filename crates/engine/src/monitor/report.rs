//! How a project is doing, as `status` and the designer show it. All of it is masked.

use jiff::Timestamp;
use serde::Serialize;

/// The health of what a project has applied, at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The project's name, followed by `.` and the environment if there is one.
    pub project: String,
    /// The health of its least healthy instance. One that is stopped counts as healthy.
    pub health: Health,
    /// Who last changed it, as `user@host`; none if it was never applied.
    pub applied_by: Option<String>,
    /// When that was.
    #[ts(type = "string | null")]
    pub applied_at: Option<Timestamp>,
    /// Whether that run was a destroy which has left only what is kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[ts(as = "Option<_>", optional)]
    pub is_destroyed: bool,
    /// The instances in state and those of the project, in dependency order.
    pub instances: Vec<InstanceStatus>,
    /// Those of the clusters that the project makes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[ts(as = "Option<_>", optional)]
    pub nodes: Vec<NodeStatus>,
    /// The objects that the project no longer wants, and that were not deleted.
    pub kept: Vec<Kept>,
    /// What else the user should know: what runs out soon, or why this may be out of date.
    pub warnings: Vec<String>,
}

/// A node of a cluster that the project makes.
#[derive(Clone, Debug, PartialEq, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its name.
    pub name: String,
    /// The instance of its cluster.
    pub cluster: String,
    /// The instance of its server.
    pub server: String,
    /// How it is doing. Its cluster's objects have the reason.
    pub health: Health,
    /// Whether it has the control plane.
    pub is_master: bool,
    /// Whether it takes no new pods.
    pub is_cordoned: bool,
    /// Its kubelet's version.
    pub version: String,
    /// The one by which the other nodes reach it.
    pub address: String,
}

/// An object that stays though it is not wanted.
#[derive(Clone, Debug, PartialEq, Serialize, ts_rs::TS)]
#[non_exhaustive]
pub struct Kept {
    /// The instance that had it.
    pub instance: String,
    /// The object, as `Kind namespace/name`.
    pub object: String,
    /// Why it stays.
    pub reason: String,
}

/// How well something is doing, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Health {
    /// It is ready.
    Healthy,
    /// It is scaled to no pods, or its schedule is suspended.
    Stopped,
    /// It is not ready, and nothing is known to be wrong.
    Progressing,
    /// It cannot be read.
    Unknown,
    /// Something is known to be wrong.
    Degraded,
    /// It is not there.
    Missing,
}

/// The health of one instance.
#[derive(Clone, Debug, PartialEq, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InstanceStatus {
    /// Its name.
    pub name: String,
    /// Its type id.
    #[serde(rename = "type")]
    pub component: String,
    /// The health of its least healthy object.
    pub health: Health,
    /// Why it is not healthy, on one line.
    pub reason: Option<String>,
    /// The pods of all its workloads; none if it has no workload that keeps pods running.
    pub replicas: Option<Replicas>,
    /// The images of its workloads' containers.
    pub images: Vec<String>,
    /// Its backups, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub backup: Option<BackupStatus>,
    /// Where it can be reached.
    pub urls: Vec<String>,
    /// Its objects in clusters, worst first.
    pub objects: Vec<ObjectStatus>,
}

/// How an instance's backups are doing. One that has failed or is overdue degrades it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BackupStatus {
    /// When the last good one ended; none if there has been none since its schedule was applied.
    #[ts(type = "string | null")]
    pub last_success: Option<Timestamp>,
}

/// The health of one object.
#[derive(Clone, Debug, PartialEq, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectStatus {
    /// The object, as `Kind namespace/name`.
    pub object: String,
    /// How it is doing.
    pub health: Health,
    /// Why it is not healthy; further lines may hold a container's last log lines.
    pub reason: Option<String>,
    /// For a workload that keeps pods running, how many.
    pub replicas: Option<Replicas>,
    /// For a workload, the images of its containers.
    pub images: Vec<String>,
    /// For a workload, its pods.
    pub pods: Vec<Pod>,
}

/// How many pods are ready, of how many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ts_rs::TS)]
#[non_exhaustive]
pub struct Replicas {
    /// Those that are ready.
    pub ready: u64,
    /// Those that are wanted.
    pub wanted: u64,
}

/// A pod of one of the project's workloads.
#[derive(Clone, Debug, PartialEq, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pod {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// The name of its workload.
    pub workload: String,
    /// One word as kubectl shows it, such as `Running`, `Terminating` or `CrashLoopBackOff`.
    pub state: String,
    /// Whether it passes its readiness checks.
    pub ready: bool,
    /// How often its containers were restarted.
    pub restarts: u64,
    /// The containers that run now, the default one first.
    pub containers: Vec<String>,
}
