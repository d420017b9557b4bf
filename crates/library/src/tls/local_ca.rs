//! The component `tls.local-ca.v1`: an authority whose key is kept in the project's state.

use jiff::{SignedDuration, Timestamp};
use lodestate_model::{Context, Error, ImplRef, Meta, NoInputs, Registry, Result, Unit, names};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SerialNumber,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::{
    Certificate, CertificateIssuer, CertificateRequest, TlsIssuer,
    certificate::{announce_expiry, declare_secret, listed},
};
use crate::{DnsName, Kind, Resource, Slot};

const NAME: &str = "local-ca";
const AUTHORITY_DAYS: u16 = 3650;
const DEFAULT_DAYS: u16 = 365;
/// Certificates start this much earlier, for clients whose clocks are behind.
const SKEW: SignedDuration = SignedDuration::from_hours(1);
/// The longest common name that RFC 5280 allows.
const COMMON_NAME_LIMIT: usize = 64;

pub(super) fn register(registry: &mut Registry) {
    registry
        .add::<LocalCa>()
        .implement::<dyn CertificateIssuer>(NAME, Box::new(LocalCa));
}

struct LocalCa;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Args {
    /// The zones whose names it certifies. Default: any name.
    #[serde(default)]
    zones: Vec<DnsName>,
    /// How many days a certificate lasts. An apply in the last third of them renews it.
    /// Default: 365.
    #[schemars(range(min = 1, max = 825))]
    valid_days: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Outputs {
    /// The issuer, for access points and certificates.
    tls_issuer: TlsIssuer,
    /// The authority's certificate as PEM, for clients to trust.
    ca_certificate: String,
}

/// The implementation reference's data. The key is not in it, so that it travels through no output.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authority {
    name: String,
    valid_days: u16,
}

/// A certificate and its key, as kept in state.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Issued {
    certificate: String,
    key: String,
    renew_at: Timestamp,
    /// A digest of what it was issued for, and by whom.
    order: String,
}

impl Unit for LocalCa {
    const META: Meta = Meta::new(
        "tls.local-ca.v1",
        "Local CA",
        "Issues certificates from an authority of its own, which is kept in state. It needs no cert-manager. \
         An apply renews them, and `status` warns before they run out.",
    )
    .shown("TLS", "shield-check");
    type Args = Args;
    type Inputs = NoInputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, _: NoInputs) -> Result<Outputs> {
        let authority = Authority {
            name: cx.name(),
            valid_days: args.valid_days.unwrap_or(DEFAULT_DAYS),
        };
        let ca_certificate = authority.root(cx)?.certificate;
        announce_expiry(cx, "certificate authority", &ca_certificate);
        let impl_ref = ImplRef {
            name: NAME.to_owned(),
            data: json!(authority),
        };
        Ok(Outputs {
            tls_issuer: TlsIssuer::new(cx, args.zones, impl_ref),
            ca_certificate,
        })
    }
}

impl CertificateIssuer for LocalCa {
    fn issue(
        &self,
        cx: &mut Context<'_>,
        data: &Value,
        request: &CertificateRequest<'_>,
    ) -> Result<Certificate> {
        if request.spec != json!({}) {
            return Err(Error::new(
                "`spec` is for cert-manager, and a local CA issues this certificate",
            )
            .at("spec"));
        }
        let issued = Authority::deserialize(data)?.leaf(cx, request)?;
        announce_expiry(
            cx,
            &format!("certificate for {}", listed(&request.dns_names)),
            &issued.certificate,
        );
        let slot = Slot::new(
            request.cluster,
            Kind::SECRET,
            Some(request.namespace),
            request.name,
        );
        let secret = declare_secret(
            cx,
            &slot.with_metadata(&request.metadata),
            &issued.certificate,
            &issued.key,
        )?;
        Ok(Certificate::new(
            request.cluster,
            Resource::clone(&secret),
            secret,
            request.dns_names.clone(),
        ))
    }
}

