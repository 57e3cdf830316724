//! One P-256 certificate, which the server and every client present and trust.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

pub const SERVER_NAME: &str = "nats";
pub const CERTIFICATE_FILE: &str = "certificate.pem";
pub const KEY_FILE: &str = "key.pem";

pub fn write(dir: &Path) -> Result<()> {
    let certified = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
    fs_err::write(dir.join(CERTIFICATE_FILE), certified.cert.pem())?;
    Ok(fs_err::write(dir.join(KEY_FILE), certified.signing_key.serialize_pem())?)
}

pub fn client_config(dir: &Path) -> Result<Arc<ClientConfig>> {
    let certificate = CertificateDer::from_pem_slice(&fs_err::read(dir.join(CERTIFICATE_FILE))?)?;
    let key = PrivateKeyDer::from_pem_slice(&fs_err::read(dir.join(KEY_FILE))?)?;
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone())?;
    let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(roots)
        .with_client_auth_cert(vec![certificate], key)?;
    // Separate hosts could not resume each other's sessions.
    config.resumption = Resumption::disabled();
    Ok(config.into())
}
