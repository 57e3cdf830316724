//! Whom an HTTPS client trusts, and who it says it is.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::error::{Error, Result};
use crate::file::document;

/// Where Debian and Alpine, the RHEL family and SUSE keep theirs.
const HOST_BUNDLES: &str = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem";

pub struct Tls {
    pub verifies: bool,
    /// Takes the place of the host's.
    pub ca_bundle: Option<String>,
    /// None, a file with a certificate and its key, or one file for each.
    pub client_files: Vec<String>,
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any server.
    trusted: Option<(RootCertStore, Vec<CertificateDer<'static>>)>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Tls {
    pub fn config(&self) -> Result<Arc<ClientConfig>> {
        self.build(true)
    }

    /// Takes every certificate that the CA has signed, as databases' `verify-ca` does.
    pub fn config_for_any_name(&self) -> Result<Arc<ClientConfig>> {
        self.build(false)
    }

    fn build(&self, checks_name: bool) -> Result<Arc<ClientConfig>> {
        let unusable = |error| Error::Execution(format!("Unable to set up TLS: {error}"));
        let provider = aws_lc_rs::default_provider();
        let trusted = self.verifies.then(|| self.trusted()).transpose()?;
        let verifier =
            Verifier { trusted, checks_name, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((chain, key)) = self.client_files.first().zip(self.client_files.last()) else {
            return Ok(builder.with_no_client_auth().into());
        };
        let key = PrivateKeyDer::from_pem_slice(&document::read(Path::new(key))?)
            .map_err(|_| Error::Execution(format!("{key} holds no private key")))?;
        Ok(builder.with_client_auth_cert(certificates(chain)?, key).map_err(unusable)?.into())
    }

    fn trusted(&self) -> Result<(RootCertStore, Vec<CertificateDer<'static>>)> {
        let of_host = HOST_BUNDLES.split(' ').find(|path| Path::new(path).is_file());
        let bundle = self.ca_bundle.as_deref().or(of_host).ok_or_else(|| {
            Error::Execution("This host has no CA bundle: install ca-certificates, or set ca_bundle".into())
        })?;
        let (mut roots, listed) = (RootCertStore::empty(), certificates(bundle)?);
        roots.add_parsable_certificates(listed.iter().cloned());
        Ok((roots, listed))
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(&document::read(Path::new(path))?).flatten().collect();
    if found.is_empty() { Err(Error::Execution(format!("{path} holds no certificate"))) } else { Ok(found) }
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if let Some((roots, listed)) = &self.trusted {
            let parsed = ParsedCertificate::try_from(own)?;
            match verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            ) {
                // A self-signed certificate is usually marked as a CA's, which a server's may not be. As OpenSSL
                // does, we accept one that is itself in the bundle. Its dates have been checked by then.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                    if listed.iter().any(|it| it[..] == own[..]) => {}
                verdict => verdict?,
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.unless_lax(|| verify_tls12_signature(message, own, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.unless_lax(|| verify_tls13_signature(message, own, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// The signature of an unchecked certificate proves nothing, and checking it would refuse X.509 version 1.
    fn unless_lax(
        &self,
        verify: impl FnOnce() -> Verdict<HandshakeSignatureValid>,
    ) -> Verdict<HandshakeSignatureValid> {
        if self.trusted.is_some() { verify() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}
