//! Salt's RSA operations and its symmetric box, from the minion's side.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::cipher::{
    AES_192, DecryptionContext, PaddedBlockDecryptingKey, PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::hmac;
use aws_lc_rs::rsa::{
    KeySize, OAEP_SHA1_MGF1SHA1, OaepPrivateDecryptingKey, OaepPublicEncryptingKey, PrivateDecryptingKey,
    PublicEncryptingKey,
};
use aws_lc_rs::signature::{ParsedPublicKey, RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY};
use base64::prelude::{BASE64_STANDARD, Engine};
use rsa::pkcs8::{DecodePrivateKey, DecodePublicKey};
use rsa::traits::PublicKeyParts;
use rsa::{BoxedUint, PrivateKey, PublicKey, hazmat};

const MARKER: &[u8] = b"pickle::";
const IV_BYTES: usize = 16;
const MAC_BYTES: usize = 32;
const AES_KEY_BYTES: usize = 24;

/// A minion's key. Any number of clients may share one, under different ids.
pub struct KeyPair {
    private: OaepPrivateDecryptingKey,
    pub public_pem: String,
    /// The signed word that every request carries.
    pub tok: Vec<u8>,
}

impl KeyPair {
    pub fn generate() -> Result<Self> {
        let private = PrivateDecryptingKey::generate(KeySize::Rsa2048)?;
        let public = pem::Pem::new("PUBLIC KEY", private.public_key().as_der()?.as_ref());
        let format = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        // Only the slower library has the raw operation.
        let raw = PrivateKey::from_pkcs8_der(private.as_der()?.as_ref())?;
        let no_blinding = None::<&mut dyn rsa::rand_core::CryptoRng>;
        let signature = hazmat::rsa_decrypt_and_check(&raw, no_blinding, &x931_block(b"salt", &raw)?)?;
        Ok(Self {
            private: OaepPrivateDecryptingKey::new(private)?,
            public_pem: pem::encode_config(&public, format).trim_end().to_owned(),
            tok: raw.n().wrapping_sub(&signature).min(signature).to_be_bytes().into(),
        })
    }

    pub(crate) fn unwrap(&self, wrapped: &[u8]) -> Result<Vec<u8>> {
        let mut buffer = vec![0; self.private.min_output_size()];
        let plain = self.private.decrypt(&OAEP_SHA1_MGF1SHA1, wrapped, &mut buffer, None);
        Ok(plain.context("it is wrapped for another key")?.to_vec())
    }
}

pub(crate) struct MasterKey {
    pub pem: Vec<u8>,
    der: Vec<u8>,
    verifying: ParsedPublicKey,
}

impl MasterKey {
    pub fn parse(pem: &[u8]) -> Result<Self> {
        let der = pem::parse(pem)?.into_contents();
        let verifying = ParsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY, &der)?;
        Ok(Self { pem: pem.to_vec(), der, verifying })
    }

    pub fn wrap(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let key = OaepPublicEncryptingKey::new(PublicEncryptingKey::from_der(&self.der)?)?;
        let mut buffer = vec![0; key.ciphertext_size()];
        Ok(key.encrypt(&OAEP_SHA1_MGF1SHA1, plain, &mut buffer, None)?.to_vec())
    }

    pub fn verify(&self, message: &[u8], signature: &[u8]) -> Result<()> {
        self.verifying.verify_sig(message, signature).context("the master's signature is wrong")
    }

    pub fn verify_x931(&self, message: &[u8], signature: &[u8]) -> Result<()> {
        let key = PublicKey::from_public_key_der(&self.der)?;
        let found = hazmat::rsa_encrypt(&key, &BoxedUint::from_be_slice(signature, key.n_bits_precision())?)?;
        let block = x931_block(message, &key)?;
        ensure!(found == block || key.n().wrapping_sub(&found) == block, "the X9.31 signature is wrong");
        Ok(())
    }
}

fn x931_block(message: &[u8], key: &impl PublicKeyParts) -> Result<BoxedUint> {
    let block =
        [&[0x6b], &vec![0xbb; key.size() - message.len() - 3][..], &[0xba], message, &[0xcc]].concat();
    Ok(BoxedUint::from_be_slice(&block, key.n_bits_precision())?)
}

/// An AES-192 key and then an HMAC-SHA256 key.
#[derive(Clone, Debug, PartialEq)]
pub struct BoxKey(pub [u8; 56]);

impl BoxKey {
    pub(crate) fn parse(key_string: &[u8]) -> Result<Self> {
        Ok(Self(BASE64_STANDARD.decode(key_string)?.as_slice().try_into()?))
    }

    pub fn seal(&self, body: &[u8]) -> Result<Vec<u8>> {
        let mut text = [MARKER, body].concat();
        let context = PaddedBlockEncryptingKey::cbc_pkcs7(self.aes()?)?.encrypt(&mut text)?;
        let mut sealed = [(&context).try_into()?, &text[..]].concat();
        sealed.extend_from_slice(hmac::sign(&self.mac(), &sealed).as_ref());
        Ok(sealed)
    }

    /// `None` unless this key sealed it.
    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (signed, mac) = sealed.split_last_chunk::<MAC_BYTES>()?;
        hmac::verify(&self.mac(), signed, mac).ok()?;
        let (iv, text) = signed.split_first_chunk::<IV_BYTES>()?;
        let (cipher, mut text) = (PaddedBlockDecryptingKey::cbc_pkcs7(self.aes().ok()?).ok()?, text.to_vec());
        Some(
            cipher
                .decrypt(&mut text, DecryptionContext::Iv128(iv.into()))
                .ok()?
                .strip_prefix(MARKER)?
                .to_vec(),
        )
    }

    fn aes(&self) -> Result<UnboundCipherKey> {
        Ok(UnboundCipherKey::new(&AES_192, &self.0[..AES_KEY_BYTES])?)
    }

    fn mac(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &self.0[AES_KEY_BYTES..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_of_salts_opens_unless_it_is_changed() {
        let key = BoxKey(std::array::from_fn(|index| index as u8));
        let mut sealed = hex::decode(
            "a0a1a2a3a4a5a6a7a8a9aaabacadaeaf1beb77c00ff5e35907bfa394ecd2d82a\
             120979d97948c1b0c013e6417bcf77e0caead54f636298ec69ae013d3b616cb5",
        )
        .unwrap();
        assert_eq!(key.open(&sealed).unwrap(), b"\x81\xa1a\x01");
        sealed[0] ^= 1;
        assert_eq!(key.open(&sealed), None);
    }
}
