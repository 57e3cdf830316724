//! The forms in which the server stores a password. They are made here, so that its log never has the plain one.

use std::num::NonZeroU32;

use aws_lc_rs::{hmac, pbkdf2, rand};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use brine_value::Value;
use md5::Md5;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::function::FromValue;

const SCRAM_PREFIX: &str = "SCRAM-SHA-256$";
const SCRAM_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
/// A role may set its own verifier, and must not be able to keep the minion busy with it.
const MAX_SCRAM_ITERATIONS: u32 = 1_000_000;

/// Salt's `encrypted`.
#[derive(Clone, Copy)]
pub enum Method {
    Md5,
    Scram,
    /// The server is given the plain password, and follows its `password_encryption`.
    ServersChoice,
}

impl FromValue for Method {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match (&value, value.as_str()) {
            (Value::Null | Value::Bool(true), _) | (_, Some("md5")) => Ok(Self::Md5),
            (Value::Bool(false), _) => Ok(Self::ServersChoice),
            (_, Some("scram-sha-256")) => Ok(Self::Scram),
            _ => Err("md5, scram-sha-256, True or False"),
        }
    }
}

impl Method {
    pub fn hash(self, role: &str, password: &str) -> Result<String> {
        Ok(match self {
            Self::Md5 if !is_hash(password) => md5(role, password),
            Self::Scram if !is_hash(password) => {
                let mut salt = [0; 16];
                rand::fill(&mut salt).map_err(|_| Error::Exception("no random numbers for a salt".into()))?;
                scram(password, &salt, SCRAM_ITERATIONS)
            }
            _ => password.to_owned(),
        })
    }

    /// Whether `stored` is this password, in this method's form.
    pub fn verifies(self, role: &str, password: &str, stored: &str) -> bool {
        let is_md5 = || stored == md5(role, password);
        let is_scram = || scram_inputs(stored).is_some_and(|(salt, n)| stored == scram(password, &salt, n));
        match self {
            _ if is_hash(password) => stored == password,
            Self::Md5 => is_md5(),
            Self::Scram => is_scram(),
            Self::ServersChoice => is_md5() || is_scram(),
        }
    }
}

/// By the server's rule, so that a plain password may begin with `md5`.
fn is_hash(password: &str) -> bool {
    let is_digest =
        |hex: &str| hex.len() == 32 && hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
    password.strip_prefix("md5").is_some_and(is_digest) || password.starts_with(SCRAM_PREFIX)
}

fn md5(role: &str, password: &str) -> String {
    format!("md5{}", hex::encode(Md5::digest(format!("{password}{role}"))))
}

fn scram_inputs(verifier: &str) -> Option<(Vec<u8>, NonZeroU32)> {
    let (iterations, salt) = verifier.strip_prefix(SCRAM_PREFIX)?.split_once('$')?.0.split_once(':')?;
    let iterations = iterations.parse().ok().filter(|n: &NonZeroU32| n.get() <= MAX_SCRAM_ITERATIONS)?;
    Some((STANDARD.decode(salt).ok()?, iterations))
}

/// RFC 5802. Like the server, it takes a password that SASLprep refuses as it is.
fn scram(password: &str, salt: &[u8], iterations: NonZeroU32) -> String {
    let prepared = stringprep::saslprep(password).unwrap_or(password.into());
    let mut salted = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, salt, prepared.as_bytes(), &mut salted);
    let key = hmac::Key::new(hmac::HMAC_SHA256, &salted);
    let stored_key = STANDARD.encode(Sha256::digest(hmac::sign(&key, b"Client Key")));
    let server_key = STANDARD.encode(hmac::sign(&key, b"Server Key"));
    format!("{SCRAM_PREFIX}{iterations}:{}${stored_key}:{server_key}", STANDARD.encode(salt))
}
