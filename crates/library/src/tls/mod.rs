//! Certificates, and who issues them.

mod acme;
mod cert_manager;
mod certificate;
mod cluster_issuer;
mod issuer;
mod local_ca;
mod unit;

pub use certificate::Certificate;
pub use issuer::{CertificateIssuer, CertificateRequest, TlsIssuer};
use lodestate_model::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .add::<unit::CertificateUnit>()
        .add::<acme::Dns01Issuer>()
        .add::<acme::Http01Issuer>();
    registry.add::<cert_manager::CertManager>();
    cluster_issuer::register(registry);
    local_ca::register(registry);
}
