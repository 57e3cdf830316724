//! Requests for a certificate, signed so that the relays that carry them can change nothing.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use brine_proto::keys::{Application, KeyName, SignedApplication};
use brine_proto::{NodeId, Role, SitePath, codec};
use bytes::Bytes;

use crate::{NodeKey, fingerprint, is_stock_key};

/// Keeps these signatures apart from those that the same key makes in TLS.
const CONTEXT: &[u8] = b"brine application 1\0";

/// Every P-256 SubjectPublicKeyInfo starts so. Allowing one encoding gives each key one fingerprint.
const P256_PREFIX: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\
                             \x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";
const P256_POINT_BYTES: usize = 65;

/// An application whose signature holds.
#[derive(Clone, Debug)]
pub struct Applicant {
    name: KeyName,
    application: Application,
}

impl Applicant {
    pub fn sign(application: &Application, key: &NodeKey) -> Result<SignedApplication> {
        let body = codec::pack(application);
        Ok(SignedApplication { signature: key.sign(&[CONTEXT, &body].concat())?.into(), body: body.into() })
    }

    /// A stock minion signs nothing when it asks. It shows that it holds its key by reading the answer.
    pub fn stock(id: NodeId, public_key: Bytes, asked_at: SitePath) -> Self {
        let (name, role) = (KeyName { id: id.clone(), key: fingerprint(&public_key) }, Role::Minion);
        let (move_from, token, predecessor, adoption) = Default::default();
        let application =
            Application { id, role, public_key, asked_at, move_from, token, predecessor, adoption };
        Self { name, application }
    }

    pub fn unsigned(&self) -> SignedApplication {
        SignedApplication { body: codec::pack(&self.application).into(), signature: Bytes::new() }
    }

    pub fn is_stock(&self) -> bool {
        is_stock_key(&self.application.public_key)
    }

    /// A stock minion's application passes as it is, so take one only from a relay.
    pub fn verify(signed: &SignedApplication) -> Result<Self> {
        let application: Application = codec::unpack(&signed.body)?;
        if is_stock_key(&application.public_key) {
            return Ok(Self::stock(application.id, application.public_key, application.asked_at));
        }
        let point =
            application.public_key.strip_prefix(P256_PREFIX).filter(|it| it.len() == P256_POINT_BYTES);
        let key =
            UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point.context("the key is not ECDSA P-256")?);
        let signature = key.verify(&[CONTEXT, &signed.body].concat(), &signed.signature);
        ensure!(signature.is_ok(), "the application is not signed by its key");
        let name = KeyName { id: application.id.clone(), key: fingerprint(&application.public_key) };
        Ok(Self { name, application })
    }

    pub fn name(&self) -> &KeyName {
        &self.name
    }

    pub fn application(&self) -> &Application {
        &self.application
    }
}
