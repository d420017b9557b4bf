//! From a connection to the cluster entity, for every component that makes one.

use std::net::IpAddr;

use lodestate_model::{
    Context, Error, ImplRef, Result,
    network::{Endpoint, Host, L4Endpoint, Protocol},
    question::Connected,
};
use serde_json::json;
use url::Url;

use super::Cluster;
use crate::policy;

/// The cluster that is `connected`, with no node address yet. The instance provides it.
pub(super) fn cluster(
    cx: &mut Context<'_>,
    connected: Connected,
    pending: bool,
) -> Result<Cluster> {
    // With no cluster it is the placeholder for text, which must not pass for a secret.
    if connected.server.is_some() && !pending {
        cx.conceal(connected.kubeconfig.expose());
    }
    let mut cluster = Cluster::new(&connected.id, &connected.name, connected.kubeconfig);
    cluster.pending = pending;
    cx.provide(&cluster.target());
    cluster.version = connected.version;
    cluster.offline = connected.server.is_none();
    cluster.nodeless = !cluster.offline && !connected.has_nodes;
    cluster.api_endpoints = vec![api_endpoint(cx, connected.server.as_deref())?];
    Ok(cluster)
}

fn api_endpoint(cx: &mut Context<'_>, server: Option<&str>) -> Result<L4Endpoint> {
    let Some(server) = server else {
        return Ok(Endpoint::new(IpAddr::from(cx.later_address()))
            .with_port(cx.later_port(), Protocol::Tcp));
    };
    let parse = || {
        let url = Url::parse(server).ok()?;
        let host: Host = url.host_str()?.trim_matches(['[', ']']).parse().ok()?;
        Some(Endpoint::new(host).with_port(url.port_or_known_default()?, Protocol::Tcp))
    };
    parse().ok_or_else(|| {
        Error::new(format!("the kubeconfig's server `{server}` is not a URL")).at("kubeconfig")
    })
}

/// The translator into CiliumNetworkPolicies.
pub(super) fn cilium() -> ImplRef {
    ImplRef {
        name: policy::CILIUM.to_owned(),
        data: json!({}),
    }
}

/// The same, if the `cluster` serves those.
pub(super) fn cilium_if_served(cx: &mut Context<'_>, cluster: &Cluster) -> Result<Option<ImplRef>> {
    let served = cx.api_versions(&cluster.target(), "cilium.io", "CiliumNetworkPolicy")?;
    Ok(served.filter(|it| it.contains("v2")).map(|_| cilium()))
}
