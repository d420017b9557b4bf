//! Clusters: the entity, and the components that make one.

mod account;
mod connection;
mod entity;
mod existing;
mod kubeadm;
mod patch;
mod reduced;

pub use entity::{ApiAccess, Cluster, DnsServer, ExternalServiceType, Quirks, TunDevicePolicy};
pub(crate) use existing::ExistingCluster;
pub(crate) use kubeadm::KubeadmCluster;
use lodestate_model::network::{Endpoint, L4Endpoint};
pub(crate) use patch::ClusterPatch;
pub(crate) use reduced::ReducedAccess;
use schemars::JsonSchema;
use serde::Serialize;

/// The outputs of every component that gives a cluster.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterOutputs {
    /// The cluster.
    k8s_cluster: Cluster,
    /// Where its nodes are reached from outside.
    endpoints: Vec<Endpoint>,
    /// Where its API server is reached.
    api_endpoints: Vec<L4Endpoint>,
}

impl From<Cluster> for ClusterOutputs {
    fn from(cluster: Cluster) -> Self {
        Self {
            endpoints: cluster.endpoints.clone(),
            api_endpoints: cluster.api_endpoints.clone(),
            k8s_cluster: cluster,
        }
    }
}
