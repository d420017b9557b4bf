//! Certificates from cert-manager, and the component `k8s.cluster-issuer.v1`.

use lodestate_model::{Context, Error, ImplRef, Meta, Registry, Result, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Certificate, CertificateIssuer, CertificateRequest, TlsIssuer, issuer::IssuerOutputs};
use crate::{Cluster, DnsName, Kind, Namespace, Secret, Slot, Usage, merge, native::lean};

const NAME: &str = "cert-manager";
pub(super) const CLUSTER_ISSUER: Kind = Kind::new("cert-manager.io/v1", "ClusterIssuer");

pub(super) fn register(registry: &mut Registry) {
    registry
        .add::<ExistingIssuer>()
        .implement::<dyn CertificateIssuer>(NAME, Box::new(ExistingIssuer));
}

/// The implementation reference's data.
#[derive(Serialize, Deserialize)]
struct ClusterIssuer {
    cluster: Cluster,
    name: String,
}

/// Declares the ClusterIssuer in `slot`, and gives its entity.
pub(super) fn declare(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    spec: Value,
    zones: Vec<DnsName>,
) -> Result<TlsIssuer> {
    let cluster = slot.cluster();
    let served = cx.api_versions(&cluster.target(), "cert-manager.io", CLUSTER_ISSUER.name)?;
    if served.is_some_and(|versions| versions.is_empty()) {
        return Err(Error::new(format!(
            "cluster `{}` lacks the CRD clusterissuers.cert-manager.io: add a `k8s.cert-manager.v1` instance, \
             and name it in `dependsOn`",
            cluster.name
        )));
    }
    let name = slot.declare(cx, json!({"spec": spec}))?.metadata.name;
    let data = json!(ClusterIssuer {
        cluster: cluster.clone(),
        name
    });
    Ok(TlsIssuer::new(
        cx,
        zones,
        ImplRef {
            name: NAME.to_owned(),
            data,
        },
    ))
}

/// The entity of the Secret that cert-manager writes beside the Certificate in `slot`.
pub(super) fn secret_of(slot: &Slot<'_>, name: &str) -> Result<Secret> {
    let secret = Slot::new(
        slot.cluster(),
        Kind::SECRET,
        Some(slot.resource().namespace()),
        name,
    );
    Secret::new(secret.resource().clone())
}

struct ExistingIssuer;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The ClusterIssuer's name. Default: the instance's.
    name: Option<String>,
    /// The zones whose names it certifies. Default: any name.
    #[serde(default)]
    zones: Vec<DnsName>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Inputs {
    /// The cluster that has it.
    k8s_cluster: Cluster,
}

impl Unit for ExistingIssuer {
    const META: Meta = Meta::new(
        "k8s.cluster-issuer.v1",
        "Existing issuer",
        "Gets certificates from a cert-manager ClusterIssuer that is already there.",
    )
    .shown("TLS", "badge-check");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = IssuerOutputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<IssuerOutputs> {
        let name = args.name.unwrap_or_else(|| cx.name());
        let slot = Slot::new(&inputs.k8s_cluster, CLUSTER_ISSUER, None, &name).using(Usage::Get);
        Ok(IssuerOutputs {
            tls_issuer: declare(cx, &slot, Value::Null, args.zones)?,
        })
    }
}

impl CertificateIssuer for ExistingIssuer {
    fn issue(
        &self,
        cx: &mut Context<'_>,
        data: &Value,
        request: &CertificateRequest<'_>,
    ) -> Result<Certificate> {
        let ClusterIssuer { cluster, name } = ClusterIssuer::deserialize(data)?;
        // In its own cluster, the request may have other rights than the issuer's instance had.
        let cluster = if cluster.id == request.cluster.id {
            request.cluster
        } else {
            &cluster
        };
        if cluster.id != request.cluster.id {
            Namespace::resolve(cx, cluster, Some(request.namespace), None)?;
        }
        let mut spec = lean(json!({
            "secretName": request.name,
            "commonName": request.common_name,
            "dnsNames": request.dns_names,
            "issuerRef": {"group": "cert-manager.io", "kind": CLUSTER_ISSUER.name, "name": name},
        }));
        merge(&mut spec, request.spec.clone());
        let slot = Slot::new(
            cluster,
            Kind::CERTIFICATE,
            Some(request.namespace),
            request.name,
        );
        let secret = secret_of(&slot, spec["secretName"].as_str().unwrap_or(request.name))?;
        let resource = slot
            .with_metadata(&request.metadata)
            .declare(cx, json!({"spec": spec}))?;
        Ok(Certificate::new(
            cluster,
            resource,
            secret,
            request.dns_names.clone(),
        ))
    }
}
