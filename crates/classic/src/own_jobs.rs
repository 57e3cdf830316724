//! The jobs that the server publishes for itself. What an answer is about is written in its job id.

use std::fmt;

use brine_proto::JobId;
use brine_value::{Map, Value, map};

use crate::audience::SubscriberId;
use crate::secrets::since_epoch;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum OwnJob {
    /// Sent to one subscriber, whose answer tells who it is.
    Probe(SubscriberId),
    Grains,
    Find(JobId),
    Terminate(JobId),
    Kill(JobId),
}

impl OwnJob {
    pub fn parse(jid: &str) -> Option<Self> {
        let [stem, kind, detail] = jid.splitn(4, '_').collect::<Vec<_>>()[..] else { return None };
        Some(match kind {
            "probe" => Self::Probe(SubscriberId(u64::from_str_radix(detail, 16).ok()?)),
            "grains" => Self::Grains,
            "find" => Self::Find(stem.parse().ok()?),
            "term" => Self::Terminate(stem.parse().ok()?),
            "kill" => Self::Kill(stem.parse().ok()?),
            _ => return None,
        })
    }

    /// All of a publication but its target.
    pub fn fields(self) -> Map {
        let (function, argument) = match self {
            Self::Probe(_) => ("test.ping", None),
            Self::Grains => ("grains.items", None),
            Self::Find(jid) => ("saltutil.find_job", Some(jid)),
            Self::Terminate(jid) => ("saltutil.term_job", Some(jid)),
            Self::Kill(jid) => ("saltutil.kill_job", Some(jid)),
        };
        let arguments: Value = argument.map(|jid| jid.to_string()).into_iter().collect();
        map! { "jid" => self.to_string(), "fun" => function, "arg" => arguments, "user" => "root" }
    }
}

/// Never the same twice, since a minion skips an id that it has seen. Syndics want twenty digits in front.
impl fmt::Display for OwnJob {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let now = JobId::next(None, since_epoch().as_millis() as u64, fastrand::u16(..));
        let (stem, kind, detail) = match *self {
            Self::Probe(subscriber) => (now, "probe", subscriber.0),
            Self::Grains => (now, "grains", fastrand::u64(..)),
            Self::Find(jid) => (jid, "find", fastrand::u64(..)),
            Self::Terminate(jid) => (jid, "term", fastrand::u64(..)),
            Self::Kill(jid) => (jid, "kill", fastrand::u64(..)),
        };
        write!(formatter, "{stem}_{kind}_{detail:x}")
    }
}
