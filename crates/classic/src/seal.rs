//! Salt's symmetric box: AES-192-CBC, then HMAC-SHA256.

use aws_lc_rs::cipher::{
    AES_192, DecryptionContext, PaddedBlockDecryptingKey, PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};

/// Only a marker: nothing is pickled.
const MARKER: &[u8] = b"pickle::";
const AES_KEY_BYTES: usize = 24;
const IV_BYTES: usize = 16;
const TAG_BYTES: usize = 32;
pub const KEY_BYTES: usize = AES_KEY_BYTES + 32;

#[derive(Clone, PartialEq)]
pub struct SealKey(pub [u8; KEY_BYTES]);

impl SealKey {
    /// The form that is wrapped and hashed.
    pub fn text(&self) -> String {
        BASE64_STANDARD.encode(self.0)
    }

    /// Seals the parts, one after the other.
    pub fn seal(&self, parts: &[&[u8]]) -> Vec<u8> {
        let mut text = [&[MARKER], parts].concat().concat();
        let context = PaddedBlockEncryptingKey::cbc_pkcs7(self.aes()).and_then(|key| key.encrypt(&mut text));
        let context = context.expect("CBC with padding takes any text");
        let iv: &[u8] = (&context).try_into().expect("CBC has an IV");
        let mut sealed = Vec::with_capacity(IV_BYTES + text.len() + TAG_BYTES);
        sealed.extend_from_slice(iv);
        sealed.extend_from_slice(&text);
        sealed.extend_from_slice(hmac::sign(&self.mac(), &sealed).as_ref());
        sealed
    }

    /// `None` unless this key sealed it.
    pub fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (tagged, tag) = sealed.split_last_chunk::<TAG_BYTES>()?;
        hmac::verify(&self.mac(), tagged, tag).ok()?;
        let (iv, text) = tagged.split_first_chunk::<IV_BYTES>().filter(|(_, text)| !text.is_empty())?;
        let (key, mut text) = (PaddedBlockDecryptingKey::cbc_pkcs7(self.aes()).ok()?, text.to_vec());
        let length =
            key.decrypt(&mut text, DecryptionContext::Iv128(iv.into())).ok()?.strip_prefix(MARKER)?.len();
        text.drain(..MARKER.len());
        text.truncate(length);
        Some(text)
    }

    fn aes(&self) -> UnboundCipherKey {
        UnboundCipherKey::new(&AES_192, &self.0[..AES_KEY_BYTES]).expect("the length is AES-192's")
    }

    fn mac(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &self.0[AES_KEY_BYTES..])
    }
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the library aborts rather than give no random numbers");
    bytes
}
