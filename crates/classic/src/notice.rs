//! What the server tells its relay, and asks of it.

use brine_proto::files::{FileInfo, Names, Overview, Piece, PillarRequest};
use brine_proto::mine::Petition;
use brine_proto::wire::Member;
use brine_proto::{JobId, NodeId, Outcome, Return, Work};
use brine_value::{Map, Value};
use tokio::sync::oneshot;

use crate::PublicKey;

/// Send on it once the news is on disk, or is of no use. Dropping it makes the minion send again.
pub type Stored = oneshot::Sender<()>;

pub enum Notice {
    /// If the id has an accepted key, call [`Server::admit`](crate::Server::admit) before answering.
    LookUp(NodeId, oneshot::Sender<()>),
    /// Someone who may not hold this key asks for it to be accepted.
    Apply(NodeId, PublicKey, oneshot::Sender<Standing>),
    /// Jobs can reach it from now on.
    Arrived(Member),
    Left(Member),
    Grains(Member, Map),
    /// `origin` is the minion's word, unless we published the job. `Unknown`: it has no trace of the job.
    Outcome {
        member: Member,
        jid: JobId,
        origin: Option<NodeId>,
        outcome: Outcome,
        stored: Option<Stored>,
    },
    /// The result of `salt-call`, or of a scheduled job.
    Called {
        member: Member,
        user: String,
        work: Work,
        result: Return,
        stored: Stored,
    },
    /// Returns from below a stock syndic, under the ids that it claims for them.
    Guests {
        syndic: Member,
        jid: JobId,
        origin: Option<NodeId>,
        returns: Vec<(NodeId, Return)>,
        stored: Stored,
    },
    /// A stock syndic is waited for no longer. It passed the job on to `guests`.
    Forwarded {
        syndic: Member,
        jid: JobId,
        origin: NodeId,
        guests: Vec<NodeId>,
    },
    /// Each with its tag, and its sender: the member, or a minion that a syndic claims.
    Events {
        member: Member,
        address: std::net::IpAddr,
        events: Vec<(NodeId, String, Map)>,
        stored: Stored,
    },
    Wants(Member, Wanted, oneshot::Sender<anyhow::Result<Found>>),
    /// The minion asks for its own key to be deleted.
    Resign(Member),
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Standing {
    /// It has been admitted.
    Accepted,
    /// Also the answer to every passing fault.
    Pending,
    /// This makes a minion's process exit.
    Refused,
}

pub enum Wanted {
    Overview,
    Names {
        saltenv: String,
    },
    /// With an offset, some of its bytes from there too.
    File {
        saltenv: String,
        path: String,
        offset: Option<u64>,
    },
    Pillar(PillarRequest),
    Upload(Piece),
    Petition(Petition),
    /// Of a job that the minion has asked for.
    Returns {
        jid: String,
    },
}

pub enum Found {
    Overview(Overview),
    Names(Names),
    File(Option<(FileInfo, Vec<u8>)>),
    Pillar(Map),
    Value(Value),
    Nothing,
}
