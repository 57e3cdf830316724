//! The RSA operations that Salt uses.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use rsa::pkcs1::{DecodeRsaPrivateKey, DecodeRsaPublicKey};
use rsa::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey};
use rsa::traits::PublicKeyParts;
use rsa::{BoxedUint, hazmat};
use sha1::Sha1;
use sha2::{Sha224, Sha256};

/// Salt's default, and the least that we take. The library takes up to 8,192.
const KEY_BITS: usize = 2048;
const MAX_PUBLIC_PEM_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Hash {
    Sha1,
    Sha224,
    /// For our own proofs. Salt has no name for it.
    Sha256,
}

/// Calls a method that is generic over the hash.
macro_rules! with {
    ($hash:expr, $key:expr, $method:ident($($argument:expr),*)) => {
        match $hash {
            Hash::Sha1 => $key.$method::<Sha1>($($argument),*),
            Hash::Sha224 => $key.$method::<Sha224>($($argument),*),
            Hash::Sha256 => $key.$method::<Sha256>($($argument),*),
        }
    };
}

impl Hash {
    /// Reads a name such as `OAEP-SHA224`. Without one it is SHA-1.
    pub(crate) fn named(scheme: &str, name: Option<&str>) -> Option<Self> {
        match name.map_or(Some("-SHA1"), |name| name.strip_prefix(scheme))? {
            "-SHA1" => Some(Self::Sha1),
            "-SHA224" => Some(Self::Sha224),
            _ => None,
        }
    }

    pub(crate) fn signature_name(self) -> &'static str {
        match self {
            Self::Sha1 => "PKCS1v15-SHA1",
            Self::Sha224 => "PKCS1v15-SHA224",
            Self::Sha256 => "PKCS1v15-SHA256",
        }
    }
}

/// A SubjectPublicKeyInfo in its one DER encoding. It is parsed for each use, which keeps an idle minion small.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct PublicKey(Bytes);

impl PublicKey {
    pub fn from_pem(text: &[u8]) -> Result<Self> {
        ensure!(text.len() <= MAX_PUBLIC_PEM_BYTES, "it is too long for a public key");
        let block = pem::parse(text).ok().context("it is not in PEM")?;
        match block.tag() {
            "RSA PUBLIC KEY" => Self::new(&rsa::PublicKey::from_pkcs1_der(block.contents())?),
            _ => Self::from_der(block.contents()),
        }
    }

    pub fn from_der(der: &[u8]) -> Result<Self> {
        Self::new(&rsa::PublicKey::from_public_key_der(der).ok().context("it is not a usable RSA key")?)
    }

    pub fn der(&self) -> &Bytes {
        &self.0
    }

    pub fn verify(&self, hash: Hash, message: &[u8], signature: &[u8]) -> bool {
        self.parsed().is_ok_and(|key| with!(hash, key, pkcs1v15_verify(message, signature)).is_ok())
    }

    pub(crate) fn wrap(&self, hash: Hash, message: &[u8]) -> Result<Vec<u8>> {
        Ok(with!(hash, self.parsed()?, oaep_encrypt(message))?)
    }

    pub(crate) fn verify_x931(&self, message: &[u8], signature: &[u8]) -> bool {
        let check = || -> Result<bool> {
            let key = self.parsed()?;
            let signature = BoxedUint::from_be_slice(signature, key.n_bits_precision())?;
            ensure!(signature < **key.n());
            let (found, block) = (hazmat::rsa_encrypt(&key, &signature)?, x931_block(&key, message)?);
            Ok(found == block || key.n().wrapping_sub(&found) == block)
        };
        check().unwrap_or(false)
    }

    fn new(key: &rsa::PublicKey) -> Result<Self> {
        ensure!(key.size() * 8 >= KEY_BITS, "it has fewer than {KEY_BITS} bits");
        Ok(Self(key.to_public_key_der()?.into_vec().into()))
    }

    fn parsed(&self) -> Result<rsa::PublicKey> {
        Ok(rsa::PublicKey::from_public_key_der(&self.0)?)
    }
}

/// Each private operation takes milliseconds.
#[derive(Clone)]
pub struct KeyPair {
    private: rsa::PrivateKey,
    public: PublicKey,
    /// Minions pin this text, not the key in it.
    public_pem: String,
}

impl KeyPair {
    pub fn generate() -> Result<Self> {
        Self::new(rsa::PrivateKey::new(&mut getrandom::SysRng, KEY_BITS)?)
    }

    /// `public` is the text that minions know the key by, if there is one.
    pub fn from_pem(private: &[u8], public: Option<&[u8]>) -> Result<Self> {
        let block = pem::parse(private).ok().context("it is not in PEM")?;
        if block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some() {
            bail!("it is encrypted; decrypt it with `openssl rsa`");
        }
        let mut pair = Self::new(match block.tag() {
            "RSA PRIVATE KEY" => rsa::PrivateKey::from_pkcs1_der(block.contents())?,
            _ => rsa::PrivateKey::from_pkcs8_der(block.contents())?,
        })?;
        if let Some(text) = public {
            ensure!(PublicKey::from_pem(text)? == pair.public, "the public key beside it is another key's");
            let lines: Vec<_> = str::from_utf8(text)?.trim_start_matches('\u{feff}').trim().lines().collect();
            pair.public_pem = lines.join("\n");
        }
        Ok(pair)
    }

    pub fn private_pem(&self) -> Result<String> {
        Ok(to_pem("PRIVATE KEY", self.private.to_pkcs8_der()?.as_bytes()))
    }

    pub fn public_pem(&self) -> &str {
        &self.public_pem
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    pub fn sign(&self, hash: Hash, message: &[u8]) -> Result<Vec<u8>> {
        Ok(with!(hash, self.private, pkcs1v15_sign(message))?)
    }

    pub(crate) fn unwrap(&self, hash: Hash, wrapped: &[u8]) -> Option<Vec<u8>> {
        with!(hash, self.private, oaep_decrypt(wrapped)).ok()
    }

    /// Never give it a peer's bytes: the message is not hashed.
    pub(crate) fn sign_x931(&self, message: &[u8]) -> Result<Vec<u8>> {
        let block = x931_block(&self.private, message)?;
        let signature = hazmat::rsa_decrypt_and_check(&self.private, Some(&mut getrandom::SysRng), &block)?;
        let bytes = self.private.n().wrapping_sub(&signature).min(signature).to_be_bytes();
        Ok(bytes[bytes.len() - self.private.size()..].to_vec())
    }

    fn new(private: rsa::PrivateKey) -> Result<Self> {
        let public = PublicKey::new(private.as_public_key())?;
        Ok(Self { public_pem: to_pem("PUBLIC KEY", public.der()).trim_end().to_owned(), private, public })
    }
}

fn to_pem(tag: &str, der: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new(tag, der),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

/// X9.31's padding as Salt uses it: with no hash, and no byte that names one.
fn x931_block(key: &impl PublicKeyParts, message: &[u8]) -> Result<BoxedUint> {
    let filling = vec![0xbb; key.size().checked_sub(message.len() + 3).context("the message is too long")?];
    let block = [&[0x6b], &filling[..], &[0xba], message, &[0xcc]].concat();
    Ok(BoxedUint::from_be_slice(&block, key.n_bits_precision())?)
}
