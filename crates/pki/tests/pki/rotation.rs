//! The history of a tree's CAs: what may be added to it, and what is on disk meanwhile.

use std::fs;
use std::sync::Arc;

use brine_pki::{Authority, JoinToken, MAX_HISTORY_BYTES, PkiFolder, Registry, Trust};
use brine_proto::keys::KeyRecord;
use brine_proto::{Role, codec};
use bytes::Bytes;

use crate::support::*;

/// Three CAs, of which the first is retired.
const FORMAT_1: &str = include_str!("fixtures/ca-1.crt");

type History = (Vec<(Bytes, (Bytes, Bytes))>, Option<(u32, Bytes)>);

/// A master's `pki_dir`.
struct Master(tempfile::TempDir);

impl Master {
    fn new() -> Self {
        let master = Self(tempfile::tempdir().unwrap());
        master.folder().create_authority(NOW).unwrap();
        master
    }

    fn copy(&self) -> Self {
        let copy = Self(tempfile::tempdir().unwrap());
        for (from, to) in self.folder().ca_paths().iter().zip(copy.folder().ca_paths()) {
            fs::copy(from, to).unwrap();
        }
        copy
    }

    fn folder(&self) -> PkiFolder {
        PkiFolder::new(self.0.path())
    }

    fn ca(&self) -> Authority {
        self.folder().authority().unwrap().unwrap()
    }

    fn trust(&self) -> Arc<Trust> {
        Arc::new(self.folder().trust().unwrap().unwrap())
    }

    fn rotate(&self) -> &Self {
        self.folder().rotate(&self.ca(), &authority()).unwrap();
        self
    }

    fn retire(&self) -> &Self {
        self.folder().pin(&self.ca().retire_others().unwrap()).unwrap();
        self.folder().erase_retired_keys().unwrap();
        self
    }

    fn issue(&self) -> Vec<u8> {
        self.ca().issue(&record("a", Role::Minion, "top", &key()), NOW, YEAR).unwrap()
    }
}

fn history(trust: &Trust) -> History {
    codec::unpack(&trust.chain()[1][1..]).unwrap()
}

fn chain(newest: &Trust, history: &History) -> [Vec<u8>; 2] {
    [newest.certificate().to_vec(), [vec![1], codec::pack(history)].concat()]
}

#[track_caller]
fn assert_refused(trust: &Arc<Trust>, chain: &[impl AsRef<[u8]>], reason: &str) {
    let error = format!("{:#}", trust.follow(chain).unwrap_err());
    assert!(error.contains(reason), "{error}");
}

#[test]
fn a_node_follows_from_any_point_and_a_replay_takes_nothing_back() {
    let master = Master::new();
    let (mut trusts, mut certificates) = (vec![master.trust()], vec![master.issue()]);
    for step in [Master::rotate, Master::rotate, Master::retire, Master::rotate] {
        trusts.push(step(&master).trust());
        certificates.push(master.issue());
    }
    for (at, ours) in trusts.iter().enumerate() {
        for (other, theirs) in trusts.iter().enumerate() {
            let followed = ours.follow(&theirs.chain()).unwrap();
            assert_eq!(followed.chain(), trusts[at.max(other)].chain());
            assert_eq!(Arc::ptr_eq(&followed, ours), other <= at);
        }
        master.folder().pin(ours).unwrap();
        assert_eq!(master.trust().chain(), trusts[4].chain());
    }
    let verified = |trust: &Trust| -> Vec<_> {
        certificates.iter().map(|it| trust.verify(it).ok().map(|identity| identity.ca)).collect()
    };
    assert_eq!(verified(&trusts[1]), [Some(0), Some(1), None, None, None]);
    assert_eq!(verified(&trusts[4]), [None, None, Some(2), Some(2), Some(3)]);
}

#[test]
fn an_old_key_can_neither_branch_off_nor_sign_for_its_successor() {
    let master = Master::new();
    let (thief, first) = (master.copy(), master.trust());
    let (real, rival) = (master.rotate().trust(), thief.rotate().rotate().trust());
    assert_refused(&real, &rival.chain(), "but this node has pinned");
    assert!(master.folder().pin(&rival).is_err());
    let identity = first.follow(&rival.chain()).unwrap().verify(&thief.issue()).unwrap();
    assert!(first.honours(&identity, &rival) && !real.honours(&identity, &rival));

    let (mut spliced, (theirs, _)) = (history(&real), history(&rival));
    spliced.0.push((real.certificate().to_vec().into(), theirs[1].1.clone()));
    assert_refused(&real, &chain(&rival, &spliced), "is not signed by both");

    let retirement = history(&thief.retire().trust()).1.unwrap().1;
    for oldest in [1, 2, u32::MAX] {
        let forged = (history(&real).0, Some((oldest, retirement.clone())));
        assert_refused(&real, &chain(&real, &forged), "is not signed by that CA");
    }
}

#[test]
fn a_stranger_cannot_pose_as_a_forebear() {
    let (real, stranger) = (Master::new().trust(), Master::new());
    let (hand_overs, _) = history(&stranger.rotate().trust());
    let error = Trust::from_chain(&chain(&real, &(hand_overs, None))).unwrap_err();
    assert!(error.to_string().contains("is not signed by both"));
}

