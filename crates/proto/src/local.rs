//! What the command line and its node say over the node's Unix socket.
//!
//! A connection carries one [`Request`] and its [`Response`]s. Each is a frame: four bytes of big-endian
//! length, one byte of [`VERSION`], and MessagePack.

use std::io::{self, Read, Write};
use std::time::Duration;

use brine_value::{Map, Value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::{Answer, Query};
use crate::keys::{CaRequest, CaStatus};
use crate::wire::OutboxStatus;
use crate::{Address, Call, Fingerprint, Job, JobId, NodeId, Outcome, Role, SitePath, TargetSpec, Work};

pub const VERSION: u8 = 1;
pub const MAX_REQUEST_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Request {
    /// Answered by `NoMatch`, or by `Started`, any number of `Progress`, and `Done`.
    /// If `detach` is set, `Started` is the last. Hanging up leaves the job as it is.
    Exec(Box<Exec>),
    /// Answered by `Matched`.
    Preview(TargetSpec),
    /// A runner function. Answered by any number of `Line`, and `Value`.
    Run(Call),
    /// Answered by `Keys`, in id order. Masters only.
    ListKeys,
    /// Answered by `Keys`: those that were changed, as they were before. Masters only.
    DecideKeys { decision: KeyDecision, keys: Vec<(NodeId, Fingerprint)> },
    /// Answered by `Token`. Masters only.
    CreateToken { lifetime: Duration, uses: Option<u32>, ids: Option<String> },
    /// Answered by `Cas`. Masters only.
    Ca(CaRequest),
    /// Answered by `Tree`.
    Tree,
    /// The jobs that this node's own minion is running. Answered by `Running`.
    RunningJobs,
    /// Signals one of those jobs. Answered by `Value`: whether it was running.
    SignalJob { jid: JobId, signal: i32 },
    /// Makes the node's minion read its grains again. Answered by `Done`.
    RefreshGrains,
    /// For a job that runs in `call`. Answered by `Library`.
    Library(Query),
    /// Salt's "lowstate": a `client`, and its arguments. Answered by any number of `Value`, and `Done`.
    Low(Map),
    /// Has no answer of its own. The request that follows is made with the rights that `external_auth` gives.
    As(Credentials),
    /// Answered by `Token`.
    LogIn(Password),
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub enum Credentials {
    Password(Password),
    Token(String),
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Password {
    /// A key of `external_auth`.
    pub eauth: String,
    pub username: String,
    pub password: String,
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Password(password) => password.fmt(formatter),
            Self::Token(_) => formatter.write_str("a token"),
        }
    }
}

impl std::fmt::Debug for Password {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "the password of {:?} by {:?}", self.username, self.eauth)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Exec {
    pub target: TargetSpec,
    pub work: Work,
    /// `--ttl`. Without it the job may wait 60 s to start, and is withdrawn from minions that we give up on.
    pub ttl: Option<Duration>,
    /// `-t`: how long to wait for a minion that is connected and silent.
    pub timeout: Duration,
    /// `--async`.
    pub detach: bool,
    /// `--subset`: this many of the matched minions at random, connected ones first.
    pub subset: Option<usize>,
    pub batch: Option<Batch>,
    /// Who ran `sudo`, for the job cache alone. The socket's credentials decide what is allowed.
    pub sudo_user: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Batch {
    pub size: Share,
    /// `--batch-wait`: how long a finished minion's slot stays empty.
    pub wait: Duration,
    /// `--max-failures`, or 1 for `--failhard`: this many cancel the job wherever its turn has not come.
    pub max_failures: Option<Share>,
    /// `--site-order`: each of these sites is done before the next begins. Minions in none of them come last.
    pub site_order: Vec<String>,
}

/// Some of a job's minions.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Share {
    #[serde(rename = "1")]
    Count(usize),
    #[serde(rename = "2")]
    Percent(f64),
}

impl std::str::FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = match text.trim().strip_suffix('%') {
            Some(percent) => percent
                .parse::<f64>()
                .ok()
                .filter(|percent| *percent > 0.0)
                .map(|percent| Self::Percent(percent.min(100.0))),
            None => text.trim().parse().ok().filter(|count| *count > 0).map(Self::Count),
        };
        size.ok_or("expected a number of minions or a percentage, above zero: 10 or 25%")
    }
}

impl Share {
    /// Rounded down, as Salt rounds a batch, but at least one.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (total as f64 * percent / 100.0) as usize,
        }
        .max(1)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum KeyDecision {
    Accept,
    Reject,
    Delete,
}

