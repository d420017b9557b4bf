//! The component `k8s.cluster-patch.v1`.

use lodestate_model::{
    Context, Meta, Result, Unit,
    network::{Endpoint, L4Endpoint, PatchMode},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Cluster, ClusterOutputs};

pub(crate) struct ClusterPatch;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Args {
    /// Hosts at which the cluster's nodes are reached.
    endpoints: Vec<Endpoint>,
    /// Hosts and ports at which its API server is reached. Lodestate itself keeps to the
    /// kubeconfig.
    api_endpoints: Vec<L4Endpoint>,
    /// How `endpoints` combine with the cluster's.
    endpoints_patch_mode: PatchMode,
    /// How `apiEndpoints` combine with the cluster's.
    api_endpoints_patch_mode: PatchMode,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inputs {
    /// The cluster to start from.
    k8s_cluster: Cluster,
    /// More node endpoints, which follow those of the arg.
    #[serde(default)]
    endpoints: Vec<Endpoint>,
    /// More API endpoints, which follow those of the arg.
    #[serde(default)]
    api_endpoints: Vec<L4Endpoint>,
}

impl Unit for ClusterPatch {
    const META: Meta = Meta::new(
        "k8s.cluster-patch.v1",
        "Cluster patch",
        "The same cluster with other endpoints, for one that is behind NAT or a load balancer.",
    )
    .shown("Clusters", "server-cog");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = ClusterOutputs;

    fn run(_: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<ClusterOutputs> {
        let mut cluster = inputs.k8s_cluster;
        let hosts = args
            .endpoints
            .into_iter()
            .chain(inputs.endpoints)
            .map(Endpoint::without_port)
            .collect();
        cluster.endpoints = args.endpoints_patch_mode.apply(cluster.endpoints, hosts);
        let api = [args.api_endpoints, inputs.api_endpoints].concat();
        cluster.api_endpoints = args
            .api_endpoints_patch_mode
            .apply(cluster.api_endpoints, api);
        Ok(cluster.into())
    }
}
