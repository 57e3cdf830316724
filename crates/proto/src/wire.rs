//! What native nodes say to each other: wire version 1.
//!
//! The child dials. [`Up`] and [`Down`] are different types, so a command cannot be sent upward, and a
//! minion's messages have no field for an id: that comes from its certificate.

use std::time::Duration;

use brine_value::Value;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Malformed};
use crate::event::{Event, Fired};
use crate::keys::{KeyName, KeyRecord, Revocation, SignedApplication, SiteKey, Verdict};
use crate::numbering::{Mention, NumberedBatch};
use crate::record::HistoryEntry;
use crate::{Address, Fingerprint, Job, JobId, Moment, NodeId, Outcome, SitePath, TargetKind};

/// The TLS application protocol names the wire version, so a mismatch fails the handshake.
pub const ALPN: &[u8] = b"brine/1";

/// A job's function names and arguments, packed.
pub const MAX_JOB_BYTES: usize = 16 << 20;
/// One minion's grains, packed.
pub const MAX_GRAINS_BYTES: usize = 1 << 20;
/// Their number, at the top level. Each name costs every relay above far more than its bytes.
pub const MAX_GRAINS: usize = 10_000;
/// Jobs whose outcome a minion holds, or is still working on, without word that the origin has it.
pub const MAX_UNSETTLED_JOBS: usize = 10_000;
/// A longer list of members, revocations or keys is sent as several messages.
pub const MAX_LIST_ITEMS: usize = 16_384;

/// A minion as the tree routes to it. A job is bound to all three, so a rebuilt host inherits none.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Member {
    pub id: NodeId,
    pub key: Fingerprint,
    pub site: SitePath,
    #[serde(default)]
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Kind {
    #[default]
    #[serde(rename = "1")]
    Native,
    /// Salt's own minion. It keeps no journal, so it is sent a job at most once.
    #[serde(rename = "2")]
    Stock,
    /// Salt's own syndic. It stands for its whole site, and its return lists the guests that it passed a job to.
    #[serde(rename = "3")]
    StockSyndic,
    /// A minion below a stock syndic, with that syndic's key and site. Only its returns are known.
    #[serde(rename = "4")]
    Guest,
}

impl Member {
    pub fn is_stock(&self) -> bool {
        self.kind != Kind::Native
    }

    /// Whether it connects to the relays of `site`.
    pub fn attaches_at(&self, site: &SitePath) -> bool {
        if self.kind == Kind::StockSyndic {
            self.site.parent().as_ref() == Some(site)
        } else {
            self.site == *site
        }
    }

    pub fn guest(&self, id: NodeId) -> Self {
        Self { id, kind: Kind::Guest, ..self.clone() }
    }

    pub fn speaks_for(&self, guest: &Self) -> bool {
        self.kind == Kind::StockSyndic && (self.key, &self.site) == (guest.key, &guest.site)
    }

    pub fn key_name(&self) -> KeyName {
        KeyName { id: self.id.clone(), key: self.key }
    }
}

/// A job as relays handle it: packed once at the origin, and opened only by minions.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Parcel {
    pub jid: JobId,
    pub origin: NodeId,
    pub body: Bytes,
    /// The target for each stock syndic. It goes only toward that syndic, since it may name other minions.
    #[serde(default)]
    pub for_syndics: Vec<(Member, SaltTarget)>,
}

/// A target that stock Salt can resolve by itself.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct SaltTarget {
    pub kind: TargetKind,
    /// A list's ids, a compound target's words, or else one pattern.
    pub words: Vec<String>,
}

impl SaltTarget {
    pub fn everyone() -> Self {
        Self { kind: TargetKind::Glob, words: vec!["*".into()] }
    }

    /// Salt's `tgt`.
    pub fn value(&self) -> Value {
        match &self.words[..] {
            [pattern] if !matches!(self.kind, TargetKind::List | TargetKind::Compound) => {
                pattern.as_str().into()
            }
            words => words.iter().map(String::as_str).collect(),
        }
    }
}

impl Parcel {
    pub fn new(job: &Job) -> Self {
        let body = codec::pack(&(&job.user, &job.work)).into();
        Self { jid: job.jid, origin: job.origin.clone(), body, for_syndics: Vec::new() }
    }

