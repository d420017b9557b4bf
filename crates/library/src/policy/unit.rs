//! The component `k8s.network-policy.v1`.

use lodestate_model::{Context, Meta, Result, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NetworkPolicy, PolicyArgs};
use crate::{Cluster, Namespace, NamespacedResource};

pub(crate) struct PolicyUnit;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The policy's name. Default: the instance's.
    name: Option<String>,
    /// Its namespace, created if missing. Default: the project's, else one named as the instance.
    namespace: Option<String>,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    policy: PolicyArgs,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inputs {
    /// The cluster, which decides what kind of policy is written.
    k8s_cluster: Cluster,
    /// The namespace, in place of the arg.
    namespace: Option<Namespace>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outputs {
    /// The NetworkPolicy or CiliumNetworkPolicy.
    network_policy: NamespacedResource,
}

impl Unit for PolicyUnit {
    const META: Meta = Meta::new(
        "k8s.network-policy.v1",
        "Network policy",
        "Says which connections some pods may accept and make. It becomes a native NetworkPolicy, or a \
         CiliumNetworkPolicy on a cluster with Cilium, and never allows more than was written.",
    )
    .shown("Network", "shield");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let cluster = &inputs.k8s_cluster;
        let namespace = Namespace::resolve(
            cx,
            cluster,
            args.namespace.as_deref(),
            inputs.namespace.as_ref(),
        )?;
        let name = args.name.unwrap_or_else(|| cx.name());
        let policy = NetworkPolicy::declare(cx, cluster, namespace.name(), &name, &args.policy)?;
        Ok(Outputs {
            network_policy: NamespacedResource::new(policy)?,
        })
    }
}
