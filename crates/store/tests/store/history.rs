//! Jobs that were issued below, and the copies that wait for our parents.

use brine_proto::record::HistoryEntry;
use brine_proto::{Outcome, Return};
use brine_store::{Change, Store};

use crate::support::*;

fn unarchived(store: &Store, parent: &'static str) -> (u64, Vec<HistoryEntry>) {
    read(store, |cache| cache.history_for(&id(parent)).unwrap().unwrap_or_default())
}

fn archived(parent: &str, through: u64) -> Change {
    Change::Archived { parent: id(parent), through }
}

fn entry(number: u64) -> HistoryEntry {
    issued_in("top/eu", number)
}

#[test]
fn each_parent_resumes_from_its_own_place_across_restarts() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    commit(&store, vec![Change::ForParents(entry(2)), Change::ForParents(entry(1))]);
    let (through, entries) = unarchived(&store, "top-1");
    assert_eq!(entries, [entry(2), entry(1)]);
    commit(&store, vec![archived("top-1", through)]);
    assert_eq!(unarchived(&store, "top-1").1, []);
    drop(store);
    let (store, _) = disk.open();
    commit(&store, vec![Change::ForParents(entry(3))]);
    assert_eq!(unarchived(&store, "top-1").1, [entry(3)]);
    assert_eq!(unarchived(&store, "top-10").1, [entry(2), entry(1), entry(3)]);
}

#[test]
fn a_long_history_is_read_in_pieces() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    let large =
        |number| ended_in("top/eu", number, Outcome::Returned(Return { retcode: 0, data: noise(600_000) }));
    commit(&store, (1..=3).map(large).map(Change::ForParents).collect());
    let (through, first) = unarchived(&store, "top-1");
    commit(&store, vec![archived("top-1", through)]);
    assert!(first == [large(1), large(2)] && unarchived(&store, "top-1").1 == [large(3)]);
}

#[test]
fn history_is_pruned_only_when_it_is_old_and_some_parent_has_it() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    commit(&store, vec![Change::ForParents(entry(1)), Change::ForParents(entry(2))]);
    commit(&store, vec![archived("top-1", unarchived(&store, "top-1").0), Change::ForParents(entry(3))]);
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(2) }]);
    assert_eq!(unarchived(&store, "top-2").1, [entry(2), entry(3)]);
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(9) }]);
    assert_eq!(unarchived(&store, "top-2").1, [entry(3)]);
}

#[test]
fn a_job_from_below_overwrites_neither_ours_nor_another_sites() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    commit(&store, vec![issue(1), end(1, "z", Outcome::Expired)]);
    for (site, outcome) in [("top/eu", Outcome::Cancelled), ("top/eu/paris", Outcome::Interrupted)] {
        // The second time is a resend.
        let pieces = [issued_in(site, 1), ended_in(site, 1, outcome), issued_in(site, 1), issued_in(site, 7)];
        commit(&store, pieces.map(Change::FromBelow).into());
    }
    let found: Vec<_> = read(&store, |cache| {
        let jobs = cache.jobs().take(3).map(Result::unwrap);
        jobs.map(|it| (cache.targets(&it).unwrap().len(), cache.outcomes(&it).unwrap()["z"].clone()))
            .collect()
    });
    assert_eq!(found, [(3, Outcome::Expired), (1, Outcome::Cancelled), (1, Outcome::Interrupted)]);
    assert_eq!(outcomes(&store, 1), [Outcome::Expired]);
    drop(store);
    assert_eq!(disk.open().1.last_jid, Some(jid(1)));
}

#[test]
fn outcomes_from_below_are_not_kept_without_their_job() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    let before = store.used_bytes();
    commit(&store, vec![Change::FromBelow(ended_in("top/eu", 1, Outcome::Expired))]);
    assert_eq!(store.used_bytes(), before);
}
