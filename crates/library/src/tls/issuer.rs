//! The issuer entity, and how one is chosen for a certificate.

use lodestate_model::{Context, Error, ImplRef, Result, entity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Certificate;
use crate::{Cluster, DnsName, Metadata, dns::by_longest_zone};

/// Someone who issues certificates.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity("common.tls-issuer.v1", "#8bc34a"))]
#[non_exhaustive]
pub struct TlsIssuer {
    /// Its name in messages.
    pub name: String,
    /// The zones whose names it certifies; none for any name.
    pub zones: Vec<DnsName>,
    /// Whether it certifies wildcards.
    pub wildcards: bool,
    /// Who does the issuing.
    pub impl_ref: ImplRef,
}

impl TlsIssuer {
    /// The issuer of the current instance. `impl_ref` names a [`CertificateIssuer`].
    pub fn new(cx: &Context<'_>, zones: Vec<DnsName>, impl_ref: ImplRef) -> Self {
        Self {
            name: cx.instance().to_owned(),
            zones,
            wildcards: true,
            impl_ref,
        }
    }

    fn certifies(&self, name: &DnsName) -> bool {
        (self.wildcards || !name.is_wildcard())
            && (self.zones.is_empty() || self.zones.iter().any(|zone| name.is_in(zone)))
    }

    fn describe(&self) -> String {
        let zones: Vec<_> = self.zones.iter().map(DnsName::as_str).collect();
        let zones = if zones.is_empty() {
            "any zone".to_owned()
        } else {
            zones.join(", ")
        };
        format!(
            "`{}` has {zones}{}",
            self.name,
            if self.wildcards {
                ""
            } else {
                " but no wildcards"
            }
        )
    }
}

/// The capability of issuing certificates.
pub trait CertificateIssuer: Send + Sync {
    /// Declares a certificate from the issuer that `data` describes. It may end up in
    /// another cluster than the request's, if that is where the issuer is.
    fn issue(
        &self,
        cx: &mut Context<'_>,
        data: &Value,
        request: &CertificateRequest<'_>,
    ) -> Result<Certificate>;
}

/// A certificate that is wanted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CertificateRequest<'a> {
    /// The cluster that needs it.
    pub cluster: &'a Cluster,
    /// The namespace of its Secret.
    pub namespace: &'a str,
    /// The name of its Secret.
    pub name: &'a str,
    /// The names that it is valid for.
    pub dns_names: Vec<DnsName>,
    /// Its subject's common name, which is one of those.
    pub common_name: Option<DnsName>,
    /// Labels and annotations for the object that stands for it.
    pub metadata: Metadata,
    /// Native fields of a cert-manager Certificate's spec.
    pub spec: Value,
}

impl<'a> CertificateRequest<'a> {
    /// A request for a certificate in the Secret with this namespace and name.
    pub fn new(
        cluster: &'a Cluster,
        namespace: &'a str,
        name: &'a str,
        dns_names: Vec<DnsName>,
    ) -> Self {
        Self {
            cluster,
            namespace,
            name,
            dns_names,
            common_name: None,
            metadata: Metadata::default(),
            spec: json!({}),
        }
    }

    /// Has it issued by the one of `issuers` that certifies all its names and has the
    /// longest zone around the first.
    pub fn issue(&self, cx: &mut Context<'_>, issuers: &[TlsIssuer]) -> Result<Certificate> {
        let first = self
            .dns_names
            .first()
            .ok_or_else(|| Error::new("give `commonName` or `dnsNames`"))?;
        let able = issuers
            .iter()
            .filter(|issuer| self.dns_names.iter().all(|name| issuer.certifies(name)));
        let Some(&(issuer, _)) = by_longest_zone(able, |issuer| &issuer.zones, first).first()
        else {
            let names: Vec<_> = self.dns_names.iter().map(DnsName::as_str).collect();
            let wired: Vec<_> = issuers.iter().map(TlsIssuer::describe).collect();
            let wired = if wired.is_empty() {
                "none is wired".to_owned()
            } else {
                wired.join("; ")
            };
            return Err(Error::new(format!(
                "no issuer certifies {} ({wired}): add one to `tlsIssuers`",
                names.join(" and ")
            )));
        };
        cx.implementation::<dyn CertificateIssuer>(&issuer.impl_ref.name)?
            .issue(cx, &issuer.impl_ref.data, self)
    }
}

/// The outputs of an issuer's component.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct IssuerOutputs {
    /// The issuer, for access points and certificates.
    pub(super) tls_issuer: TlsIssuer,
}
