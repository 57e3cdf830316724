//! Two masters that decide apart, and send each other every change in order.

use std::collections::VecDeque;

use brine_pki::{Admission, Applicant, Identity, Registry, Revocations};
use brine_proto::Role;
use brine_proto::keys::{KeyName, KeyRecord};
use brine_proto::local::{KeyDecision, KeyState};
use fastrand::Rng;

use crate::support::*;

#[derive(Default)]
struct Masters {
    registries: [Registry; 2],
    /// On their way to each master.
    inboxes: [VecDeque<KeyRecord>; 2],
    /// What the relays have heard from either.
    revocations: Revocations,
    certificates: Vec<Identity>,
}

impl Masters {
    fn at(&mut self, index: usize, act: impl FnOnce(&mut Registry)) {
        act(&mut self.registries[index]);
        for record in self.registries[index].take_changes() {
            self.revocations.merge(Registry::revocation(&record));
            self.certificates
                .extend((record.state == Some(KeyState::Accepted)).then(|| certificate(&record)));
            self.inboxes[1 - index].push_back(record);
        }
    }

    fn deliver(&mut self, index: usize) {
        if let Some(record) = self.inboxes[index].pop_front() {
            self.at(index, |registry| registry.merge(record));
        }
    }

    fn converge(&mut self) {
        (0..1000).for_each(|turn| self.deliver(turn % 2));
        assert!(self.inboxes.iter().all(VecDeque::is_empty), "the masters never fall silent");
        let [first, second] = self.registries.each_ref().map(|registry| {
            let mut records: Vec<_> = registry.records().collect();
            records.sort_by_key(|record| &record.name);
            records
        });
        assert_eq!(first, second);
    }

    fn valid_certificates(&self, name: &KeyName) -> Vec<&Identity> {
        self.certificates.iter().filter(|it| it.key_name() == *name && !self.revocations.voids(it)).collect()
    }

    fn act_at_random(&mut self, rng: &mut Rng, applicants: &[Applicant]) {
        let (index, applicant) = (rng.usize(..2), rng.choice(applicants).unwrap());
        let role = if rng.u8(..4) == 0 { Role::Syndic } else { Role::Minion };
        let site = site(["top/eu", "top/us"][rng.usize(..2)]);
        let admission =
            [Admission::Manual, Admission::Automatic, Admission::Token(rng.u64(..2))][rng.usize(..3)];
        let decision = [KeyDecision::Accept, KeyDecision::Reject, KeyDecision::Delete][rng.usize(..3)];
        match rng.u8(..10) {
            0..3 => self.at(index, |it| _ = it.apply(applicant, role, site, admission)),
            3..6 => self.at(index, |it| drop(it.decide(applicant.name(), decision))),
            6 => self.at(index, |it| it.relocate(applicant.name(), role, site)),
            _ => self.deliver(index),
        }
    }
}

fn certificate(record: &KeyRecord) -> Identity {
    let KeyRecord { name: KeyName { id, key }, role, site, generation, .. } = record.clone();
    Identity { id, role, site, generation, key, is_stock: false, ca: 0, issued: NOW, expires: NOW }
}

/// Two keys for one id, in a fixed order so that a seed replays, and one for another.
fn applicants() -> [Applicant; 3] {
    let mut applicants = ["a", "a", "b"].map(applicant);
    applicants.sort_by_key(|it| it.name().clone());
    applicants
}

#[test]
fn masters_converge_and_only_the_agreed_certificates_are_valid() {
    let applicants = applicants();
    let run = |seed| {
        let (mut masters, mut rng) = (Masters::default(), Rng::with_seed(seed));
        (0..rng.usize(1..60)).for_each(|_| masters.act_at_random(&mut rng, &applicants));
        masters.converge();
        for record in masters.registries[0].records() {
            let (valid, agreed) = (masters.valid_certificates(&record.name), certificate(record));
            assert!(valid.iter().all(|it| **it == agreed), "{valid:?} outlive {record:?}");
            assert_eq!(!valid.is_empty(), record.state == Some(KeyState::Accepted), "{record:?}");
            assert_eq!(!valid.is_empty(), masters.registries[1].admits(&agreed.member()), "{record:?}");
        }
    };
    for seed in 0..3000 {
        assert!(
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(seed))).is_ok(),
            "seed {seed} failed"
        );
    }
}

#[test]
fn a_revocation_beats_whatever_is_decided_without_knowing_of_it() {
    let a = applicant("a");
    for first in [Admission::Manual, Admission::Automatic] {
        for revocation in [KeyDecision::Reject, KeyDecision::Delete] {
            let mut masters = Masters::default();
            masters.at(0, |it| _ = it.apply(&a, Role::Minion, site("top"), first));
            masters.converge();
            masters.at(0, |it| drop(it.decide(a.name(), revocation)));
            masters.at(1, |it| drop(it.decide(a.name(), KeyDecision::Accept)));
            masters.at(1, |it| it.relocate(a.name(), Role::Syndic, site("top/eu")));
            masters.converge();
            assert_eq!(masters.registries[1].accepted(&a.name().id), None);
            assert!(!masters.certificates.is_empty() && masters.valid_certificates(a.name()).is_empty());
        }
    }
}