    /// A copy with the targets of only some stock syndics.
    pub fn toward(&self, is_ahead: impl Fn(&Member) -> bool) -> Self {
        let for_syndics = self.for_syndics.iter().filter(|(syndic, _)| is_ahead(syndic)).cloned().collect();
        Self { jid: self.jid, origin: self.origin.clone(), body: self.body.clone(), for_syndics }
    }

    pub fn open(&self) -> Result<Job, Malformed> {
        let (user, work) = codec::unpack(&self.body)?;
        Ok(Job { jid: self.jid, origin: self.origin.clone(), user, work })
    }
}

/// The conditions under which a job is handed on.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Terms {
    /// On the receiver's clock. The job must not start after it.
    pub deadline: Moment,
    /// Whether a relay may hold the job for a minion that is out of reach.
    pub may_queue: bool,
    pub wish: Wish,
    pub precedent: Precedent,
}

/// What the origin wants of a job. It only ever rises. The receiver says what became of the job in any case.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Wish {
    #[serde(rename = "1")]
    Start,
    /// It must not start any more.
    #[serde(rename = "2")]
    Withdraw,
    /// Nor go on running.
    #[serde(rename = "3")]
    Stop,
}

/// Who has been sent this job for these minions before.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Precedent {
    #[serde(rename = "1")]
    None,
    /// Only the receiver, so what it remembers of the job is the whole story.
    #[serde(rename = "2")]
    Yours,
    /// Perhaps others, so only the minion can say that the job never started.
    #[serde(rename = "3")]
    Others,
}

/// News of one job on one minion, on its way to the origin.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Report {
    pub jid: JobId,
    pub member: Member,
    pub outcome: Outcome,
    /// False where a relay speaks for its own copy of the job. Its `Unknown` answers [`Precedent::Yours`]: it has
    /// no record of the job, and waits to be sent it as [`Precedent::Others`].
    pub from_minion: bool,
}

/// Reports for one origin. Its sender keeps it until [`Down::Delivered`] names its `serial`.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Batch {
    pub serial: u64,
    pub origin: NodeId,
    pub reports: Vec<Report>,
    /// The one relay that can believe these reports, since it knows that the sender had the only copy.
    #[serde(default)]
    pub only_via: Option<NodeId>,
}

/// What a relay tells its parents of one minion.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Presence {
    /// The certificate lets a syndic check the claim, as it has no list of accepted keys.
    #[serde(rename = "1")]
    Known {
        member: Member,
        connected: bool,
        certificate: Bytes,
        grains: Option<Bytes>,
        /// What it is called on this link: see [`crate::numbering`].
        #[serde(default, skip_serializing_if = "Option::is_none")]
        number: Option<u32>,
    },
    #[serde(rename = "2")]
    Left(Member),
    /// A relay that runs no jobs itself, and so is no longer to be targeted.
    #[serde(rename = "3")]
    Retired(Member),
}

