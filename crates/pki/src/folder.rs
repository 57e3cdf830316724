//! A node's key files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rcgen::KeyPair;

use crate::authority::number_of;
use crate::files::{certificate_in, certificate_pem, keys_in, trust_in, trust_pem};
use crate::{Authority, Identity, NodeKey, Trust};

const NODE_KEY: &str = "node.key";
const NODE_CERTIFICATE: &str = "node.crt";
const CA_KEY: &str = "ca.key";
const CA_CERTIFICATE: &str = "ca.crt";

/// A key, its certificate, and the CAs that it trusts, of which one signed it.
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

    /// What a peer needs in order to check them: the certificate, and then [`Trust::chain`].
    pub fn chain(&self) -> Vec<Bytes> {
        [vec![self.certificate.clone()], self.trust.chain()].concat()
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
        self.load(CA_CERTIFICATE, trust_in)
    }

    /// Adds to the CAs on disk, which so never go back, and returns them all.
    pub fn pin(&self, trust: &Trust) -> Result<Trust> {
        let mut merged = trust.clone();
        if let Some(pinned) = self.trust()? {
            let conflict = || format!("{} has another history of CAs", self.0.join(CA_CERTIFICATE).display());
            let Some(longer) = pinned.extended(&trust.chain()).with_context(conflict)? else {
                return Ok(pinned);
            };
            merged = longer;
        }
        self.save(CA_CERTIFICATE, &trust_pem(&merged), 0o644)?;
        Ok(merged)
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

    /// `None` unless both of the CA's files are there, with a key that is not retired.
    pub fn authority(&self) -> Result<Option<Authority>> {
        let text = |name| self.load(name, |pem| Ok(pem.to_owned()));
        let (Some(certificate), Some(keys)) = (text(CA_CERTIFICATE)?, text(CA_KEY)?) else { return Ok(None) };
        let authority = trust_in(&certificate).and_then(|trust| Authority::open(trust, &keys));
        authority.with_context(|| format!("cannot use ca.crt and ca.key in {}", self.0.display()))
    }

    /// The key is written first, beside the old ones, so after a crash the CA is wholly the old or the new.
    pub fn rotate(&self, current: &Authority, successor: &Authority) -> Result<()> {
        let (trust, held) = (current.hand_over(successor)?, self.load(CA_KEY, keys_in)?.unwrap_or_default());
        let earlier = held.iter().filter(|key| number_of(key, current.trust()).is_some());
        self.save_ca_keys(std::iter::once(successor.key()).chain(earlier))?;
        self.pin(&trust).map(drop)
    }

    /// It leaves a file alone that has no other key.
    pub fn erase_retired_keys(&self) -> Result<()> {
        let (Some(trust), Some(held)) = (self.trust()?, self.load(CA_KEY, keys_in)?) else { return Ok(()) };
        let is_retired = |key: &&KeyPair| number_of(key, &trust).is_some_and(|ca| trust.has_retired(ca));
        let (retired, kept): (Vec<_>, Vec<_>) = held.iter().partition(is_retired);
        if retired.is_empty() || kept.is_empty() { Ok(()) } else { self.save_ca_keys(kept.into_iter()) }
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

    fn save_ca_keys<'a>(&self, keys: impl Iterator<Item = &'a KeyPair>) -> Result<()> {
        self.save(CA_KEY, &keys.map(KeyPair::serialize_pem).collect::<String>(), 0o600)
    }

    fn save(&self, name: &str, text: &str, mode: u32) -> Result<()> {
        Ok(brine_proto::file::replace(&self.0.join(name), text.as_bytes(), mode)?)
    }
}
