//! Events, as they climb the tree and as relays keep them.

use std::net::IpAddr;

use brine_value::{Map, map};
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Malformed};
use crate::{JobId, NodeId, SitePath};

pub const MAX_TAG_BYTES: usize = 1024;
/// An event's data, packed. A minion's own return may be as large as any other.
pub const MAX_DATA_BYTES: usize = 1 << 20;
/// In one message from a minion.
pub const MAX_FIRED_AT_ONCE: usize = 256;

/// The words after `salt/` that only a master says.
const MASTERS_SUBJECTS: [&str; 13] = [
    "auth",
    "batch",
    "cloud",
    "event",
    "fileserver",
    "key",
    "master",
    "netapi",
    "presence",
    "reactor",
    "run",
    "stats",
    "wheel",
];

/// Tells an event from all others of its sender, by whichever way it comes.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Serial {
    /// Chosen at random by a sender that has lost count.
    pub series: u64,
    pub number: u64,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Kind {
    #[serde(rename = "1")]
    Minion,
    /// The return of a job that a minion started itself, by its schedule or by `call`.
    #[serde(rename = "2")]
    Return,
    #[serde(rename = "3")]
    Relay,
}

/// An event as its sender made it.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Fired {
    pub serial: Serial,
    pub kind: Kind,
    /// By the sender's clock.
    pub unix_micros: u64,
    /// The job that it comes from, by which a loop of reactions is noticed.
    pub cause: Option<JobId>,
    pub tag: String,
    /// A packed map.
    pub data: Bytes,
}

/// The sender, as the relay that took the event knew it.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Origin {
    pub id: NodeId,
    /// `None` within one process.
    pub address: Option<IpAddr>,
    pub site: SitePath,
}

#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Event {
    pub origin: Origin,
    pub fired: Fired,
}

/// An event in a relay's log. It may stand there twice, once for each reason.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Logged {
    pub event: Event,
    /// It is for the reactor: this relay had not heard it, and no sibling had reacted to it.
    pub is_news: bool,
    /// It is for the parents and siblings.
    pub goes_on: bool,
}

/// Consecutive numbers of one series.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Span {
    pub series: u64,
    pub first: u64,
    pub last: u64,
}

/// What a relay remembers of one sender's events, with the span that grew last at the end.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Marks {
    pub heard: Vec<Span>,
    pub passed_on: Vec<Span>,
}

/// How far the reactor is in the log. What it had begun by then is never begun again.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct ReactorMark {
    pub position: u64,
    /// The tags of the events whose reactions had not ended.
    pub under_way: Vec<String>,
}

impl Fired {
    pub fn bytes(&self) -> usize {
        const OVERHEAD_BYTES: usize = 128;
        OVERHEAD_BYTES + self.tag.len() + self.data.len()
    }
}

impl Event {
    /// What listeners and reactors get. The sender has no say in who it is.
    pub fn payload(&self) -> Result<Map, Malformed> {
        let (Origin { id, address, site }, fired) = (&self.origin, &self.fired);
        let mut data: Map = codec::unpack(&fired.data)?;
        if fired.kind != Kind::Relay {
            data.set("id", id.as_str());
            data.set("ts", fired.unix_micros / 1_000_000);
        }
        data.set("_stamp", stamp(fired.unix_micros));
        let address = address.map(|address| address.to_canonical().to_string());
        data.set("_origin", map! { "id" => id.as_str(), "address" => address, "site" => site.name() });
        Ok(data)
    }
}

/// A time as `_stamp` has it.
pub fn stamp(unix_micros: u64) -> String {
    let time = i64::try_from(unix_micros).ok().and_then(|micros| Timestamp::from_microsecond(micros).ok());
    time.unwrap_or_default().strftime("%Y-%m-%dT%H:%M:%S.%6f+00:00").to_string()
}

/// What a master makes of a minion's return.
pub fn return_data(job: &crate::Job, id: &NodeId, value: brine_value::Value, retcode: i32) -> Map {
    map! {
        "cmd" => "_return",
        "id" => id.as_str(),
        "success" => retcode == 0,
        "return" => value,
        "retcode" => retcode,
        "jid" => job.jid.to_string(),
        "fun" => job.function_value(),
        "fun_args" => job.arguments_value(),
        "user" => job.user.as_str(),
    }
}

/// Whether a tag imitates neither a master nor another minion.
pub fn may_fire(id: &NodeId, tag: &str) -> bool {
    let is_own = |named: &str| named == id.as_str();
    tag.len() <= MAX_TAG_BYTES
        && !tag.contains(char::is_control)
        && match tag.split('/').collect::<Vec<_>>()[..] {
            // A reactor's `*` also matches slashes, so a free ending could pass for that of another tag.
            ["salt", "job", _, "prog", named, step] => is_own(named) && step.parse::<u64>().is_ok(),
            ["salt", "job", _, "start", named] => is_own(named) && named != "new",
            ["salt", "minion" | "syndic", _, _, .., "start"] => false,
            ["salt", "state_result", _, named, ..] => is_own(named),
            ["salt", "minion" | "beacon" | "syndic", named, ..] => is_own(named),
            ["salt", "job", ..] | ["syndic", _, ..] | [""] => false,
            ["salt", subject, ..] => !MASTERS_SUBJECTS.contains(&subject),
            ["minion", "refresh", ..] => false,
            [word] => word.parse::<JobId>().is_err(),
            _ => true,
        }
}

pub fn return_tag(jid: JobId, id: &NodeId) -> String {
    format!("salt/job/{jid}/ret/{id}")
}

/// The job whose return from this minion has the tag.
pub fn returned_job(id: &NodeId, tag: &str) -> Option<JobId> {
    let (jid, named) = tag.strip_prefix("salt/job/")?.split_once("/ret/")?;
    jid.parse().ok().filter(|_| named == id.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minion_fires_only_in_its_own_name() {
        let id = "web1".parse().unwrap();
        for tag in
            ["app/deployed", "minion_start", "salt/beacon/web1/load/", "salt/job/1/prog/web1/0", "salt/app"]
        {
            assert!(may_fire(&id, tag), "{tag}");
        }
        let others = [
            "salt/minion/web2/start",
            "salt/beacon/web10/load/",
            "salt/job/1/prog/web2/0",
            "syndic/a/b",
            "salt/job/1/prog/web1/ret/db1",
            "salt/minion/web1/db1.prod/start",
        ];
        let masters = ["salt/auth", "salt/key", "salt/run/1/ret", "salt/job/1/new", "salt/job/1/ret/web1"];
        for tag in others.into_iter().chain(masters).chain(["20260102030405000123", ""]) {
            assert!(!may_fire(&id, tag), "{tag}");
        }
    }
}
