//! Peers without a certificate.

use brine_proto::keys::{SignedApplication, Verdict};
use brine_proto::wire::{Close, Down, Up};
use brine_proto::{Moment, codec, frame};
use brine_quic::LinkError;
use serde_json::json;

use super::peer::Peer;
use super::{application, assert_answers, returned, unissued_jid};
use crate::fleet::{Region, wait_until};

/// What a relay allows from one address.
const MAX_STRANGERS_PER_ADDRESS: usize = 512;

#[test]
fn a_stranger_may_send_one_application_and_nothing_else() {
    let region = Region::start(["web1"]);
    let port = region.fleet.port("eu-1");
    let Up::Apply(signed) = application("forger", "global/eu") else { unreachable!() };
    let Up::Apply(other) = application("other", "global/eu") else { unreachable!() };
    for (message, reason) in [
        (Up::Clock(Moment(0)), "it has no certificate"),
        (Up::Grains(codec::pack(&json!({"id": "web1"})).into()), "it has no certificate"),
        (Up::Presence(Vec::new()), "it has no certificate"),
        (Up::Keys(Vec::new()), "it has no certificate"),
        (Up::Apply(SignedApplication { signature: other.signature, ..signed }), "not signed by its key"),
        (application("elsewhere", "global"), "may not apply for elsewhere"),
        (Up::Grains(vec![0; 40_000].into()), "above the limit"),
    ] {
        let mut peer = Peer::dial(port, None);
        peer.send(&message);
        peer.assert_expelled(reason);
    }

    let outcome = Up::Outcome { jid: unissued_jid(), origin: "top".parse().unwrap(), outcome: returned("") };
    let mut peer = Peer::dial(port, None);
    peer.write(&frame::encode(&outcome, usize::MAX));
    peer.assert_expelled("it has no certificate");

    for (id, second, reason) in [
        ("first", application("second", "global/eu"), "may not apply"),
        ("third", outcome, "above the limit"),
    ] {
        let mut peer = Peer::dial(port, None);
        peer.send(&application(id, "global/eu"));
        assert!(matches!(peer.next(), Some(Down::Verdict { verdict: Verdict::Pending(_), .. })));
        peer.send(&second);
        peer.assert_expelled(reason);
    }
    assert_eq!(region.top.json("key -L")["minions_pre"], json!(["first", "third"]));
    assert_answers(&region.top, "web1");
}

#[test]
fn a_newer_wire_version_is_refused_with_the_reason() {
    let region = Region::start(["web1"]);
    let refusal = Peer::try_dial(region.fleet.port("eu-1"), None, b"brine/2").err();
    assert!(matches!(refusal, Some(LinkError::OtherVersion)), "{refusal:?}");
    region.syndic.wait_for_log("it speaks another wire version; upgrade");
    assert_answers(&region.top, "web1");
}

/// A stranger that comes too fast is turned away as one too many is. The rate's own arithmetic is tested
/// beside it, since a loaded machine cannot promise to exceed a rate.
#[test]
fn a_crowd_of_strangers_is_turned_away_and_keeps_no_minion_out() {
    let region = Region::start(["web1"]);
    let ([honest], port) = (&region.minions, region.fleet.port("eu-1"));
    let begin_a_frame = |_| {
        let mut peer = Peer::dial(port, None);
        peer.write(&[0]);
        peer
    };
    // One after another, on a loaded machine, the first would be dropped as slow before the last had come.
    let crowd: Vec<_> = std::thread::scope(|scope| {
        let dial_some = || (0..=MAX_STRANGERS_PER_ADDRESS / 32).map(begin_a_frame).collect::<Vec<_>>();
        let threads = [(); 32].map(|()| scope.spawn(dial_some));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let still_open = || crowd.iter().filter(|peer| peer.is_open()).count();
    wait_until("the crowd to be thinned", || still_open() <= MAX_STRANGERS_PER_ADDRESS);
    assert!(crowd.iter().any(|peer| !peer.is_open() && peer.ended().is_closed_with(Close::Busy)));

    honest.stop();
    honest.start();
    region.top.wait_for_minions(&["web1"]);
    assert!(!region.syndic.log().contains("lost the link to top"));
}
