//! A node's own key.

use anyhow::{Result, ensure};
use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use brine_proto::Fingerprint;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PublicKeyData, SigningKey};
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

/// Follows the first header of every RSA SubjectPublicKeyInfo.
const RSA_ALGORITHM: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";
const PEM_LINE_BYTES: usize = 48;

/// An ECDSA P-256 key, made on the node and never sent anywhere.
pub struct NodeKey(KeyPair);

impl NodeKey {
    pub fn generate() -> Result<Self> {
        Ok(Self(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?))
    }

    pub fn from_pem(pem: &str) -> Result<Self> {
        let pair = KeyPair::from_pem(pem)?;
        ensure!(pair.algorithm() == &PKCS_ECDSA_P256_SHA256, "a node's key must be ECDSA P-256");
        Ok(Self(pair))
    }

    pub(crate) fn to_pem(&self) -> String {
        self.0.serialize_pem()
    }

    /// SubjectPublicKeyInfo, DER.
    pub fn public_key(&self) -> Vec<u8> {
        self.0.subject_public_key_info()
    }

    pub fn fingerprint(&self) -> Fingerprint {
        fingerprint(&self.public_key())
    }

    pub fn for_tls(&self) -> PrivateKeyDer<'static> {
        PrivatePkcs8KeyDer::from(self.0.serialize_der()).into()
    }

    /// A secret for `purpose` that is the same after a restart.
    pub fn derive(&self, purpose: &str) -> hmac::Key {
        derive(&self.0, purpose)
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        Ok(self.0.sign(message)?)
    }
}

/// The fingerprint of a node's SubjectPublicKeyInfo. A stock minion's is what Salt prints for it.
pub fn fingerprint(public_key: &[u8]) -> Fingerprint {
    if !is_stock_key(public_key) {
        return hash(public_key);
    }
    let lines = public_key.chunks(PEM_LINE_BYTES).map(|line| BASE64_STANDARD.encode(line) + "\n");
    hash(lines.collect::<String>().as_bytes())
}

/// Salt's keys are RSA, and those of our own nodes never are.
pub fn is_stock_key(public_key: &[u8]) -> bool {
    public_key.get(4..).is_some_and(|rest| rest.starts_with(RSA_ALGORITHM))
}

pub(crate) fn hash(bytes: &[u8]) -> Fingerprint {
    Fingerprint(digest::digest(&digest::SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes"))
}

pub(crate) fn derive(pair: &KeyPair, purpose: &str) -> hmac::Key {
    let salt = aws_lc_rs::hkdf::Salt::new(aws_lc_rs::hkdf::HKDF_SHA256, b"brine");
    let (secret, info) = (salt.extract(pair.serialized_der()), [purpose.as_bytes()]);
    secret.expand(&info, hmac::HMAC_SHA256).expect("one block is within HKDF's limit").into()
}
