//! The DNS provider entity, and the capabilities that stand behind it.

use lodestate_model::{Context, ImplRef, Mode, Object, Result, Target, entity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::DnsName;
use crate::Slot;

/// A service that keeps DNS records.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity("dns.provider.v1", "#ff5722"))]
#[non_exhaustive]
pub struct DnsProvider {
    /// Its name in messages.
    pub name: String,
    /// The zones that it keeps; none while they are unknown, as under `lodestate render`.
    pub zones: Vec<DnsName>,
    /// Who writes its records and solves its DNS-01 challenges.
    pub impl_ref: ImplRef,
}

impl DnsProvider {
    /// The provider of the current instance. `impl_ref` names a [`RecordWriter`], and a
    /// [`Dns01Solver`] if it has one.
    pub fn new(cx: &Context<'_>, zones: Vec<DnsName>, impl_ref: ImplRef) -> Self {
        Self {
            name: cx.instance().to_owned(),
            zones,
            impl_ref,
        }
    }
}

/// All the records of one type under one name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordSet<'a> {
    /// The provider's zone that holds the name.
    pub zone: &'a str,
    /// Their name.
    pub name: &'a DnsName,
    /// `A`, `AAAA` or `CNAME`.
    pub kind: &'a str,
    /// Addresses or one host name, in canonical text and sorted as text.
    pub values: Vec<String>,
    /// How many seconds they may be cached; none for the provider's default.
    pub ttl: Option<u32>,
    /// Whether traffic should pass through the provider's proxy, if it has one.
    pub proxied: bool,
}

impl RecordSet<'_> {
    /// Declares it as an object of one of the engine's providers, which reads `spec`.
    pub fn declare(&self, cx: &mut Context<'_>, target: &Target, spec: Value) {
        let body = json!({
            "apiVersion": format!("{}/v1", Object::DNS_GROUP),
            "kind": self.kind,
            "metadata": {"name": self.name, "namespace": self.zone},
            "spec": spec,
        });
        cx.add(Object::new(target, Mode::Own, body));
    }
}

/// The capability of declaring DNS records.
pub trait RecordWriter: Send + Sync {
    /// Declares `records` at the provider that `data` describes.
    fn write(&self, cx: &mut Context<'_>, data: &Value, records: &RecordSet<'_>) -> Result<()>;

    /// The ports on which its proxy takes plain or `secure` HTTP; none if it has no such limit.
    fn proxied_ports(&self, _secure: bool) -> Option<&[u16]> {
        None
    }
}

/// The capability of letting cert-manager answer DNS-01 challenges.
pub trait Dns01Solver: Send + Sync {
    /// The `dns01` block of an ACME solver. It may declare its credentials as the Secret
    /// in `secret`.
    fn solver(&self, cx: &mut Context<'_>, data: &Value, secret: &Slot<'_>) -> Result<Value>;
}

/// What the built-in providers keep in their implementation reference.
#[derive(Serialize, Deserialize)]
pub(super) struct Connection<S> {
    /// The instance's first name. It tells two servers of one zone apart, and outlasts a
    /// new address.
    pub(super) id: String,
    pub(super) settings: S,
}

impl<S: Serialize> Connection<S> {
    pub(super) fn target(&self, provider: &str) -> Result<Target> {
        let credentials = lodestate_model::SecretText::new(serde_json::to_string(&self.settings)?);
        Ok(Target::new(
            provider,
            &format!("{provider}:{}", self.id),
            &self.id,
            credentials,
        ))
    }

    /// Makes the current instance the holder of these credentials.
    pub(super) fn provide(&self, cx: &mut Context<'_>, provider: &str) -> Result<ImplRef> {
        cx.provide(&self.target(provider)?);
        Ok(ImplRef {
            name: provider.to_owned(),
            data: serde_json::to_value(self)?,
        })
    }
}

/// The outputs of every provider's component.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProviderOutputs {
    /// The provider, for access points, record sets and DNS-01 issuers.
    pub(super) dns_provider: DnsProvider,
}
