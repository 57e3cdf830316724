//! Bytes that released nodes send and store. A fixture's lines are never changed, only added to.

use std::fmt::Debug;

use brine_proto::record::{self, JournalEntry, Unreadable};
use brine_proto::wire::{self, Down};
use brine_proto::{Work, codec, frame, local};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::samples;

const WIRE_1: &str = include_str!("fixtures/wire-1.txt");
const DISK_1: &str = include_str!("fixtures/disk-1.txt");

fn lines_of(fixture: &str, kind: &str) -> Vec<Vec<u8>> {
    let lines = fixture.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' '));
    lines.map(|line| hex::decode(line).unwrap()).collect()
}

/// Older peers read what we send, so the bytes must match in both directions.
fn check_wire<T: Debug + DeserializeOwned + PartialEq + Serialize>(kind: &str, samples: Vec<T>) {
    let frames = lines_of(WIRE_1, kind);
    let decoded: Vec<T> = frames.iter().map(|bytes| frame::decode(bytes).unwrap()).collect();
    assert_eq!(decoded, samples);
    assert_eq!(samples.iter().map(|it| frame::encode(it, usize::MAX)).collect::<Vec<_>>(), frames);
}

fn check_disk<T: Debug + DeserializeOwned + PartialEq + Serialize>(kind: &str, samples: Vec<T>) {
    let decode = |bytes: Vec<u8>| record::decode::<T>(&bytes).unwrap();
    assert_eq!(lines_of(DISK_1, kind).into_iter().map(decode).collect::<Vec<_>>(), samples);
    assert_eq!(samples.iter().map(record::encode).map(decode).collect::<Vec<_>>(), samples);
}

#[test]
fn wire_version_1_is_read_and_written() {
    assert_eq!(wire::ALPN, b"brine/1");
    check_wire("up", samples::ups());
    check_wire("down", samples::downs());
    check_wire("application", samples::applications());
    check_wire("query", samples::queries());
    check_wire("answer", samples::answers());
    check_wire("catalogue", samples::catalogues());
    check_wire("mirror", samples::mirrors());
    let Ok(Down::Order { parcel, .. }) = frame::decode(&lines_of(WIRE_1, "down")[1]) else {
        panic!("no order")
    };
    assert_eq!(parcel.open().unwrap(), samples::job(Work::Single(samples::call())));
}

#[test]
fn disk_format_1_is_read() {
    check_disk("job", samples::issued_jobs());
    check_disk("member", samples::known_members());
    check_disk("journal", samples::journal_entries());
    check_disk("key", samples::key_records());
    check_disk("revocation", samples::revocations());
    check_disk("history", samples::history());
    check_disk("deposit", samples::deposits());
    check_disk("note", samples::notes());
    check_disk("events", samples::event_records());
}

#[test]
fn a_newer_version_is_refused_with_the_remedy() {
    let mut bytes = record::encode(&samples::journal_entries()[0]);
    bytes[0] = record::VERSION + 1;
    let error = record::decode::<JournalEntry>(&bytes).unwrap_err();
    assert!(matches!(error, Unreadable::Newer(_)) && error.to_string().contains("upgrade Brine"));

    let mut bytes = local::encode(&local::Response::Done);
    bytes[4] = local::VERSION + 1;
    assert!(local::receive(&mut &bytes[..]).unwrap_err().to_string().contains("restart the node"));

    assert!(codec::unpack::<Down>(b"\x81\xa299\x01").unwrap_err().to_string().contains("unknown variant"));
}
