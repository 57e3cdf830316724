//! Join tokens. One names the CA and admits minions until it expires, with nothing stored in advance.

use std::fmt;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use brine_proto::keys::{KeyName, TokenProof, TokenTerms};
use brine_proto::{Fingerprint, codec};
use bytes::Bytes;

use crate::Authority;
use crate::authority::random;

const PREFIX: &str = "brine1-";

#[derive(Clone)]
pub struct JoinToken {
    terms: TokenTerms,
    /// The CA's tag on the terms.
    secret: Bytes,
    ca: Fingerprint,
}

impl JoinToken {
    pub fn create(
        authority: &Authority,
        expires_unix_seconds: u64,
        uses: Option<u32>,
        ids: Option<String>,
    ) -> Result<Self> {
        let terms = TokenTerms { serial: u64::from_be_bytes(random()?), expires_unix_seconds, uses, ids };
        Ok(Self {
            secret: secret_for(&authority.token_keys()[0], &terms),
            terms,
            ca: authority.ca().fingerprint,
        })
    }

    /// The error does not quote the text, which is a secret.
    pub fn parse(text: &str) -> Result<Self> {
        let unpack = || codec::unpack(&hex::decode(text.trim().strip_prefix(PREFIX)?).ok()?).ok();
        let (terms, secret, ca) =
            unpack().context("join_token is not a whole token; make one with `brine key --create-token`")?;
        Ok(Self { terms, secret, ca })
    }

    pub fn reveal(&self) -> String {
        format!("{PREFIX}{}", hex::encode(codec::pack(&(&self.terms, &self.secret, self.ca))))
    }

    pub fn ca(&self) -> Fingerprint {
        self.ca
    }

    /// A proof that is good for this key alone.
    pub fn prove(&self, name: &KeyName) -> TokenProof {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.secret), &codec::pack(name));
        TokenProof { terms: self.terms.clone(), tag: Bytes::copy_from_slice(tag.as_ref()) }
    }

    /// Checks that a master made the token, and that it has not expired. Its other terms are the caller's.
    pub fn check(
        authority: &Authority,
        proof: &TokenProof,
        name: &KeyName,
        now_unix_seconds: u64,
    ) -> Result<()> {
        let is_made_with = |token_key| {
            let key = hmac::Key::new(hmac::HMAC_SHA256, &secret_for(token_key, &proof.terms));
            hmac::verify(&key, &codec::pack(name), &proof.tag).is_ok()
        };
        ensure!(
            authority.token_keys().iter().any(is_made_with),
            "the join token is not valid, or its CA is retired"
        );
        ensure!(now_unix_seconds < proof.terms.expires_unix_seconds, "the join token has expired");
        Ok(())
    }
}

impl fmt::Debug for JoinToken {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("JoinToken").field("terms", &self.terms).finish_non_exhaustive()
    }
}

fn secret_for(token_key: &hmac::Key, terms: &TokenTerms) -> Bytes {
    Bytes::copy_from_slice(hmac::sign(token_key, &codec::pack(terms)).as_ref())
}