impl KeyDecision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Accept => "accept",
            Self::Reject => "reject",
            Self::Delete => "delete",
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Response {
    /// The request failed, and nothing follows. `usage` means that the request itself was wrong.
    Error {
        message: String,
        usage: bool,
    },
    NoMatch,
    Matched(Vec<NodeId>),
    /// The job is on disk. `minions` is in id order, each with its index into `sites`.
    Started {
        jid: JobId,
        sites: Vec<SitePath>,
        minions: Vec<(NodeId, u32)>,
    },
    /// News of minions, by their index in `Started`.
    Progress(Vec<(u32, Progress)>),
    /// Every minion has had its `Progress::Ended`, and the outcomes are on disk.
    Done,
    Value {
        value: Value,
        retcode: i32,
    },
    /// `master_finger` is the CA's fingerprint.
    Keys {
        master_finger: Fingerprint,
        keys: Vec<KeyInfo>,
    },
    Token(String),
    /// Oldest first.
    Cas(Vec<CaStatus>),
    Tree(Tree),
    Running(Vec<RunningJob>),
    Library(Answer),
    /// A line that a runner prints on its way.
    Line(String),
    /// Why a runner's answer is less than was asked for.
    Warning(String),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Progress {
    /// In a batch: the minion's turn has come.
    #[serde(rename = "1")]
    Released,
    #[serde(rename = "2")]
    Running,
    /// The node waits no longer for this minion. Sent exactly once for each.
    ///
    /// `Queued`: it is out of reach, and the job will start if it comes back within the TTL.
    /// `Unknown`: it is silent or was lost; the job may have run, or may still start.
    /// `Cancelled`: it is out of reach and the job was withdrawn.
    #[serde(rename = "3")]
    Ended(Outcome),
    /// In a batch that was halted: takes the place of `Ended(Cancelled)` where the turn never came.
    #[serde(rename = "4")]
    Skipped,
    /// Of a stock syndic: the last word on a minion below it.
    #[serde(rename = "5")]
    Guest(NodeId, Outcome),
    /// Of a stock syndic: takes the place of `Ended` once its minions are accounted for.
    #[serde(rename = "6")]
    Dissolved,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum KeyState {
    Accepted,
    Pending,
    Rejected,
    Denied,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct KeyInfo {
    pub id: NodeId,
    pub state: KeyState,
    pub role: Role,
    pub site: SitePath,
    pub fingerprint: Fingerprint,
    /// SubjectPublicKeyInfo, DER.
    pub public_key: bytes::Bytes,
}

/// The tree from the asked relay's site downward, parents before their children.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Tree {
    pub asked: NodeId,
    pub sites: Vec<TreeSite>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct TreeSite {
    pub path: SitePath,
    /// The minions of this site itself, connected or not.
    pub minions_known: usize,
    pub minions_connected: usize,
    pub relays: Vec<TreeRelay>,
    /// What the asked relay holds for the minions of this site itself.
    pub waiting: Waiting,
}

/// Jobs that wait for minions that are out of reach, whether those are down or a link is cut.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Waiting {
    pub jobs: usize,
    /// Their outcomes of these two kinds, one for each job and minion.
    pub queued: usize,
    pub unknown: usize,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct TreeRelay {
    pub id: NodeId,
    /// `None` without a `topology.yaml`.
    pub address: Option<Address>,
    pub reachable: bool,
    /// The minions attached to it.
    pub minions: usize,
    /// Its links to the relays of the parent site, with the round-trip time of those that are up.
    pub links: Vec<(NodeId, Option<Duration>)>,
    /// Unless it is reachable: since it was lost, or since the asked relay started, whichever is later.
    pub cut_for: Option<Duration>,
    /// As it last said. `None` if that is empty, or the relay is out of reach.
    pub outbox: Option<OutboxStatus>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct RunningJob {
    pub job: Job,
    /// The job's current child process, or else the node.
    pub pid: u32,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0, 0, 0, 0, VERSION];
    crate::codec::pack_into(&mut frame, message);
    let length = u32::try_from(frame.len() - 4).unwrap_or(u32::MAX);
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

/// Decodes a frame whose length has been taken off.
pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> io::Result<T> {
    match frame.split_first() {
        Some((&VERSION, body)) => crate::codec::unpack(body).map_err(io::Error::other),
        _ => Err(io::Error::other(
            "the command line and the running node are different releases; restart the node after upgrading",
        )),
    }
}

pub fn send(socket: &mut impl Write, request: &Request) -> io::Result<()> {
    socket.write_all(&encode(request))
}

pub fn receive(socket: &mut impl Read) -> io::Result<Response> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    // Memory follows the bytes that arrive, not the length that is claimed.
    let (mut frame, length) = (Vec::new(), u64::from(u32::from_be_bytes(length)));
    if (socket.take(length).read_to_end(&mut frame)? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    decode(&frame)
}
