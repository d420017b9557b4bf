//! The component `k8s.cluster-dns.v1`.

use lodestate_model::{
    Context, Error, Meta, Result, Unit,
    network::{Endpoint, L4Endpoint, PatchMode, Visibility},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DnsName, DnsProvider, Records, publishable};
use crate::Cluster;

pub(super) struct ClusterDns;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Args {
    /// The name for the cluster's nodes.
    fqdn: Option<DnsName>,
    /// Which of their endpoints are published. Default: the most visible.
    endpoint_filter: Vec<Visibility>,
    /// Whether the nodes' endpoints stay after the name.
    patch_mode: PatchMode,
    /// The name for its API server.
    api_fqdn: Option<DnsName>,
    /// Which of its endpoints are published. Default: the most visible.
    api_endpoint_filter: Vec<Visibility>,
    /// Whether the API server's endpoints stay after the name.
    api_patch_mode: PatchMode,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// The cluster.
    k8s_cluster: Cluster,
    /// Who keeps the records.
    dns_providers: Vec<DnsProvider>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outputs {
    /// The cluster, with the names among its endpoints.
    k8s_cluster: Cluster,
    /// Where its nodes are reached.
    endpoints: Vec<Endpoint>,
    /// Where its API server is reached.
    api_endpoints: Vec<L4Endpoint>,
}

impl Unit for ClusterDns {
    const META: Meta = Meta::new(
        "k8s.cluster-dns.v1",
        "Cluster DNS",
        "Publishes the addresses of a cluster's nodes and API server, and adds the names to its endpoints.",
    )
    .shown("DNS", "signpost");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let Inputs {
            k8s_cluster: mut cluster,
            dns_providers,
        } = inputs;
        if args.fqdn.is_none() && args.api_fqdn.is_none() {
            return Err(Error::new("give `fqdn`, `apiFqdn` or both"));
        }
        if let Some(fqdn) = &args.fqdn {
            let addresses = publishable(cluster.node_endpoints()?, &args.endpoint_filter);
            let named =
                publish(cx, fqdn, &addresses, &dns_providers).map_err(|error| error.at("fqdn"))?;
            cluster.endpoints = args.patch_mode.apply(cluster.endpoints, named);
        }
        if let Some(fqdn) = &args.api_fqdn {
            let addresses = publishable(&cluster.api_endpoints, &args.api_endpoint_filter);
            let named = publish(cx, fqdn, &addresses, &dns_providers)
                .map_err(|error| error.at("apiFqdn"))?;
            let named = named
                .into_iter()
                .map(L4Endpoint::try_from)
                .collect::<Result<_>>()?;
            cluster.api_endpoints = args.api_patch_mode.apply(cluster.api_endpoints, named);
        }
        let endpoints = cluster.endpoints.clone();
        let api_endpoints = cluster.api_endpoints.clone();
        Ok(Outputs {
            k8s_cluster: cluster,
            endpoints,
            api_endpoints,
        })
    }
}

fn publish(
    cx: &mut Context<'_>,
    fqdn: &DnsName,
    endpoints: &[Endpoint],
    providers: &[DnsProvider],
) -> Result<Vec<Endpoint>> {
    if fqdn.is_wildcard() {
        return Err(Error::new(
            "a wildcard cannot be an endpoint: publish it with `dns.record-set.v1`",
        ));
    }
    if endpoints.is_empty() {
        return Err(Error::new(format!(
            "no endpoint of the cluster passes the filter for {fqdn}"
        )));
    }
    let records = Records::new(fqdn, endpoints);
    records.declare(cx, providers)?;
    Ok(records.named())
}
