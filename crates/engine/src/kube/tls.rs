//! TLS settings that take the certificates which kubectl takes, and rustls by itself does not.

use std::sync::Arc;

use kube::client::ConfigExt;
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tower::BoxError;

/// The settings for the server of `config`, with the client certificate in the PEM `identity`.
pub(super) fn settings(
    config: &kube::Config,
    identity: Option<&[u8]>,
) -> Result<ClientConfig, BoxError> {
    // This fails only when a provider is installed already.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut settings = config.rustls_client_config()?;
    if let Some(pem) = identity {
        // A PEM error would quote its line.
        let unreadable = |_| "its client certificate or key is not in PEM, or the key is encrypted";
        let chain = CertificateDer::pem_slice_iter(pem)
            .collect::<Result<_, _>>()
            .map_err(unreadable)?;
        let key = PrivateKeyDer::from_pem_slice(pem).map_err(unreadable)?;
        let key = settings
            .crypto_provider()
            .key_provider
            .load_private_key(key)?;
        // The usual way parses the certificate, and refuses X.509 v1.
        settings.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    }
    if let Some(trusted) = config
        .root_cert
        .clone()
        .filter(|it| !it.is_empty() && !config.accept_invalid_certs)
    {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().map(|it| it.as_slice().into()));
        let by_chain = WebPkiServerVerifier::builder_with_provider(
            roots.into(),
            settings.crypto_provider().clone(),
        )
        .build()?;
        settings
            .dangerous()
            .set_certificate_verifier(Arc::new(Verifier { trusted, by_chain }));
    }
    Ok(settings)
}

/// Also accepts a server whose own certificate is given as its authority.
#[derive(Debug)]
struct Verifier {
    trusted: Vec<Vec<u8>>,
    by_chain: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_current = || {
            x509_parser::parse_x509_certificate(own).is_ok_and(|(_, it)| it.validity().is_valid())
        };
        if self.trusted.iter().any(|it| **it == **own) && is_current() {
            verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
            return Ok(ServerCertVerified::assertion());
        }
        self.by_chain
            .verify_server_cert(own, others, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_chain
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_chain
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_chain.supported_verify_schemes()
    }
}
