//! The component `k8s.existing-cluster.v1`.

use std::net::IpAddr;

use lodestate_model::{
    Context, Error, Meta, NoInputs, Result, SecretText, Unit,
    network::{self, Endpoint},
    question::{Connect, List, Listed},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Cluster, ClusterOutputs, Quirks, connection};
use crate::native::items;

pub(crate) struct ExistingCluster;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Args {
    /// The kubeconfig, as text or as an object. Default: the one that kubectl would use.
    kubeconfig: Option<Kubeconfig>,
    /// The kubeconfig's context. Default: its current one.
    context: Option<String>,
    /// The nodes' addresses. Default: each node's ExternalIP, and its InternalIP by
    /// `internalIpsPolicy`.
    external_ips: Option<Vec<IpAddr>>,
    /// When a node's InternalIP counts as an address of the cluster. Default: `public`.
    internal_ips_policy: Option<InternalIpsPolicy>,
    /// How the cluster differs from others.
    quirks: Option<Quirks>,
    /// Your own notes about the cluster, for components to read.
    metadata: Map<String, Value>,
    /// What identifies the cluster. Default: the uid of the namespace `kube-system`.
    id: Option<String>,
    /// Its name in messages. Default: its name in the kubeconfig.
    name: Option<String>,
    /// Where its nodes are reached from outside. Default: its external IPs.
    endpoints: Option<Vec<Endpoint>>,
    /// What network policies become. Default: `auto`.
    network_policy: Option<PolicyFlavour>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Kubeconfig {
    Text(SecretText),
    Object(Map<String, Value>),
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum InternalIpsPolicy {
    /// Always, as suits a home or office network.
    Always,
    /// When it is not a private address.
    #[default]
    Public,
    /// Never.
    Never,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PolicyFlavour {
    /// CiliumNetworkPolicies if the cluster serves them, else native ones.
    #[default]
    Auto,
    /// Native NetworkPolicies.
    Native,
    /// CiliumNetworkPolicies.
    Cilium,
}

impl Unit for ExistingCluster {
    const META: Meta = Meta::new(
        "k8s.existing-cluster.v1",
        "Existing cluster",
        "Connects to a cluster that is already running, and finds out its addresses and whether it runs Cilium.",
    )
    .shown("Clusters", "server")
    .connects();
    type Args = Args;
    type Inputs = NoInputs;
    type Outputs = ClusterOutputs;

    fn run(cx: &mut Context<'_>, args: Args, _: NoInputs) -> Result<ClusterOutputs> {
        let kubeconfig = args.kubeconfig.map(|kubeconfig| kubeconfig.conceal(cx));
        let instance = cx.instance().to_owned();
        let mut connected = cx.ask(&Connect {
            instance,
            kubeconfig,
            context: args.context,
            id: args.id,
        })?;
        connected.name = args.name.unwrap_or(connected.name);
        let has_nodes = connected.has_nodes;
        let mut cluster = connection::cluster(cx, connected, false)?;
        cluster.quirks = args.quirks.unwrap_or_default();
        cluster.metadata = args.metadata;

        // Asked before the answer about nodes is needed, so that both are fetched at once.
        let translator = match args.network_policy.unwrap_or_default() {
            PolicyFlavour::Native => Ok(None),
            PolicyFlavour::Cilium => Ok(Some(connection::cilium())),
            PolicyFlavour::Auto => connection::cilium_if_served(cx, &cluster),
        };
        let policy = args.internal_ips_policy.unwrap_or_default();
        match args.external_ips {
            Some(addresses) => cluster.external_ips = addresses,
            None if !has_nodes => cluster.external_ips = vec![cx.later_address().into()],
            None => find_addresses(cx, &mut cluster, policy, args.endpoints.is_some())?,
        }
        let found = || {
            cluster
                .external_ips
                .iter()
                .copied()
                .map(Endpoint::new)
                .collect()
        };
        cluster.endpoints = network::distinct(
            args.endpoints
                .unwrap_or_else(found)
                .into_iter()
                .map(Endpoint::without_port),
        );
        cluster.network_policy_impl_ref = translator?;
        Ok(cluster.into())
    }
}

impl Kubeconfig {
    fn conceal(self, cx: &Context<'_>) -> SecretText {
        let text = match self {
            Self::Text(text) => text,
            Self::Object(object) => {
                let object = Value::Object(object);
                for user in items(&object["users"]) {
                    let credentials =
                        ["token", "password", "client-key-data"].map(|field| &user["user"][field]);
                    credentials
                        .into_iter()
                        .filter_map(Value::as_str)
                        .for_each(|secret| cx.conceal(secret));
                }
                SecretText::new(object.to_string())
            }
        };
        cx.conceal(text.expose());
        text
    }
}

fn find_addresses(
    cx: &mut Context<'_>,
    cluster: &mut Cluster,
    policy: InternalIpsPolicy,
    optional: bool,
) -> Result<()> {
    let nodes = match cx.ask(&List::new(&cluster.target(), "v1", "Node", None))? {
        Listed::Items(nodes) => nodes,
        Listed::Offline => {
            cluster.external_ips.push(cx.later_address().into());
            return Ok(());
        }
        _ if optional => return Ok(()),
        _ => {
            return Err(Error::new(format!(
                "you may not list the nodes of cluster `{}`: set `externalIps` instead (`[]` will do)",
                cluster.name
            )));
        }
    };
    for entry in nodes
        .iter()
        .flat_map(|node| items(&node["status"]["addresses"]))
    {
        let Ok(address) = IpAddr::deserialize(&entry["address"]) else {
            continue;
        };
        let taken = match (entry["type"].as_str(), policy) {
            (Some("ExternalIP"), _) | (Some("InternalIP"), InternalIpsPolicy::Always) => true,
            (Some("InternalIP"), InternalIpsPolicy::Public) => !network::is_private(address),
            _ => false,
        };
        if taken && !cluster.external_ips.contains(&address) {
            cluster.external_ips.push(address);
        }
    }
    if cluster.external_ips.is_empty() && !nodes.is_empty() {
        let policy = if matches!(policy, InternalIpsPolicy::Never) {
            "never"
        } else {
            "public"
        };
        cluster.address_hint = Some(format!(
            "`internalIpsPolicy: {policy}` left out its nodes' internal IPs; set it to `always`, or set `externalIps`"
        ));
    }
    Ok(())
}
