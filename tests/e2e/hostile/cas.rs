//! Hand-overs that the tree did not make, and a CA's key in the wrong hands.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use brine_pki::{Applicant, Authority, Credentials, PkiFolder};
use brine_proto::keys::{Application, Verdict};
use brine_proto::wire::{ALPN, Close, Down, Presence, Up};
use brine_proto::{Moment, Role};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;

use super::peer::{Impostor, Peer};
use super::{accepted_record, assert_answers, credentials_of, take_over};
use crate::fleet::{Fleet, Node, Region, wait_until};

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// The same node, as certified by the CA in this folder.
fn certified_by(folder: &PkiFolder, real: &Credentials) -> Credentials {
    let ca = folder.authority().unwrap().unwrap();
    let issued = ca.issue(&accepted_record(real), now(), Duration::from_secs(3600)).unwrap();
    Credentials::new(real.key.clone(), issued.into(), Arc::new(ca.trust().clone())).unwrap()
}

fn copy_of_ca(fleet: &Fleet, master: &Node) -> (PkiFolder, Node) {
    let thief = fleet.relay("thief");
    thief.copy_ca_from(master);
    (thief.pki(), thief)
}

/// Hands over to a CA of the folder's own, and retires the rest.
fn take_own_way(folder: &PkiFolder) {
    let (certificate, key) = Authority::generate(now()).unwrap();
    let current = || folder.authority().unwrap().unwrap();
    folder.rotate(&current(), &Authority::from_pem(&certificate, &key).unwrap()).unwrap();
    folder.pin(&current().retire_others().unwrap()).unwrap();
}

#[test]
fn a_retired_cas_key_opens_no_link_and_loses_those_that_it_had() {
    let Region { top, syndic, minions: [rogue, _web], fleet } = &Region::start(["rogue", "web1"]);
    let ((stolen, _thief), real, port) = (copy_of_ca(fleet, top), take_over(rogue), fleet.port("eu-1"));
    let forged = certified_by(&stolen, &real);
    let linked = Peer::join(port, &forged);
    top.rotate_ca();
    top.wait_for_stragglers(&["rogue"]);
    assert!(linked.is_open());
    top.brine("key -y --retire-ca --force").succeeds();
    linked.assert_closed(Close::Retired, "retired CA");

    let as_syndic = certified_by(&stolen, &credentials_of(syndic));
    for (port, forged) in [(port, &forged), (fleet.port("top"), &as_syndic)] {
        let mut peer = Peer::dial(port, Some(forged));
        peer.send(&Up::Clock(Moment(0)));
        peer.assert_closed(Close::Retired, "retired CA");
    }
    take_own_way(&stolen);
    let rival = Peer::try_dial(port, Some(&certified_by(&stolen, &real)), ALPN);
    let refusal = rival.map_or_else(|error| error, |peer| peer.ended()).to_string();
    assert!(refusal.contains("not from our CA"), "{refusal}");
    assert_answers(top, "web1");
}

#[test]
fn a_stock_minion_that_a_stolen_key_planted_goes_with_the_retirement() {
    let Region { top, syndic, fleet, .. } = &Region::start(["web1"]);
    let ((stolen, _thief), mut sibling) = (copy_of_ca(fleet, top), credentials_of(syndic));
    sibling.identity.id = "eu-9".parse().unwrap();
    let pem = include_bytes!("../../../crates/classic/tests/classic/fixtures/minion.pub");
    let mut record = accepted_record(&sibling);
    record.public_key = SubjectPublicKeyInfoDer::from_pem_slice(pem).unwrap().to_vec().into();
    (record.name.id, record.role) = ("planted".parse().unwrap(), Role::Minion);
    record.name.key = brine_pki::fingerprint(&record.public_key);
    let certificate =
        stolen.authority().unwrap().unwrap().issue(&record, now(), Duration::ZERO).unwrap().into();
    let member = brine_pki::member_of(&record);
    let mut peer = Peer::join(fleet.port("eu-1"), &certified_by(&stolen, &sibling));
    peer.send(&Up::Presence(vec![Presence::Known {
        member,
        connected: false,
        certificate,
        grains: None,
        number: None,
    }]));
    let known = || syndic.json("tree")["sites"][0]["minions_known"].clone();
    wait_until("the syndic to believe it", || known() == 2);

    top.rotate_ca();
    top.brine("key -y --retire-ca --force").succeeds();
    wait_until("the syndic to drop it", || known() == 1);
    top.wait_for_minions(&["web1"]);
}

