//! A minion's journal.

use std::fs;
use std::time::Duration;

use brine_proto::Outcome;
use brine_proto::record::{self, JournalEntry, Stage};
use brine_store::Journal;

use crate::support::*;

/// Format 1: job 1, interrupted. Never regenerate it.
const ENTRY_1: &[u8] = include_bytes!("fixtures/journal-entry-1");
const ENTRY_1_NAME: &str = "19700101000000001000";

fn entry(number: u64, stage: Stage) -> JournalEntry {
    JournalEntry { jid: jid(number), origin: id("top-1"), keep_for: Duration::from_secs(180), stage }
}

fn journal_with(files: &[(&str, &[u8])]) -> (Disk, Journal) {
    let disk = Disk::new();
    fs::create_dir(disk.path("journal")).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(disk.path("journal").join(name), bytes).unwrap());
    let journal = Journal::new(&disk.path(""));
    (disk, journal)
}

#[test]
fn entries_are_written_replaced_and_removed() {
    let disk = Disk::new();
    let journal = Journal::new(&disk.path("cache"));
    assert_eq!(journal.entries().unwrap(), []);
    for entry in [entry(1, Stage::Started), entry(2, Stage::Started), entry(1, Stage::Settled)] {
        journal.write(&entry).unwrap();
    }
    journal.remove(jid(2)).unwrap();
    assert_eq!(Journal::new(&disk.path("cache")).entries().unwrap(), [entry(1, Stage::Settled)]);
}

#[test]
fn format_1_is_read_and_only_drafts_are_cleared() {
    let (disk, journal) =
        journal_with(&[(ENTRY_1_NAME, ENTRY_1), ("19700101000000002000.new", b"\x01"), ("notes", b"")]);
    assert_eq!(journal.entries().unwrap(), [entry(1, Stage::Ended(Outcome::Interrupted))]);
    assert_eq!(fs::read_dir(disk.path("journal")).unwrap().count(), 2);
}

#[test]
fn a_damaged_entry_is_set_aside_and_its_job_never_starts_again() {
    for bytes in [&[][..], &ENTRY_1[..20], &[0; 64]] {
        let (disk, journal) = journal_with(&[(ENTRY_1_NAME, bytes)]);
        journal.write(&entry(2, Stage::Started)).unwrap();
        for _ in 0..2 {
            let mut entries = journal.entries().unwrap();
            entries.sort_by_key(|entry| entry.jid);
            let [stand_in, sound] = &entries[..] else { panic!("{entries:?}") };
            assert_eq!(
                (stand_in.jid, &stand_in.stage, sound),
                (jid(1), &Stage::Settled, &entry(2, Stage::Started))
            );
            assert!(stand_in.keep_for > Duration::from_secs(30 * 86_400));
        }
        assert_eq!(fs::read(disk.path(&format!("journal/{ENTRY_1_NAME}.damaged"))).unwrap(), bytes);
    }
}

#[test]
fn a_newer_entry_is_an_error_that_names_it() {
    let (_disk, journal) = journal_with(&[(ENTRY_1_NAME, &[record::VERSION + 1])]);
    let error = format!("{:#}", journal.entries().unwrap_err());
    assert!(error.contains(ENTRY_1_NAME) && error.contains("upgrade"), "{error}");
}
