//! The certificate entity, and its use in another cluster.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{Context, Expiry, Result, entity, names};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Cluster, Content, DnsName, Kind, Resource, Secret, Slot,
    object::{NAMESPACED, RESOURCE},
};

/// A certificate and its key, kept in a Secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity("tls.certificate.v1", "#689f38").extends(&["k8s.certificate.v1", NAMESPACED, RESOURCE]))]
#[non_exhaustive]
pub struct Certificate {
    /// The object that stands for it: cert-manager's Certificate, or else the Secret.
    #[serde(flatten)]
    pub resource: Resource,
    /// The names that it is valid for.
    pub dns_names: Vec<DnsName>,
    /// The Secret with `tls.crt` and `tls.key`.
    pub secret: Secret,
    /// The cluster that holds it.
    pub k8s_cluster: Cluster,
}

impl Certificate {
    /// The certificate that `resource` stands for, and that ends up in `secret`.
    pub fn new(
        cluster: &Cluster,
        resource: Resource,
        secret: Secret,
        dns_names: Vec<DnsName>,
    ) -> Self {
        Self {
            resource,
            dns_names,
            secret,
            k8s_cluster: cluster.clone(),
        }
    }

    /// Its Secret if that is in `cluster`; else a copy in `namespace` there, which each
    /// apply refreshes.
    pub fn secret_in(
        &self,
        cx: &mut Context<'_>,
        cluster: &Cluster,
        namespace: &str,
    ) -> Result<Secret> {
        if self.k8s_cluster.id == cluster.id {
            return Ok(self.secret.clone());
        }
        let origin = json!([cx.project(), self.secret.namespace()]);
        let name = Kind::SECRET.fit(&format!(
            "{}-{}",
            self.secret.name(),
            &names::digest(&origin)[..6]
        ));
        self.copy(
            cx,
            &Slot::new(cluster, Kind::SECRET, Some(namespace), &name),
        )
    }

    pub(crate) fn copy(&self, cx: &mut Context<'_>, slot: &Slot<'_>) -> Result<Secret> {
        let live = self.secret.live(cx, &self.k8s_cluster);
        let text = |key| decoded(live.as_deref()?, key);
        let Some((certificate, key)) = text("tls.crt").zip(text("tls.key")) else {
            let later = cx.later_text();
            return declare_secret(cx, slot, later, later);
        };
        cx.conceal(&key);
        announce_expiry(
            cx,
            &format!("copy of the certificate for {}", listed(&self.dns_names)),
            &certificate,
        );
        declare_secret(cx, slot, &certificate, &key)
    }
}

impl AsRef<Resource> for Certificate {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}

fn decoded(secret: &Value, key: &str) -> Option<String> {
    let bytes = STANDARD.decode(secret["data"][key].as_str()?).ok()?;
    String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.is_empty())
}

pub(super) fn declare_secret(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    certificate: &str,
    key: &str,
) -> Result<Secret> {
    let content =
        Content::text([("tls.crt", certificate), ("tls.key", key)]).of_type("kubernetes.io/tls");
    Secret::declare(cx, slot, &content)
}

pub(super) fn listed(names: &[DnsName]) -> String {
    names
        .iter()
        .map(DnsName::as_str)
        .collect::<Vec<_>>()
        .join(", ")
}

/// Lets `status` warn before the first certificate in `pem` runs out.
pub(super) fn announce_expiry(cx: &mut Context<'_>, what: &str, pem: &str) {
    let read = || {
        let (_, block) = x509_parser::pem::parse_x509_pem(pem.as_bytes()).ok()?;
        jiff::Timestamp::from_second(block.parse_x509().ok()?.validity().not_after.timestamp()).ok()
    };
    let expiry = read().map(|at| Expiry::new(what, at));
    let expiries = &mut cx.surface().expiries;
    expiries.extend(expiry.filter(|expiry| !expiries.contains(expiry)));
}