impl Authority {
    /// A renewed root keeps its key and subject, so clients that trust the old one accept
    /// new leaves.
    fn root(&self, cx: &mut Context<'_>) -> Result<Issued> {
        let now = cx.now();
        let subject = format!("Lodestate {} {}", cx.project(), self.name);
        let root = cx.remember_shared(
            &format!("local-ca/{}", self.name),
            |stored: Option<Issued>| {
                let key = match stored {
                    Some(root) if now < root.renew_at => return Ok(root),
                    Some(root) => KeyPair::from_pem(&root.key),
                    None => KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256),
                };
                let key = key.map_err(Error::new)?;
                let mut params = parameters(&[], &subject, now, AUTHORITY_DAYS)?;
                params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
                params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
                let certificate = params.self_signed(&key).map_err(Error::new)?.pem();
                let renew_at = renewal(now, AUTHORITY_DAYS)?;
                Ok(Issued {
                    certificate,
                    key: key.serialize_pem(),
                    renew_at,
                    order: String::new(),
                })
            },
        )?;
        cx.conceal(&root.key);
        Ok(root)
    }

    fn leaf(&self, cx: &mut Context<'_>, request: &CertificateRequest<'_>) -> Result<Issued> {
        let root = self.root(cx)?;
        let now = cx.now();
        let names = &request.dns_names;
        let subject = request
            .common_name
            .as_ref()
            .or(names.first())
            .map_or("", DnsName::as_str);
        let order = names::digest(&json!([root.certificate, names, subject, self.valid_days]));
        let memory = format!(
            "local-ca/{}/{}/{}",
            self.name,
            request.name,
            names::digest(&json!([names, subject]))
        );
        let leaf = cx.remember_disposable(&memory, |stored: Option<Issued>| {
            if let Some(leaf) = stored.filter(|leaf| leaf.order == order && now < leaf.renew_at) {
                return Ok(leaf);
            }
            let mut params = parameters(names, subject, now, self.valid_days)?;
            params.is_ca = IsCa::ExplicitNoCa;
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.use_authority_key_identifier_extension = true;
            let sign = || {
                let issuer =
                    Issuer::from_ca_cert_pem(&root.certificate, KeyPair::from_pem(&root.key)?)?;
                let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
                Ok::<_, rcgen::Error>((params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
            };
            let (certificate, key) = sign().map_err(Error::new)?;
            Ok(Issued {
                certificate,
                key,
                renew_at: renewal(now, self.valid_days)?,
                order: order.clone(),
            })
        })?;
        cx.conceal(&leaf.key);
        Ok(leaf)
    }
}

fn parameters(
    names: &[DnsName],
    subject: &str,
    now: Timestamp,
    days: u16,
) -> Result<CertificateParams> {
    let after = |offset: SignedDuration| {
        OffsetDateTime::from_unix_timestamp(now.as_second() + offset.as_secs()).map_err(Error::new)
    };
    let names: Vec<_> = names.iter().map(DnsName::to_string).collect();
    let mut params = CertificateParams::new(names).map_err(Error::new)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(
        DnType::CommonName,
        names::shorten(subject, COMMON_NAME_LIMIT),
    );
    (params.not_before, params.not_after) = (
        after(-SKEW)?,
        after(SignedDuration::from_hours(24 * i64::from(days)))?,
    );
    // By default the serial follows from the key, and browsers refuse two certificates
    // with one serial.
    let mut serial = [0; 16];
    getrandom::fill(&mut serial).map_err(|error| Error::new(format!("no randomness: {error}")))?;
    params.serial_number = Some(SerialNumber::from_slice(&serial));
    Ok(params)
}

/// When two thirds of `days` have passed.
fn renewal(now: Timestamp, days: u16) -> Result<Timestamp> {
    now.checked_add(SignedDuration::from_hours(16 * i64::from(days)))
        .map_err(Error::new)
}
