//! Names, messages and a lone relay, for every test.

use std::time::Duration;

use brine_proto::wire::{Batch, Down, Member, Parcel, Report, Terms};
use brine_proto::{Fingerprint, JobId, Moment, NodeId, Outcome, PeerClock, Return};
use brine_relay::{Below, Child, DEFAULT_TTL, LinkId, Output, Parent, Relay, Source, first_terms};

pub const START: Moment = Moment(0);
pub const UPLINK: LinkId = LinkId(u64::MAX);

pub fn at(millis: u64) -> Moment {
    Moment(millis * 1000)
}

pub fn id(name: &str) -> NodeId {
    name.parse().unwrap()
}

pub fn member(name: &str, site: &str) -> Member {
    Member { id: id(name), key: Fingerprint([1; 32]), site: site.parse().unwrap(), kind: Default::default() }
}

/// In id order.
pub fn members(count: usize) -> Vec<Member> {
    (0..count).map(|number| member(&format!("m{number:05}"), "top/eu")).collect()
}

pub fn jid(number: u64) -> JobId {
    JobId::next(None, number, 0)
}

pub fn parcel(number: u64, origin: &str) -> Parcel {
    Parcel { jid: jid(number), origin: id(origin), body: Default::default(), for_syndics: Vec::new() }
}

pub fn terms() -> Terms {
    first_terms(START, DEFAULT_TTL)
}

pub fn result(retcode: i32) -> Return {
    Return { retcode, data: Default::default() }
}

pub fn success() -> Outcome {
    Outcome::Returned(result(0))
}

/// Job 1's news of one minion.
pub fn batch(origin: &str, member: &Member, outcome: Outcome, from_minion: bool) -> Batch {
    let report = Report { jid: jid(1), member: member.clone(), outcome, from_minion };
    Batch { serial: 1, origin: id(origin), reports: vec![report], only_via: None }
}

pub fn child(name: &str, kind: Below) -> Child {
    Child { id: id(name), kind, clock: PeerClock { theirs: START, ours: START }, round_trip: Duration::ZERO }
}

pub fn master() -> Relay {
    Relay::new(id("top-1"), Vec::new())
}

/// `eu-1`, linked to `top-1` by [`UPLINK`].
pub fn syndic() -> Relay {
    let mut relay = Relay::new(id("eu-1"), Vec::new());
    relay.parent_up(UPLINK, Parent { id: id("top-1"), source: Source::Parent, is_master: true });
    relay
}

pub fn attach(relay: &mut Relay, link: u64, member: &Member) -> LinkId {
    relay.child_up(START, LinkId(link), child(member.id.as_str(), Below::Minion(member.clone())));
    LinkId(link)
}

/// Links a syndic of the member's site, which announces it.
pub fn attach_behind(relay: &mut Relay, link: u64, syndic: &str, member: &Member) -> LinkId {
    relay.child_up(START, LinkId(link), child(syndic, Below::Syndic(member.site.clone())));
    relay.member_arrived(START, LinkId(link), member.clone());
    LinkId(link)
}

pub fn poll(relay: &mut Relay, now: Moment) -> Vec<Output> {
    relay.poll(now);
    std::iter::from_fn(|| relay.next_output()).collect()
}

/// Polls with a disk that syncs at once. The commits are left out.
pub fn poll_synced(relay: &mut Relay, now: Moment) -> Vec<Output> {
    let mut outputs = poll(relay, now);
    while let Some(index) = outputs.iter().position(|output| matches!(output, Output::Commit(..))) {
        if let Output::Commit(serial, _) = outputs.remove(index) {
            relay.committed(now, serial);
        }
        outputs.extend(poll(relay, now));
    }
    outputs
}

pub fn count_orders(outputs: &[Output]) -> usize {
    outputs.iter().filter(|output| matches!(output, Output::Down(_, Down::Order { .. }))).count()
}

pub fn progress(outputs: Vec<Output>) -> Vec<Outcome> {
    let outcome = |output| if let Output::Progress(_, _, outcome) = output { Some(outcome) } else { None };
    outputs.into_iter().filter_map(outcome).collect()
}