#[test]
fn a_hand_over_needs_each_of_its_two_signatures() {
    let master = Master::new();
    let (first, second) = (master.trust(), master.rotate().trust());
    let (certificate, (by_old, by_new)) = history(&second).0.remove(0);
    let signed =
        |a: &Bytes, b: &Bytes| chain(&second, &(vec![(certificate.clone(), (a.clone(), b.clone()))], None));
    assert!(first.follow(&signed(&by_old, &by_new)).is_ok());
    for forged in [signed(&by_old, &by_old), signed(&by_new, &by_new)] {
        assert_refused(&first, &forged, "is not signed by both");
    }
}

#[test]
fn no_altered_history_changes_who_is_trusted() {
    let master = Master::new();
    let (first, real) = (master.trust(), master.rotate().retire().trust());
    let (certificate, mut rng) = (master.issue(), fastrand::Rng::with_seed(1));
    for (part, at) in (0..2).flat_map(|part| (0..real.chain()[part].len()).map(move |at| (part, at))) {
        let mut altered: Vec<_> = real.chain().iter().map(|it| it.to_vec()).collect();
        altered[part][at] ^= rng.u8(1..);
        // A CA's dates and serial number are not signed for, and decide nothing.
        if let Ok(trust) = first.follow(&altered) {
            assert!(
                trust.fingerprint() == real.fingerprint() && trust.verify(&certificate).is_ok(),
                "{part} {at}"
            );
        }
    }
}

#[test]
fn a_ca_is_never_used_twice_and_the_history_is_bounded() {
    let master = Master::new();
    let first = master.ca();
    let error = master.rotate().ca().hand_over(&first).unwrap_err();
    assert!(error.to_string().contains("has had the CA"));
    assert!(first.hand_over(&master.ca()).unwrap_err().to_string().contains("already part of"));
    let long = [first.trust().certificate().to_vec(), vec![1; MAX_HISTORY_BYTES + 1]];
    assert_refused(&master.trust(), &long, "is above 32768 bytes");
}

#[test]
fn a_master_issues_with_the_newest_key_that_it_has_until_that_is_retired() {
    let master = Master::new();
    let (behind, ahead, name) = (master.copy(), master.copy(), applicant("a").name().clone());
    let proof = JoinToken::create(&master.ca(), NOW + 60, None, None).unwrap().prove(&name);
    behind.folder().pin(&master.rotate().trust()).unwrap();
    assert_eq!((behind.ca().number(), master.ca().number()), (0, 1));
    assert!(behind.ca().hand_over(&authority()).is_err() && behind.ca().retire_others().is_err());
    assert!(JoinToken::check(&master.ca(), &proof, &name, NOW).is_ok());

    // A key that comes before its certificate is kept.
    fs::copy(&master.folder().ca_paths()[1], &ahead.folder().ca_paths()[1]).unwrap();
    ahead.folder().erase_retired_keys().unwrap();
    assert_eq!(ahead.ca().number(), 0);

    let retired = master.retire().trust();
    [&behind, &ahead].into_iter().for_each(|other| drop(other.folder().pin(&retired).unwrap()));
    assert!(behind.folder().authority().unwrap().is_none());
    assert_eq!(ahead.ca().number(), 1);
    assert!(JoinToken::check(&ahead.ca(), &proof, &name, NOW).is_err());
}

#[test]
fn masters_agree_on_the_newest_ca_that_a_node_was_seen_with() {
    let record = record("a", Role::Minion, "top", &key());
    let mut registry = Registry::new(vec![record.clone()]);
    [2, 1].into_iter().for_each(|ca| registry.note_ca(&record.name, ca));
    registry.merge(record.clone());
    assert_eq!(registry.take_changes(), [KeyRecord { ca: 2, ..record.clone() }]);
    registry.merge(KeyRecord { ca: 3, ..record.clone() });
    assert_eq!(registry.get(&record.name).unwrap().ca, 3);
}

#[test]
fn format_1_is_read_and_a_newer_one_is_refused() {
    let master = Master::new();
    fs::write(&master.folder().ca_paths()[0], FORMAT_1).unwrap();
    let trust = master.trust();
    assert_eq!((trust.newest(), trust.has_retired(0), trust.has_retired(1)), (2, true, false));
    let mut newer: Vec<_> = trust.chain().iter().map(|it| it.to_vec()).collect();
    newer[1][0] = 2;
    assert_refused(&trust, &newer, "upgrade Brine");
}

#[test]
fn a_retirement_alone_is_taken_only_from_a_ca_that_is_known() {
    let master = Master::new();
    let (first, thief) = (master.trust(), master.copy());
    let rotated = master.rotate().trust();
    let retired = master.retire().trust();
    assert!(rotated.with_retirement_in(&retired).unwrap().has_retired(0));
    assert!(first.with_retirement_in(&retired).is_none());
    assert!(retired.with_retirement_in(&retired).is_none());
    assert!(rotated.with_retirement_in(&thief.rotate().retire().trust()).is_none());
}