impl Presence {
    pub fn member(&self) -> &Member {
        match self {
            Self::Known { member, .. } | Self::Left(member) | Self::Retired(member) => member,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct RelayStatus {
    pub id: NodeId,
    pub site: SitePath,
    pub minions: usize,
    /// The parents it is linked to, with round-trip times.
    pub parents: Vec<(NodeId, Duration)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outbox: Option<OutboxStatus>,
}

/// The reports that a relay keeps until their origins have them.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct OutboxStatus {
    /// Those that are final.
    pub outcomes: usize,
    /// Of the oldest.
    pub age: Duration,
}

/// From child to parent.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Up {
    /// The sender's clock: its first message, repeated now and then against drift.
    #[serde(rename = "1")]
    Clock(Moment),
    /// A minion's grains, packed. The first makes it a member.
    #[serde(rename = "2")]
    Grains(Bytes),
    /// From a minion.
    #[serde(rename = "3")]
    Outcome { jid: JobId, origin: NodeId, outcome: Outcome },
    #[serde(rename = "4")]
    Batch(Batch),
    #[serde(rename = "5")]
    Presence(Vec<Presence>),
    /// The only message open to a node without a certificate.
    #[serde(rename = "6")]
    Apply(SignedApplication),
    /// The sender and every relay below it.
    #[serde(rename = "7")]
    Status(Vec<RelayStatus>),
    /// Between masters.
    #[serde(rename = "8")]
    Keys(Vec<KeyRecord>),
    /// Jobs issued at or below the sender, up to this place in its history. Answered by [`Down::Archived`].
    #[serde(rename = "9")]
    History { through: u64, entries: Vec<HistoryEntry> },
    /// A stock minion below the sender asks for its own key to be deleted.
    #[serde(rename = "10")]
    Resign(Member),
    /// A minion's events, up to this place in its spool. It sends more only after an answer.
    #[serde(rename = "11")]
    Fired { through: u64, events: Vec<Fired> },
    /// The same from a relay's log. The sender's site has reacted to the first `claimed` of them.
    #[serde(rename = "12")]
    Events { through: u64, events: Vec<Event>, claimed: usize },
    #[serde(rename = "13")]
    NumberedBatch(NumberedBatch),
    /// What the sender would now show in a handshake, after a change of CA. It spares making the link again.
    #[serde(rename = "14")]
    Chain(Vec<Bytes>),
    /// This syndic, at or below the sender, holds a certificate of the CA with this number.
    #[serde(rename = "15")]
    Holds(Member, u32),
}

/// From parent to child.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Down {
    /// To a minion: its site's relays, and the largest return that this one takes.
    #[serde(rename = "1")]
    Welcome { relays: Vec<(NodeId, Address)>, max_return_bytes: usize },
    /// To a minion. One that knows the job answers with its outcome again.
    #[serde(rename = "2")]
    Order { parcel: Parcel, terms: Terms },
    /// To a relay: one copy for all of `targets`.
    #[serde(rename = "3")]
    Dispatch { parcel: Parcel, terms: Terms, targets: Vec<Member> },
    /// To a minion: the origins of these jobs have its outcomes on disk.
    #[serde(rename = "4")]
    Settled(Vec<JobId>),
    /// To a relay: the origin has this batch on disk.
    #[serde(rename = "5")]
    Delivered(u64),
    #[serde(rename = "6")]
    Verdict { name: KeyName, verdict: Verdict },
    #[serde(rename = "7")]
    Revoked(Vec<Revocation>),
    /// A master has no record of this member's key, or sees its certificate expired: it should apply again.
    #[serde(rename = "8")]
    Reapply(Member),
    /// To a relay, which answers with its clock, and so shows that the link is alive.
    #[serde(rename = "9")]
    Hail,
    /// To a relay: its history up to this place is on disk here.
    #[serde(rename = "10")]
    Archived(u64),
    /// To a relay that said it lacks this job for this minion: it has its outcome, and will not come again.
    #[serde(rename = "11")]
    Closed(JobId, Member),
    /// To a sibling.
    #[serde(rename = "12")]
    SiteKey(SiteKey),
    /// To an applicant with a predecessor: the site's RSA key vouches for the CA.
    #[serde(rename = "13")]
    Endorsement(Bytes),
    /// The events up to this place are on disk here, so more may follow.
    #[serde(rename = "14")]
    EventsStored(u64),
    /// A master has them too, or else this sibling has done with them.
    #[serde(rename = "15")]
    EventsSettled(u64),
    /// The last events were not taken, for want of room or because they came too fast.
    #[serde(rename = "16")]
    EventsDeferred,
    /// [`Down::Dispatch`] with its targets by number.
    #[serde(rename = "17")]
    NumberedDispatch { parcel: Parcel, terms: Terms, targets: Vec<Mention> },
    /// As [`Up::Chain`]. The receiver also learns from it of new and retired CAs.
    #[serde(rename = "18")]
    Chain(Vec<Bytes>),
}

/// Why a link was closed: the QUIC application error code.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Close {
    Finished = 0,
    Stopping = 1,
    /// The peer broke the protocol or a limit.
    Violation = 2,
    /// The receiver's certificate is void.
    Revoked = 3,
    /// The receiver's certificate gives it no place here.
    Misplaced = 4,
    /// A newer link with the same certificate took its place.
    Replaced = 5,
    Busy = 6,
    /// The receiver's certificate is from a retired CA, so it should apply for another.
    Retired = 7,
}