#[test]
fn a_copy_of_a_masters_own_key_gets_no_certificate_and_can_be_revoked() {
    let Region { top, syndic, fleet, .. } = &Region::start(["web1"]);
    let key = top.pki().key().unwrap().unwrap();
    top.rotate_ca();
    let application = Application {
        id: "top".parse().unwrap(),
        role: Role::Master,
        public_key: key.public_key().into(),
        asked_at: "global".parse().unwrap(),
        move_from: None,
        token: None,
        predecessor: None,
        adoption: None,
    };
    let mut peer = Peer::dial(fleet.port("top"), None);
    peer.send(&Up::Apply(Applicant::sign(&application, &key).unwrap()));
    let answer = peer.next();
    assert!(matches!(answer, Some(Down::Verdict { verdict: Verdict::Refused(_), .. })), "{answer:?}");

    let mut own = credentials_of(syndic);
    (own.identity.id, own.identity.role, own.identity.site) =
        (application.id, Role::Master, application.asked_at);
    (own.identity.key, own.key) = (key.fingerprint(), key.into());
    let own = certified_by(&top.pki(), &own);
    top.stop();
    fs_err::remove_file(top.pki_dir().join("node.key")).unwrap();
    top.start();
    top.wait_for_minions(&["web1"]);
    top.stop();
    let _impostor = Impostor::listen(fleet.port("top"), &own, ALPN);
    syndic.wait_for_log(&format!("the key of top at {} is revoked", fleet.address("top")));
}

#[test]
fn no_child_can_introduce_a_ca_even_with_the_current_key() {
    let Region { top, syndic, minions: [rogue, _web], fleet } = &Region::start(["rogue", "web1"]);
    let ((stolen, _thief), real, port) = (copy_of_ca(fleet, top), take_over(rogue), fleet.port("eu-1"));
    let stranger = PkiFolder::new(&fleet.path("stranger"));
    stranger.create_authority(now()).unwrap();
    [&stolen, &stranger].into_iter().for_each(take_own_way);
    let shown = [
        (certified_by(&stranger, &real).chain(), "but this node has pinned"),
        (credentials_of(syndic).chain(), "another certificate than that of rogue"),
        (Vec::new(), "it showed no certificate"),
    ];
    for (chain, reason) in shown {
        let mut peer = Peer::join(port, &real);
        peer.send(&Up::Chain(chain));
        peer.assert_expelled(reason);
    }
    let mut peer = Peer::join(port, &real);
    peer.send(&Up::Holds(real.identity.member(), 1));
    peer.assert_expelled("that no minion may send");

    // The key opens a link while it is trusted, as it would with no hand-over. The tree goes its own way.
    let forged = certified_by(&stolen, &real);
    let mut peer = Peer::join(port, &forged);
    peer.send(&Up::Chain(forged.chain()));
    assert_answers(top, "web1");
    assert!([top, syndic].iter().all(|relay| !relay.pki().trust().unwrap().unwrap().has_history()));
    top.rotate_ca();
    peer.assert_closed(Close::Retired, "retired CA");
    assert_answers(top, "web1");
}

#[test]
fn a_minion_takes_no_forged_or_replayed_hand_over_from_a_relay() {
    let Region { top, syndic, minions: [victim], fleet } = &Region::start(["web1"]);
    let ((stolen, _thief), before) = (copy_of_ca(fleet, top), credentials_of(syndic));
    top.rotate_ca();
    top.wait_for_stragglers(&[]);
    let unretired = Credentials { trust: credentials_of(syndic).trust, ..before.clone() };
    top.brine("key -y --retire-ca").succeeds();
    victim.wait_for_retirement(0);
    take_own_way(&stolen);
    let (rival, real) = (certified_by(&stolen, &before), take_over(syndic));
    let pinned = fs_err::read(victim.pki_dir().join("ca.crt")).unwrap();
    let newcomer = fleet.minion("new", "eu-1").with("master_finger", real.trust.fingerprint().to_string());
    victim.stop();

    let handshakes = [
        (victim, &before, "is from a retired CA"),
        (victim, &unretired, "is from a retired CA"),
        (victim, &rival, "but this node has pinned"),
        (&newcomer, &unretired, "is from an older CA than master_finger"),
    ];
    let meet = |node: &Node, index: usize, credentials: &Credentials| {
        let name = format!("impostor-{index}");
        let impostor = Impostor::listen(fleet.port(&name), credentials, ALPN);
        // Or else it would go to the relay that it remembers.
        let _ = fs_err::remove_file(node.pki_dir().join("relays"));
        node.set("master", fleet.address(&name)).start();
        (impostor, fleet.address(&name))
    };
    for (index, (node, credentials, reason)) in handshakes.into_iter().enumerate() {
        let (_impostor, address) = meet(node, index, credentials);
        wait_until(&format!("{} to say that the relay {reason}", node.id), || {
            node.log().lines().any(|line| line.contains(&address) && line.contains(reason))
        });
        node.stop();
    }

    // Its own relay has a good certificate, but no CA's key.
    let stranger = PkiFolder::new(&fleet.path("stranger"));
    stranger.create_authority(now()).unwrap();
    (0..2).for_each(|_| take_own_way(&stranger));
    let spliced = vec![
        real.certificate.clone(),
        certified_by(&stranger, &real).chain()[1].clone(),
        real.chain()[2].clone(),
    ];
    let (mut impostor, _) = meet(victim, handshakes.len(), &real);
    for chain in [rival.chain(), unretired.chain(), spliced] {
        let (mut peer, _) = impostor.accept();
        peer.send(&Down::Chain(chain));
        peer.assert_closed(Close::Finished, "finished");
    }
    assert_eq!(fs_err::read(victim.pki_dir().join("ca.crt")).unwrap(), pinned);
}
