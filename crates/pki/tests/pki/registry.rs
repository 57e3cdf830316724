//! The rules by which one master changes a key's state.

use brine_pki::Admission::{self, Automatic, Manual, Token};
use brine_pki::Standing::{self, Listed, Overflow};
use brine_pki::{Applicant, Registry, Revocations};
use brine_proto::Role;
use brine_proto::keys::{Generation, KeyName, KeyRecord, Revocation};
use brine_proto::local::KeyDecision::{Accept, Delete, Reject};
use brine_proto::local::KeyState::{self, Accepted, Denied, Pending, Rejected};
use brine_proto::wire::Member;

use crate::support::*;

fn apply(registry: &mut Registry, applicant: &Applicant, admission: Admission) -> Standing {
    registry.apply(applicant, Role::Minion, site("top"), admission)
}

fn state(registry: &Registry, applicant: &Applicant) -> Option<KeyState> {
    registry.get(applicant.name())?.state
}

/// The first generation of the key's certificates that is not void, if any is.
fn valid_from(registry: &Registry, applicant: &Applicant) -> Option<(u32, u32)> {
    let Generation { epoch, moves } = Registry::revocation(registry.get(applicant.name())?)?.valid_from;
    Some((epoch, moves))
}

/// The records of `count` keys in `state` that were never accepted.
fn strangers(count: usize, state: Option<KeyState>) -> Vec<KeyRecord> {
    let model = KeyRecord { state, was_accepted: false, ..record("a", Role::Minion, "top", &key()) };
    let name = |number| KeyName { id: format!("m{number}").parse().unwrap(), key: model.name.key };
    (0..count).map(|number| KeyRecord { name: name(number), ..model.clone() }).collect()
}

#[test]
fn the_config_admits_minions_but_never_relays() {
    for (admission, minion, relay) in [
        (Manual, Pending, Pending),
        (Automatic, Accepted, Pending),
        (Token(1), Accepted, Pending),
        (Admission::Reject, Rejected, Rejected),
    ] {
        for (role, expected) in [(Role::Minion, minion), (Role::Syndic, relay), (Role::Master, relay)] {
            assert_eq!(
                Registry::default().apply(&applicant("a"), role, site("top"), admission),
                Listed(expected)
            );
        }
    }
}

#[test]
fn applying_again_changes_nothing_once_a_key_is_decided() {
    for (decision, expected) in [(Accept, Accepted), (Reject, Rejected)] {
        let (mut registry, a) = (Registry::default(), applicant("a"));
        (0..2).for_each(|_| assert_eq!(apply(&mut registry, &a, Manual), Listed(Pending)));
        assert_eq!(registry.decide(a.name(), decision).unwrap().state, Some(Pending));
        assert_eq!(registry.take_changes().len(), 2);
        assert_eq!(registry.apply(&a, Role::Master, site("other"), Automatic), Listed(expected));
        assert_eq!((registry.decide(a.name(), decision), registry.take_changes()), (None, vec![]));
    }
}

#[test]
fn a_second_key_is_denied_until_an_operator_swaps_it_in() {
    let (mut registry, old, new) = (Registry::default(), applicant("a"), applicant("a"));
    apply(&mut registry, &old, Automatic);
    assert_eq!(apply(&mut registry, &new, Automatic), Listed(Denied));
    registry.decide(new.name(), Accept);
    assert_eq!((state(&registry, &old), state(&registry, &new)), (None, Some(Accepted)));
    assert_eq!((valid_from(&registry, &old), valid_from(&registry, &new)), (Some((1, 0)), None));
}

