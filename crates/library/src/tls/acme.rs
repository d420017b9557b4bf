//! The components `k8s.dns01-issuer.v1` and `k8s.http01-issuer.v1`.

use lodestate_model::{Context, Error, Meta, Result, Unit};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    TlsIssuer,
    cluster_issuer::{self, CLUSTER_ISSUER},
    issuer::IssuerOutputs,
};
use crate::{
    Cluster, Dns01Solver, DnsName, DnsProvider, Gateway, Kind, Metadata, Slot, merge, native::lean,
};

const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

/// Under this topic, an installed cert-manager shares the namespace in which it looks for Secrets.
pub(super) fn namespace_topic(cluster: &Cluster) -> String {
    format!("cert-manager/{}", cluster.id)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// The ClusterIssuer's name. Default: the instance's.
    name: Option<String>,
    /// The URL of the ACME directory. Default: Let's Encrypt's production one.
    server: Option<String>,
    /// The account's contact address.
    email: Option<String>,
    /// The zones whose names it certifies. Default: the DNS provider's, or for HTTP-01 any name.
    #[serde(default)]
    zones: Vec<DnsName>,
    /// Native fields of the ClusterIssuer's spec, such as `acme.externalAccountBinding`.
    spec: Option<serde_json::Map<String, Value>>,
    /// The ClusterIssuer's labels and annotations.
    #[serde(default)]
    metadata: Metadata,
}

impl Args {
    fn name(&self, cx: &Context<'_>) -> String {
        self.name
            .clone()
            .unwrap_or_else(|| CLUSTER_ISSUER.fit(&cx.name()))
    }

    fn declare(self, cx: &mut Context<'_>, cluster: &Cluster, solver: Value) -> Result<TlsIssuer> {
        let name = self.name(cx);
        let mut spec = json!({"acme": lean(json!({
            "server": self.server.as_deref().unwrap_or(LETS_ENCRYPT),
            "email": self.email,
            "privateKeySecretRef": {"name": Kind::SECRET.fit(&format!("{name}-account"))},
            "solvers": [solver],
        }))});
        merge(&mut spec, self.spec.unwrap_or_default().into());
        let slot = Slot::new(cluster, CLUSTER_ISSUER, None, &name).with_metadata(&self.metadata);
        cluster_issuer::declare(cx, &slot, spec, self.zones)
    }
}

pub(super) struct Dns01Issuer;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Dns01Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    acme: Args,
    /// Where cert-manager looks for the provider's credentials. Default: the namespace of
    /// this project's cert-manager, else `cert-manager`.
    namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Dns01Inputs {
    /// A cluster with cert-manager.
    k8s_cluster: Cluster,
    /// Where the challenges are published.
    dns_provider: DnsProvider,
}

impl Unit for Dns01Issuer {
    const META: Meta = Meta::new(
        "k8s.dns01-issuer.v1",
        "DNS-01 issuer",
        "An ACME ClusterIssuer that proves names through a DNS provider. It certifies wildcards too, and \
         needs no way in from the internet.",
    )
    .shown("TLS", "badge-check");
    type Args = Dns01Args;
    type Inputs = Dns01Inputs;
    type Outputs = IssuerOutputs;

    fn run(cx: &mut Context<'_>, args: Dns01Args, inputs: Dns01Inputs) -> Result<IssuerOutputs> {
        let (
            Dns01Args {
                mut acme,
                namespace,
            },
            Dns01Inputs {
                k8s_cluster,
                dns_provider,
            },
        ) = (args, inputs);
        let installed = cx.shared(&namespace_topic(&k8s_cluster));
        let installed = installed.first().and_then(|fact| fact.value.as_str());
        let namespace = namespace.as_deref().or(installed).unwrap_or("cert-manager");
        let name = Kind::SECRET.fit(&format!("{}-dns01", acme.name(cx)));
        let secret = Slot::new(&k8s_cluster, Kind::SECRET, Some(namespace), &name);
        let solver = cx
            .implementation::<dyn Dns01Solver>(&dns_provider.impl_ref.name)
            .and_then(|solver| solver.solver(cx, &dns_provider.impl_ref.data, &secret))
            .map_err(|error| error.at("inputs.dnsProvider"))?;
        if acme.zones.is_empty() {
            acme.zones = dns_provider.zones;
        }
        Ok(IssuerOutputs {
            tls_issuer: acme.declare(cx, &k8s_cluster, json!({"dns01": solver}))?,
        })
    }
}

pub(super) struct Http01Issuer;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Http01Inputs {
    /// The gateway that the internet reaches on port 80.
    gateway: Gateway,
    /// The gateway's cluster, whose cert-manager has `enableGatewayApi`.
    k8s_cluster: Option<Cluster>,
}

impl Unit for Http01Issuer {
    const META: Meta = Meta::new(
        "k8s.http01-issuer.v1",
        "HTTP-01 issuer",
        "An ACME ClusterIssuer that proves names through a gateway's HTTP listener. It certifies no wildcards.",
    )
    .shown("TLS", "badge-check");
    type Args = Args;
    type Inputs = Http01Inputs;
    type Outputs = IssuerOutputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Http01Inputs) -> Result<IssuerOutputs> {
        let gateway = &inputs.gateway;
        let cluster = inputs.k8s_cluster.as_ref().unwrap_or(&gateway.k8s_cluster);
        gateway
            .resource
            .require_cluster(cluster)
            .map_err(|error: Error| error.at("inputs.gateway"))?;
        let solver = json!({"http01": {"gatewayHTTPRoute": {"parentRefs": [gateway.parent(&gateway.http_listener)]}}});
        Ok(IssuerOutputs {
            tls_issuer: TlsIssuer {
                wildcards: false,
                ..args.declare(cx, cluster, solver)?
            },
        })
    }
}
