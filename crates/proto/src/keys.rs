//! Enrolment and revocation, as they travel and are stored.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::local::KeyState;
use crate::{Address, Fingerprint, NodeId, Role, SitePath};

/// A key under one id: the thing that is accepted or revoked.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct KeyName {
    pub id: NodeId,
    pub key: Fingerprint,
}

/// Orders the certificates of one key, so that revoking the old ones leaves room for a later one.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Generation {
    /// Rises when a master reopens a key that it knows to be deleted or rejected.
    pub epoch: u32,
    /// Rises when the node's role or site changes.
    pub moves: u32,
}

/// Every certificate of `name` below `valid_from` is void.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Revocation {
    pub name: KeyName,
    pub valid_from: Generation,
    /// Minions are told only of keys that could command them.
    pub was_relay: bool,
}

/// What a master knows of one key.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct KeyRecord {
    pub name: KeyName,
    pub public_key: Bytes,
    /// `None` once deleted. The record stays, so that the revocation does.
    pub state: Option<KeyState>,
    pub role: Role,
    pub site: SitePath,
    pub generation: Generation,
    pub was_accepted: bool,
    pub was_relay: bool,
    /// The join token that admitted it.
    pub token: Option<u64>,
    /// A syndic that has yet to hand over the keys that Salt had accepted on its host.
    #[serde(default)]
    pub may_adopt: bool,
    /// The newest CA whose certificate the node is known to hold, counted from the tree's first.
    #[serde(default, skip_serializing_if = "is_first")]
    pub ca: u32,
}

fn is_first(ca: &u32) -> bool {
    *ca == 0
}

impl KeyRecord {
    /// A deleted key that never had a certificate leaves nothing to revoke.
    pub fn is_worth_keeping(&self) -> bool {
        self.state.is_some() || self.was_accepted
    }
}

/// A request for a certificate, whether the first or a renewal.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Application {
    pub id: NodeId,
    pub role: Role,
    /// SubjectPublicKeyInfo, DER.
    pub public_key: Bytes,
    /// The site of the relay that the node reached.
    pub asked_at: SitePath,
    /// Set by a node that wants to move to `asked_at`. Naming its generation makes a replay useless.
    pub move_from: Option<Generation>,
    pub token: Option<TokenProof>,
    pub predecessor: Option<Predecessor>,
    /// From a syndic that replaces Salt's: an empty list until it is enrolled, and then Salt's decisions.
    pub adoption: Option<Vec<(NodeId, Bytes, KeyState)>>,
}

/// The RSA key that Salt had on the applicant's host, and its signature on the applicant's id and key.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Predecessor {
    pub public_key: Bytes,
    pub signature: Bytes,
    /// The key that the relay must have. Any other refuses, before the master has deleted the old key.
    pub site_key: Option<Fingerprint>,
}

/// The RSA key that a site's stock minions pin, in PEM.
#[derive(Clone, Deserialize, Eq, PartialEq, Serialize)]
pub struct SiteKey {
    pub private: String,
    pub public: String,
}

impl std::fmt::Debug for SiteKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("SiteKey").finish_non_exhaustive()
    }
}

/// What an operator asks of the tree's CA. `force` overrides the node's objections.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum CaRequest {
    Status,
    /// Without a `successor`, the master makes one.
    Rotate {
        successor: Option<CaFiles>,
        force: bool,
    },
    Retire {
        force: bool,
    },
}

/// A CA's certificate and key, in PEM.
#[derive(Clone, Deserialize, Eq, PartialEq, Serialize)]
pub struct CaFiles {
    pub certificate: String,
    pub key: String,
}

impl std::fmt::Debug for CaFiles {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("CaFiles").finish_non_exhaustive()
    }
}

/// One of the CAs that the tree has had.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct CaStatus {
    pub fingerprint: Fingerprint,
    pub expires_unix_seconds: u64,
    pub is_retired: bool,
    /// The accepted native nodes that are not known to hold a certificate of a later CA, in id order.
    pub holders: Vec<(NodeId, Role, SitePath)>,
}

/// A packed [`Application`], signed with the key that it names. A stock minion's is its relay's word alone.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct SignedApplication {
    pub body: Bytes,
    pub signature: Bytes,
}

/// What a join token allows.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct TokenTerms {
    pub serial: u64,
    pub expires_unix_seconds: u64,
    pub uses: Option<u32>,
    /// A glob of the ids that it admits.
    pub ids: Option<String>,
}

/// Shows that the applicant holds a token, without giving it to the relays on the way.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct TokenProof {
    pub terms: TokenTerms,
    pub tag: Bytes,
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Verdict {
    /// `relays` are those of the certificate's site, if the topology names them.
    #[serde(rename = "1")]
    Granted { certificate: Bytes, relays: Vec<(NodeId, Address)> },
    /// The key waits for an operator. The text is for the applicant's log.
    #[serde(rename = "2")]
    Pending(String),
    /// No certificate, and none is on its way.
    #[serde(rename = "3")]
    Refused(String),
    /// The same, because the key is rejected or denied: asking again is of no use.
    #[serde(rename = "4")]
    Barred(String),
}
