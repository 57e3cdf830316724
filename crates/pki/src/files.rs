//! The text of certificates and of the CA's two files.

use anyhow::{Context, Result, ensure};
use rcgen::KeyPair;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::Trust;

const CERTIFICATE: &str = "CERTIFICATE";
/// Follows the newest CA's certificate in `ca.crt`. Other programs skip it.
const HISTORY: &str = "BRINE CA HISTORY";

/// The first one.
pub fn certificate_in(text: &str) -> Result<CertificateDer<'static>> {
    CertificateDer::from_pem_slice(text.as_bytes()).context("it holds no PEM certificate")
}

pub fn trust_in(text: &str) -> Result<Trust> {
    let mut chain = vec![certificate_in(text)?.to_vec()];
    if let Some(start) = text.find(&format!("-----BEGIN {HISTORY}")) {
        chain.push(pem::parse(&text[start..]).context("the history of CAs is damaged")?.into_contents());
    }
    Trust::from_chain(&chain)
}

pub fn keys_in(text: &str) -> Result<Vec<KeyPair>> {
    const UNREADABLE: &str = "the key is not an unencrypted PKCS#8 key in PEM";
    let blocks = pem::parse_many(text).ok().context(UNREADABLE)?;
    let keys: Vec<_> = blocks.iter().filter(|block| block.tag().ends_with("PRIVATE KEY")).collect();
    ensure!(!keys.is_empty(), UNREADABLE);
    keys.into_iter().map(|block| KeyPair::try_from(block.contents()).context(UNREADABLE)).collect()
}

pub fn certificate_pem(der: &[u8]) -> String {
    block(CERTIFICATE, der)
}

pub fn trust_pem(trust: &Trust) -> String {
    [CERTIFICATE, HISTORY].into_iter().zip(trust.chain()).map(|(tag, bytes)| block(tag, &bytes)).collect()
}

fn block(tag: &str, bytes: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new(tag, bytes),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}
