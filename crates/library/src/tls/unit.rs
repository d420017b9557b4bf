//! The component `tls.certificate.v1`.

use lodestate_model::{Context, Error, Meta, Result, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Certificate, CertificateRequest, TlsIssuer, cluster_issuer::secret_of};
use crate::{
    DnsName, Kind, Placement, Secret, Slot, Usage, merge, native::lean, object::ObjectInputs,
};

pub(super) struct CertificateUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Args {
    /// The subject's name. It is also one of the names that the certificate is valid for.
    common_name: Option<DnsName>,
    /// The names that it is valid for.
    #[serde(default)]
    dns_names: Vec<DnsName>,
    /// Native fields of cert-manager's Certificate, such as `duration`.
    #[serde(default)]
    spec: Map<String, Value>,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    placement: Placement,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    #[serde(flatten)]
    object: ObjectInputs<Certificate>,
    /// Who may issue it: the one with the longest zone around its names.
    #[serde(default)]
    tls_issuers: Vec<TlsIssuer>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Outputs {
    /// The certificate, for access points and routes.
    certificate: Certificate,
    /// Its Secret in this cluster, with `tls.crt` and `tls.key`, for pods to mount.
    secret: Secret,
}

impl Unit for CertificateUnit {
    const META: Meta = Meta::new(
        "tls.certificate.v1",
        "Certificate",
        "Gets a certificate from one of the wired issuers, or patches or reads one of cert-manager's.",
    )
    .shown("TLS", "file-badge");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let slot = inputs.object.slot(cx, Kind::CERTIFICATE, &args.placement)?;
        let cluster = slot.cluster();
        let resource = slot.resource();
        let others = args
            .dns_names
            .iter()
            .filter(|name| Some(*name) != args.common_name.as_ref());
        let names: Vec<_> = args.common_name.iter().chain(others).cloned().collect();
        if slot.usage() != Usage::Create {
            let certificate = match &inputs.object.existing {
                Some(existing) if slot.usage() == Usage::Get => existing.clone(),
                _ => observe(cx, &slot, &args, names)?,
            };
            return Ok(Outputs {
                secret: certificate.secret.clone(),
                certificate,
            });
        }
        let request = CertificateRequest {
            common_name: args.common_name,
            metadata: args.placement.metadata.unwrap_or_default(),
            spec: args.spec.into(),
            ..CertificateRequest::new(cluster, resource.namespace(), resource.name(), names)
        };
        let mut certificate = request.issue(cx, &inputs.tls_issuers)?;
        if certificate.k8s_cluster.id != cluster.id {
            certificate.secret = certificate.copy(cx, &slot.sibling(Kind::SECRET, ""))?;
            certificate.k8s_cluster = cluster.clone();
        }
        Ok(Outputs {
            secret: certificate.secret.clone(),
            certificate,
        })
    }
}

/// Patches or reads one of cert-manager's Certificates. While it is not there, `names`
/// stand for its own.
fn observe(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    args: &Args,
    names: Vec<DnsName>,
) -> Result<Certificate> {
    if slot.resource().kind != Kind::CERTIFICATE.name {
        return Err(Error::new("only cert-manager's certificates can be patched").at("mode"));
    }
    slot.refuse_unused(!args.spec.is_empty())?;
    let mut spec = lean(json!({"commonName": args.common_name, "dnsNames": names}));
    merge(&mut spec, args.spec.clone().into());
    let fields = json!({"spec": spec});
    let outcome = slot.outcome(cx, &fields).unwrap_or_default();
    let secret = secret_of(
        slot,
        outcome["spec"]["secretName"]
            .as_str()
            .unwrap_or(slot.resource().name()),
    )?;
    let names = Vec::deserialize(&outcome["spec"]["dnsNames"]).unwrap_or(names);
    Ok(Certificate::new(
        slot.cluster(),
        slot.declare(cx, fields)?,
        secret,
        names,
    ))
}
