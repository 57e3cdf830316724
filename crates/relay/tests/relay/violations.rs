//! A link speaks only for its own subtree, and commands flow only downward.

use brine_proto::Outcome;
use brine_proto::wire::Down;
use brine_relay::{Below, LinkId, Output, Parent, Source};

use crate::support::*;

#[test]
fn one_report_for_another_site_voids_the_batch() {
    for site in ["top", "top/us", "top/europe"] {
        let (ours, theirs, mut relay) = (member("a", "top/eu"), member("b", site), master());
        let link = attach_behind(&mut relay, 1, "eu-1", &ours);
        relay.issue(START, &parcel(1, "top-1"), terms(), vec![ours.clone(), theirs.clone()]);
        poll_synced(&mut relay, START);
        let mut both = batch("top-1", &ours, success(), true);
        both.reports.extend(batch("top-1", &theirs, success(), true).reports);
        assert!(relay.batch_received(START, link, both).unwrap_err().0.contains(site));
        assert_eq!(poll_synced(&mut relay, at(100)), []);
    }
}

#[test]
fn a_syndic_cannot_answer_for_a_minion_by_claiming_it() {
    let (impostor, mut relay) = (member("a", "top/eu"), master());
    let link = attach_behind(&mut relay, 1, "eu-1", &impostor);
    relay.issue(START, &parcel(1, "top-1"), terms(), vec![member("a", "top/us")]);
    relay.batch_received(START, link, batch("top-1", &impostor, success(), true)).unwrap();
    assert_eq!(progress(poll(&mut relay, START)), [Outcome::Queued]);
}

#[test]
fn minions_and_relays_cannot_speak_as_each_other() {
    let (a, mut relay) = (member("a", "top/eu"), master());
    let (minion, syndic) = (attach(&mut relay, 1, &a), attach_behind(&mut relay, 2, "eu-1", &a));
    let mut empty = batch("top-1", &a, success(), true);
    assert!(relay.batch_received(START, minion, empty.clone()).is_err());
    empty.reports.clear();
    assert!(relay.batch_received(START, minion, empty).is_err());
    assert!(relay.minion_reported(START, syndic, jid(1), id("top-1"), success()).is_err());
    for outcome in [Outcome::Queued, Outcome::Unknown] {
        assert!(relay.minion_reported(START, minion, jid(1), id("top-1"), outcome).is_err());
    }
}

#[test]
fn a_siblings_job_reaches_only_attached_minions() {
    let (own, below, mut relay) = (member("eu-1", "top/eu"), member("b", "top/eu/paris"), syndic());
    relay.parent_up(LinkId(1), Parent { id: id("eu-2"), source: Source::Sibling, is_master: false });
    relay.child_up(START, LinkId(2), child("eu-1", Below::OwnMinion(own.clone())));
    attach_behind(&mut relay, 3, "paris-1", &below);
    relay.dispatched(START, LinkId(1), parcel(1, "eu-2"), terms(), vec![own, below]).unwrap();
    assert!(
        !poll(&mut relay, START)
            .iter()
            .any(|output| matches!(output, Output::Down(_, Down::Order { .. } | Down::Dispatch { .. })))
    );
}

#[test]
fn a_job_cannot_pose_as_ours_or_take_anothers_id() {
    let mut relay = syndic();
    assert!(relay.dispatched(START, UPLINK, parcel(1, "eu-1"), terms(), members(1)).is_err());
    relay.dispatched(START, UPLINK, parcel(1, "top-1"), terms(), members(1)).unwrap();
    assert!(relay.dispatched(START, UPLINK, parcel(1, "top-2"), terms(), members(1)).is_err());
}

#[test]
fn a_job_from_below_is_not_taken() {
    let (a, mut relay) = (member("a", "top/eu/paris"), syndic());
    let link = attach_behind(&mut relay, 1, "paris-1", &a);
    relay.dispatched(START, link, parcel(1, "paris-1"), terms(), vec![a]).unwrap();
    assert!(!relay.holds(jid(1)));
}
