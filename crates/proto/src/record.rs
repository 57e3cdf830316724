//! What nodes keep on disk: format version 1. A record is that version in one byte, then a [`frame`].

use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::Malformed;
use crate::local::Batch;
use crate::wire::Member;
use crate::{Job, JobId, NodeId, Outcome, Return, SitePath, TargetSpec, frame};

pub const VERSION: u8 = 1;

/// Low enough for a host's grains, which are most of an idle relay's cache.
const COMPRESS_ABOVE_BYTES: usize = 2048;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format version {0}, and this release reads up to {VERSION}; upgrade Brine")]
    Newer(u8),
    #[error("it is damaged ({0})")]
    Damaged(#[from] Malformed),
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut bytes = frame::encode(record, COMPRESS_ABOVE_BYTES);
    bytes.insert(0, VERSION);
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    match bytes.split_first() {
        Some((&VERSION, frame)) => Ok(frame::decode(frame)?),
        Some((&newer, _)) if newer > VERSION => Err(Unreadable::Newer(newer)),
        _ => Err(Malformed("it has no version".into()).into()),
    }
}

/// A job in its origin's cache. The minions it matched are stored beside it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct IssuedJob {
    pub job: Job,
    pub target: TargetSpec,
    pub ttl: Duration,
    pub batch: Option<Batch>,
}

/// A piece of the record of a job that a syndic issued, on its way into the caches above it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct HistoryEntry {
    pub jid: JobId,
    /// The origin's.
    pub site: SitePath,
    pub part: HistoryPart,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum HistoryPart {
    #[serde(rename = "1")]
    Issued(Box<IssuedJob>, Vec<Member>),
    #[serde(rename = "2")]
    Outcomes(Vec<(NodeId, Outcome)>),
    #[serde(rename = "3")]
    Guest(Member, Return),
}

/// A minion that a relay has heard of.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct KnownMember {
    pub member: Member,
    pub certificate: Bytes,
    pub grains: Option<Bytes>,
}

/// A job in a minion's journal.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct JournalEntry {
    pub jid: JobId,
    pub origin: NodeId,
    /// How long a copy of the job may still be on its way. Counted afresh after a restart, since no clock
    /// can be trusted across one.
    pub keep_for: Duration,
    pub stage: Stage,
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Stage {
    #[serde(rename = "1")]
    Started,
    #[serde(rename = "2")]
    Ended(Outcome),
    /// The origin has the outcome.
    #[serde(rename = "3")]
    Settled,
}
