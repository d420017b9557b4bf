//! The access point entity, and the component `common.access-point.v1`.

use lodestate_model::{
    Context, Meta, Result, Unit, entity,
    network::{Endpoint, L3, Visibility},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Gateway, offered::Offered};
use crate::{Certificate, DnsProvider, TlsIssuer, dns::publishable};

/// A gateway, with what gives its routes certificates and DNS records.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity(AccessPoint::TYPE, "#ff6f00").includes("endpoints", &[L3]))]
#[non_exhaustive]
pub struct AccessPoint {
    /// The gateway.
    pub gateway: Gateway,
    /// Who issues certificates for its hosts.
    pub tls_issuers: Vec<TlsIssuer>,
    /// Certificates that its hosts use in place of their own.
    pub certificates: Vec<Certificate>,
    /// Who keeps the records of its hosts.
    pub dns_providers: Vec<DnsProvider>,
    /// Whether HTTP routes pass through the DNS provider's proxy.
    pub proxied: bool,
    /// The addresses that its hosts lead to.
    pub endpoints: Vec<Endpoint>,
    /// Which addresses are published, of those that each Ingress gets by itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub endpoint_filter: Vec<Visibility>,
    /// Set if it is an output of another project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) offered: Option<Offered>,
}

impl AccessPoint {
    pub(crate) const TYPE: &str = "common.access-point.v1";
}

/// Those of `endpoints` that pass `filter`, and can be reached from outside the cluster.
pub(super) fn outside(endpoints: &[Endpoint], filter: &[Visibility]) -> Vec<Endpoint> {
    let mut endpoints = publishable(endpoints, filter);
    endpoints.retain(|endpoint| endpoint.visibility != Visibility::Internal);
    endpoints
}

pub(super) struct AccessPointUnit;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Args {
    /// Whether HTTP routes pass through the DNS provider's proxy, where it has one.
    proxied: bool,
    /// The addresses to publish in place of the gateway's, as behind NAT.
    endpoints: Vec<Endpoint>,
    /// Which of those addresses are published. Default: the most visible. Internal ones never are.
    endpoint_filter: Vec<Visibility>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// The gateway that its routes attach to.
    gateway: Gateway,
    /// A host gets its certificate from the one with the longest zone around it.
    #[serde(default)]
    tls_issuers: Vec<TlsIssuer>,
    /// A host that one of these covers uses it. The hosts under a wildcard also share one listener.
    #[serde(default)]
    certificates: Vec<Certificate>,
    /// A host gets its records from those with the longest zone around it.
    #[serde(default)]
    dns_providers: Vec<DnsProvider>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outputs {
    /// The access point, for workloads, charts and routes.
    access_point: AccessPoint,
}

impl Unit for AccessPointUnit {
    const META: Meta = Meta::new(
        "common.access-point.v1",
        "Access point",
        "Bundles a gateway, certificate issuers and DNS providers. A route through it gets its listener, \
         certificate and DNS records.",
    )
    .shown("Access", "globe");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(_: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let Inputs {
            gateway,
            tls_issuers,
            certificates,
            dns_providers,
        } = inputs;
        let known = if args.endpoints.is_empty() {
            &gateway.endpoints
        } else {
            &args.endpoints
        };
        let endpoints = outside(known, &args.endpoint_filter);
        let endpoint_filter = if gateway.is_ingress() {
            args.endpoint_filter
        } else {
            Vec::new()
        };
        let proxied = args.proxied;
        let access_point = AccessPoint {
            gateway,
            tls_issuers,
            certificates,
            dns_providers,
            proxied,
            endpoints,
            endpoint_filter,
            offered: None,
        };
        Ok(Outputs { access_point })
    }
}