#[test]
fn a_revoked_key_needs_an_operator_and_its_old_certificates_stay_void() {
    let (mut registry, a) = (Registry::default(), applicant("a"));
    apply(&mut registry, &a, Automatic);
    registry.decide(a.name(), Delete);
    assert_eq!(registry.decide(a.name(), Accept), None);
    assert_eq!(apply(&mut registry, &a, Automatic), Listed(Pending));
    registry.decide(a.name(), Accept);
    assert_eq!(registry.get(a.name()).unwrap().generation, Generation { epoch: 1, moves: 0 });
    assert_eq!(valid_from(&registry, &a), Some((1, 0)));
    registry.decide(a.name(), Reject);
    assert_eq!(valid_from(&registry, &a), Some((2, 0)));
}

#[test]
fn what_is_revoked_is_a_key_and_not_an_id() {
    let (mut registry, old) = (Registry::default(), applicant("a"));
    apply(&mut registry, &old, Automatic);
    registry.decide(old.name(), Delete);
    assert_eq!(apply(&mut registry, &applicant("a"), Automatic), Listed(Accepted));
}

#[test]
fn a_move_voids_the_certificate_for_the_old_site() {
    let (mut registry, a) = (Registry::default(), applicant("a"));
    let member = |path| Member {
        id: a.name().id.clone(),
        key: a.name().key,
        site: site(path),
        kind: Default::default(),
    };
    apply(&mut registry, &a, Automatic);
    (0..2).for_each(|_| registry.relocate(a.name(), Role::Minion, site("top/eu")));
    assert_eq!(valid_from(&registry, &a), Some((0, 1)));
    assert!(registry.admits(&member("top/eu")) && !registry.admits(&member("top")));
    assert!(!registry.admits(&Member { key: key().fingerprint(), ..member("top/eu") }));
}

#[test]
fn a_tokens_uses_survive_deletion_and_a_restart() {
    let (mut registry, a) = (Registry::default(), applicant("a"));
    for applicant in [&a, &a, &applicant("a"), &applicant("b")] {
        apply(&mut registry, applicant, Token(7));
    }
    registry.decide(a.name(), Delete);
    let mut restarted = Registry::new(registry.records().cloned().collect());
    assert_eq!((registry.token_uses(7), restarted.token_uses(7), restarted.take_changes()), (2, 2, vec![]));
}

#[test]
fn denied_keys_are_bounded_and_do_not_lock_the_id() {
    let (mut registry, first) = (Registry::default(), applicant("a"));
    apply(&mut registry, &first, Manual);
    (0..8).for_each(|_| assert_eq!(apply(&mut registry, &applicant("a"), Manual), Listed(Denied)));
    assert_eq!(apply(&mut registry, &applicant("a"), Manual), Overflow);
    registry.decide(first.name(), Delete);
    assert_eq!(apply(&mut registry, &applicant("a"), Manual), Listed(Pending));
}

#[test]
fn unaccepted_keys_are_bounded_and_deleting_one_makes_room() {
    let pending = strangers(100_000, Some(Pending));
    let first = pending[0].name.clone();
    let mut registry = Registry::new(pending);
    assert_eq!(apply(&mut registry, &applicant("a"), Manual), Overflow);
    assert_eq!(apply(&mut registry, &applicant("b"), Automatic), Listed(Accepted));
    registry.decide(&first, Delete);
    assert_eq!(apply(&mut registry, &applicant("a"), Manual), Listed(Pending));
}

#[test]
fn discarded_keys_are_bounded() {
    assert_eq!(Registry::new(strangers(100_003, None)).records().count(), 2);
}

#[test]
fn revocations_merge_alike_in_any_order() {
    let name = applicant("a").name().clone();
    let revocation = |epoch, was_relay| Revocation {
        name: name.clone(),
        valid_from: Generation { epoch, moves: 0 },
        was_relay,
    };
    for order in [[revocation(1, true), revocation(2, false)], [revocation(2, false), revocation(1, true)]] {
        let mut list = Revocations::default();
        assert_eq!(list.merge(order.clone()).len(), 2);
        assert_eq!((list.merge(order), list.iter().collect()), (vec![], vec![&revocation(2, true)]));
    }
}
