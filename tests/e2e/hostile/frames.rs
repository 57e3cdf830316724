//! Bytes that are no message, or too much of one.

use brine_proto::frame::{self, HEADER_BYTES};
use brine_proto::wire::{Down, MAX_GRAINS_BYTES, Up};
use brine_proto::{Outcome, Return};
use serde_json::json;

use super::peer::Peer;
use super::{assert_answers, issue, take_over};
use crate::fleet::Region;

fn header(stored_bytes: usize, unpacked_bytes: usize) -> Vec<u8> {
    [stored_bytes, unpacked_bytes].iter().flat_map(|&bytes| (bytes as u32).to_be_bytes()).collect()
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&header(body.len(), body.len()), body].concat()
}

/// `[[[…null…]]]` in MessagePack.
fn nested_lists(depth: usize) -> Vec<u8> {
    [vec![0x91; depth], vec![0xc0]].concat()
}

/// `{"a": …}` in MessagePack.
fn one_grain(value: &[u8]) -> Up {
    Up::Grains([b"\x81\xa1a", value].concat().into())
}

/// The syndic kept its own link, and serves its other minion.
#[track_caller]
fn assert_unharmed(region: &Region<2>) {
    assert_answers(&region.top, "web1");
    assert!(!region.syndic.log().contains("lost the link to top"));
    assert!(!region.minions[0].log().contains("lost the link"));
}

#[test]
fn a_bad_frame_costs_its_sender_the_link_and_nobody_else_anything() {
    let region = Region::start(["web1", "rogue"]);
    let (rogue, port) = (take_over(&region.minions[1]), region.fleet.port("eu-1"));
    let bomb = frame::encode(&Up::Grains(vec![0; 128 << 20].into()), 0);
    let squeezed = &bomb[HEADER_BYTES..];
    let mut random = fastrand::Rng::with_seed(7);
    let noise: Vec<_> = (0..4096).map(|_| random.u8(..)).collect();
    // An outcome whose fields are a map, so that the reader must skip the one it does not know.
    let unknown_field = [b"\x81\xa13\x81\xa1x".as_slice(), &nested_lists(30_000)].concat();
    for (bytes, reason) in [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "above the limit"),
        (framed(&noise), "malformed"),
        (framed(&[]), "malformed"),
        (framed(b"\x81\xa299\xc0"), "malformed"),
        // A list that claims four billion items.
        (framed(b"\x81\xa15\xdd\xff\xff\xff\xff"), "malformed"),
        (framed(&unknown_field), "malformed"),
        (header(u32::MAX as usize, u32::MAX as usize), "above the limit"),
        (header(2, 1), "contradicts itself"),
        (bomb.clone(), "above the limit"),
        ([&header(squeezed.len(), 30_000), squeezed].concat(), "bad compressed data"),
        ([header(noise.len(), 30_000), noise.clone()].concat(), "bad compressed data"),
    ] {
        for write in [Peer::write, Peer::write_report] {
            let mut peer = Peer::join(port, &rogue);
            write(&mut peer, &bytes);
            peer.assert_expelled(reason);
        }
        let mut stranger = Peer::dial(port, None);
        stranger.write(&bytes);
        stranger.assert_expelled(reason);
    }
    let mut peer = Peer::join(port, &rogue);
    peer.write_report(&frame::encode(&one_grain(b"\xc0"), usize::MAX));
    peer.assert_expelled("a control message among its reports");
    assert_unharmed(&region);
}

#[test]
fn bad_grains_stop_at_the_first_relay_and_extreme_ones_pass_all() {
    let region = Region::start(["web1", "rogue"]);
    let (rogue, port) = (take_over(&region.minions[1]), region.fleet.port("eu-1"));
    let text =
        |bytes: usize| [b"\xdb".as_slice(), &(bytes as u32).to_be_bytes(), &vec![b'x'; bytes]].concat();
    for (grains, reason) in [
        (one_grain(&nested_lists(500_000)), "nested more than"),
        (one_grain(&text(MAX_GRAINS_BYTES)), "above the limit"),
        (Up::Grains([&b"\xde\x27\x11"[..], &[0; 2 * 10_001]].concat().into()), "more than 10000 grains"),
        (Up::Grains(nested_lists(1).into()), "its grains are a malformed"),
    ] {
        let mut peer = Peer::join(port, &rogue);
        peer.send(&grains);
        peer.assert_expelled(reason);
    }
    // What the syndic takes, the master must take from it.
    let mut peer = Peer::join(port, &rogue);
    for (value, target) in [(text(MAX_GRAINS_BYTES - 8), "a:x*"), (nested_lists(100), "a:[[]*")] {
        peer.send(&one_grain(&value));
        region.top.wait_for_json(&format!("exec --preview-target -G '{target}'"), &json!(["rogue"]));
    }
    assert_unharmed(&region);
}

#[test]
fn an_unreadable_return_spoils_no_other() {
    let region = Region::start(["web1", "rogue"]);
    let mut peer = Peer::join(region.fleet.port("eu-1"), &take_over(&region.minions[1]));
    for data in [nested_lists(500_000), b"\xdd\xff\xff\xff\xff".to_vec(), vec![0xc1]] {
        let jid = issue(&region.top, "'*' test.ping");
        peer.hear(|message| matches!(message, Down::Order { .. }).then_some(()));
        let outcome = Outcome::Returned(Return { retcode: 0, data: data.into() });
        peer.send(&Up::Outcome { jid, origin: "top".parse().unwrap(), outcome });
        let statuses = json!({"rogue": "returned", "web1": "returned"});
        region.top.wait_for_json(&format!("run jobs.status {jid}"), &statuses);
        let returns = region.top.json(&format!("run jobs.lookup_jid {jid}"));
        assert_eq!(returns["web1"], true);
        assert!(returns["rogue"].as_str().unwrap().contains("cannot be read"), "{returns}");
    }
    assert_unharmed(&region);
}

/// It takes the 20 seconds that a relay gives a frame.
#[test]
fn a_stalled_frame_holds_up_nobody_and_ends_its_link() {
    let region = Region::start(["web1", "rogue"]);
    let port = region.fleet.port("eu-1");
    let mut in_a_body = Peer::join(port, &take_over(&region.minions[1]));
    in_a_body.write_report(&[header(64 << 20, 64 << 20), vec![0; 100]].concat());
    let mut in_a_header = Peer::dial(port, None);
    in_a_header.write(&[0; 3]);
    let silent = Peer::dial(port, None);

    // A return that is large enough to need a share of the memory that the stalled frame has claimed.
    let large = region.top.exec("web1 cmd.run 'printf %0200000d 0'");
    assert_eq!(large["web1"].as_str().map(str::len), Some(200_000));
    in_a_body.assert_expelled("too slowly");
    in_a_header.assert_expelled("too slowly");
    assert!(matches!(silent.ended(), brine_quic::LinkError::ClosedByPeer { .. }));
    assert_unharmed(&region);
}
