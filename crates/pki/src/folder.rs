//! A node's key files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::{Authority, Identity, NodeKey, Trust};

const NODE_KEY: &str = "node.key";
const NODE_CERTIFICATE: &str = "node.crt";
const CA_KEY: &str = "ca.key";
const CA_CERTIFICATE: &str = "ca.crt";

/// A key, its certificate, and the CA that signed it.
#[derive(Clone)]
pub struct Credentials {
    pub key: Arc<NodeKey>,
    pub certificate: Bytes,
    pub identity: Identity,
    pub trust: Arc<Trust>,
}

impl Credentials {
    pub fn new(key: Arc<NodeKey>, certificate: Bytes, trust: Arc<Trust>) -> Result<Self> {
        let identity = trust.verify(&certificate)?;
        ensure!(identity.key == key.fingerprint(), "the certificate is for another key");
        Ok(Self { key, certificate, identity, trust })
    }
}

#[derive(Clone, Debug)]
pub struct PkiFolder(PathBuf);

impl PkiFolder {
    pub fn new(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn ca_paths(&self) -> [PathBuf; 2] {
        [CA_CERTIFICATE, CA_KEY].map(|name| self.0.join(name))
    }

    pub fn secret_paths(&self) -> [PathBuf; 2] {
        [NODE_KEY, CA_KEY].map(|name| self.0.join(name))
    }

    pub fn key(&self) -> Result<Option<NodeKey>> {
        self.load(NODE_KEY, NodeKey::from_pem)
    }

    pub fn key_or_new(&self) -> Result<NodeKey> {
        if let Some(key) = self.key()? {
            return Ok(key);
        }
        let key = NodeKey::generate()?;
        self.save(NODE_KEY, &key.to_pem(), 0o600)?;
        Ok(key)
    }

    pub fn trust(&self) -> Result<Option<Trust>> {
        self.load(CA_CERTIFICATE, |pem| Trust::new(certificate_in(pem)?))
    }

    pub fn pin(&self, trust: &Trust) -> Result<()> {
        self.save(CA_CERTIFICATE, &certificate_pem(trust.certificate()), 0o644)
    }

    pub fn certificate(&self) -> Result<Option<Bytes>> {
        self.load(NODE_CERTIFICATE, |pem| Ok(certificate_in(pem)?.to_vec().into()))
    }

    pub fn save_certificate(&self, certificate: &[u8]) -> Result<()> {
        self.save(NODE_CERTIFICATE, &certificate_pem(certificate), 0o644)
    }

    pub fn discard_certificate(&self) -> Result<()> {
        match fs_err::remove_file(self.0.join(NODE_CERTIFICATE)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// `None` unless both of the CA's files are there.
    pub fn authority(&self) -> Result<Option<Authority>> {
        let text = |name| self.load(name, |pem| Ok(pem.to_owned()));
        let (Some(certificate), Some(key)) = (text(CA_CERTIFICATE)?, text(CA_KEY)?) else { return Ok(None) };
        let authority = Authority::from_pem(&certificate, &key);
        authority.map(Some).with_context(|| format!("cannot use ca.crt and ca.key in {}", self.0.display()))
    }

    pub fn create_authority(&self, now_unix_seconds: u64) -> Result<Authority> {
        if let Some(path) = self.ca_paths().iter().find(|path| path.exists()) {
            bail!(
                "{} exists, so no new CA is made; put both ca.crt and ca.key there, or remove it to start afresh",
                path.display()
            );
        }
        let (certificate, key) = Authority::generate(now_unix_seconds)?;
        self.save(CA_KEY, &key, 0o600)?;
        self.save(CA_CERTIFICATE, &certificate, 0o644)?;
        Authority::from_pem(&certificate, &key)
    }

    fn load<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let path = self.0.join(name);
        match fs_err::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => parse(text?.trim_start_matches('\u{feff}'))
                .map(Some)
                .with_context(|| format!("cannot use {}; restore it from a backup", path.display())),
        }
    }

    fn save(&self, name: &str, text: &str, mode: u32) -> Result<()> {
        Ok(brine_proto::file::replace(&self.0.join(name), text.as_bytes(), mode)?)
    }
}

fn certificate_in(pem: &str) -> Result<CertificateDer<'static>> {
    CertificateDer::from_pem_slice(pem.as_bytes()).context("it holds no PEM certificate")
}

fn certificate_pem(der: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new("CERTIFICATE", der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}
