//! The logs of keys and revocations.

use std::fs;

use brine_proto::keys::{Generation, KeyRecord, Revocation};
use brine_proto::local::KeyState;
use brine_proto::{Role, record};
use brine_store::Change;

use crate::support::*;

/// Format 1: an entry for `a`, then one for `b`. Never regenerate it.
const KEYS_1: &[u8] = include_bytes!("fixtures/keys-1.log");
const HEADER_BYTES: usize = 12;

fn key(name: &str, state: Option<KeyState>, was_accepted: bool) -> KeyRecord {
    KeyRecord {
        name: member(name).key_name(),
        public_key: "public".into(),
        state,
        role: Role::Minion,
        site: member(name).site,
        generation: Generation::default(),
        was_accepted,
        was_relay: false,
        token: None,
        may_adopt: false,
        ca: 0,
    }
}

fn accepted(name: &str) -> KeyRecord {
    key(name, Some(KeyState::Accepted), true)
}

fn disk_with(keys_log: &[u8]) -> Disk {
    let disk = Disk::new();
    fs::create_dir(disk.path("pki")).unwrap();
    fs::write(disk.path("pki/keys.log"), keys_log).unwrap();
    disk
}

fn second_entry() -> usize {
    HEADER_BYTES + u32::from_be_bytes(*KEYS_1.first_chunk().unwrap()) as usize
}

#[test]
fn format_1_is_read() {
    assert_eq!(disk_with(KEYS_1).open().1.keys, [accepted("a"), accepted("b")]);
}

#[test]
fn the_latest_word_on_each_key_outlives_the_cache() {
    let revocation = |epoch| Revocation {
        name: member("a").key_name(),
        valid_from: Generation { epoch, moves: 0 },
        was_relay: true,
    };
    let disk = Disk::new();
    let first = [accepted("a"), key("b", Some(KeyState::Pending), false)].map(Change::Key);
    commit(&disk.open().0, first.into_iter().chain([Change::Revocation(revocation(1))]).collect());
    let second = [key("a", None, true), key("b", None, false)].map(Change::Key);
    commit(&disk.open().0, second.into_iter().chain([Change::Revocation(revocation(2))]).collect());
    fs::remove_dir_all(disk.path("cache")).unwrap();
    let (_, contents) = disk.open();
    assert_eq!((contents.keys, contents.revocations), (vec![key("a", None, true)], vec![revocation(2)]));
}

#[test]
fn a_torn_last_entry_is_dropped_and_the_log_goes_on() {
    for written in [0, 3, 6, HEADER_BYTES, HEADER_BYTES + 20] {
        for length in [second_entry() + written, KEYS_1.len()] {
            let mut torn = KEYS_1[..second_entry() + written].to_vec();
            torn.resize(length, 0);
            let disk = disk_with(&torn);
            commit(&disk.open().0, vec![Change::Key(accepted("c"))]);
            assert_eq!(disk.open().1.keys, [accepted("a"), accepted("c")], "{written} of {length}");
        }
    }
}

#[test]
fn other_damage_is_refused_and_left_alone() {
    let flipped = [0, 3, 5, 9, 30, second_entry() + 1].map(|at| {
        let mut bytes = KEYS_1.to_vec();
        bytes[at] ^= 1;
        bytes
    });
    let cut = [0, 5, second_entry() - 1].map(|length| KEYS_1[..length].to_vec());
    for damaged in flipped.into_iter().chain(cut).chain([vec![0; 100]]) {
        let disk = disk_with(&damaged);
        let refusal = disk.refusal();
        assert!(refusal.contains("keys.log") && refusal.contains("restore it from a backup"), "{refusal}");
        assert_eq!(fs::read(disk.path("pki/keys.log")).unwrap(), damaged);
    }
}

#[test]
fn a_newer_entry_is_refused() {
    let (length, record) = (1u32.to_be_bytes(), [record::VERSION + 1]);
    let [length_sum, record_sum] = [&length[..], &record].map(|bytes| crc32fast::hash(bytes).to_be_bytes());
    let log = [KEYS_1, &length, &length_sum, &record_sum, &record].concat();
    assert!(disk_with(&log).refusal().contains("upgrade Brine"));
}
