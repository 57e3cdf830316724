//! The server's certificate, from the files that `rest_cherrypy` names.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use brine_topology::{Config, TlsFiles};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub fn check(config: &Config) -> Result<()> {
    acceptor(config).map(drop)
}

/// `None` without TLS.
pub fn acceptor(config: &Config) -> Result<Option<TlsAcceptor>> {
    let files = config.http.as_ref().and_then(|http| http.tls.as_ref());
    files.map(load).transpose().context("in `rest_cherrypy`")
}

fn load(TlsFiles { certificate, chain, key: key_path }: &TlsFiles) -> Result<TlsAcceptor> {
    let mut certificates = read_certificates(certificate)?;
    certificates.extend(chain.as_deref().map(read_certificates).transpose()?.into_iter().flatten());
    // The parser's own message may quote the key.
    let key = PrivateKeyDer::from_pem_slice(&read_pem(key_path)?).ok();
    let key = key
        .with_context(|| format!("{} has no private key in PEM without a passphrase", key_path.display()))?;
    let mut config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(certificates, key)
            .with_context(|| {
                format!("cannot use {} with the key {}", certificate.display(), key_path.display())
            })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_slice_iter(&read_pem(path)?).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "{} has no certificate in PEM", path.display());
    Ok(found)
}

/// Without the mark that some editors put first.
fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs_err::read(path)?;
    Ok(brine_value::text::decode(&bytes).map_or(bytes, String::into_bytes))
}
