//! The job cache.

use std::os::unix::fs::PermissionsExt;

use brine_proto::Moment;
use brine_proto::custody::{Note, Source};
use brine_proto::record::{IssuedJob, KnownMember};
use brine_proto::wire::Batch;
use brine_proto::wire::{Parcel, Precedent, Terms, Wish};
use brine_proto::{JobId, Outcome, Return};
use brine_store::{CachedJob, Change, Store};
use bytes::Bytes;

use crate::support::*;

fn known(name: &str, grains: Bytes) -> KnownMember {
    KnownMember { member: member(name), certificate: Bytes::new(), grains: Some(grains) }
}

fn jids(store: &Store) -> Vec<JobId> {
    read(store, |cache| cache.jobs().map(|it| it.unwrap().issued.job.jid).collect())
}

#[test]
fn notes_come_back_in_order_across_restarts_until_the_job_is_discharged() {
    let disk = Disk::new();
    commit(&disk.open().0, vec![issue(1), note(1, "a"), note(2, "a"), end(1, "a", Outcome::Expired)]);
    commit(&disk.open().0, vec![note(1, "b"), Change::Discharged(jid(2)), note(2, "c")]);
    let (store, contents) = disk.open();
    assert_eq!(contents.notes, [(jid(1), vec![notes("a"), notes("b")]), (jid(2), vec![notes("c")])].into());
    commit(&store, vec![note(1, "c"), end(1, "b", Outcome::Cancelled), Change::Discharged(jid(1))]);
    drop(store);

    let (store, contents) = disk.open();
    assert_eq!((contents.notes.into_keys().collect(), contents.last_jid), (vec![jid(2)], Some(jid(1))));
    assert_eq!(outcomes(&store, 1), [Outcome::Expired, Outcome::Cancelled]);
    let found = read(&store, |cache| [1, 2].map(|it| cache.job(jid(it)).unwrap().map(|it| it.issued)));
    assert_eq!(found, [Some(issued(1)), None]);
}

#[test]
fn a_long_log_of_notes_is_void_at_once_and_spares_later_notes() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    let terms = Terms { deadline: Moment(1), may_queue: true, wish: Wish::Start, precedent: Precedent::None };
    let (parcel, targets) = (Parcel::new(&issued(1).job), vec![member("old")]);
    let taken = Note::Taken { parcel, terms, source: Source::Own, from: None, targets };
    commit(&store, (0..5000).map(|_| Change::Notes(jid(1), notes("old").0, vec![taken.clone()])).collect());
    let full = store.used_bytes();
    commit(&store, vec![Change::Discharged(jid(1)), note(1, "new")]);
    drop(store);
    let (store, contents) = disk.open();
    assert_eq!(contents.notes, [(jid(1), vec![notes("new")])].into());
    assert!(store.used_bytes() < full / 100, "{} of {full} bytes are left", store.used_bytes());
}

#[test]
fn a_rollout_is_open_and_unpruned_until_it_is_released() {
    let (disk, job) = (Disk::new(), IssuedJob { batch: Some(one_by_one()), ..issued(1) });
    let prune = || Change::PruneJobs { oldest_kept: jid(9) };
    commit(
        &disk.open().0,
        vec![
            Change::Issued(Box::new(job.clone()), vec![member("a")]),
            issue(2),
            end(1, "a", Outcome::Expired),
        ],
    );
    commit(&disk.open().0, vec![prune()]);
    let (store, contents) = disk.open();
    let [open] = &contents.rollouts[..] else { panic!("{:?}", contents.rollouts) };
    assert_eq!(
        (&open.issued, &open.targets, &open.outcomes["a"]),
        (&job, &vec![member("a")], &Outcome::Expired)
    );
    commit(&store, vec![Change::Released(jid(1)), prune()]);
    assert_eq!(jids(&store), []);
    drop(store);
    assert!(disk.open().1.rollouts.is_empty());
}

#[test]
fn used_bytes_follow_the_records_up_and_down_across_restarts() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    commit(&store, vec![issue(1)]);
    let before = store.used_bytes();
    let large = Outcome::Returned(Return { retcode: 0, data: noise(100_000) });
    commit(
        &store,
        vec![issue(0), note(0, "a"), end(0, "a", large), Change::Member(known("a", noise(50_000)))],
    );
    commit(&store, vec![Change::Member(known("a", noise(9))), Change::Member(known("a", noise(20_000)))]);
    let full = store.used_bytes();
    assert!((120_000..123_000).contains(&(full - before)), "{before} to {full}");
    drop(store);
    let (store, _) = disk.open();
    assert_eq!(store.used_bytes(), full);
    let prune = Change::PruneJobs { oldest_kept: jid(1) };
    commit(&store, vec![Change::MemberGone(id("a")), Change::Discharged(jid(0)), prune]);
    // The last id has changed, and may pack shorter.
    assert!(store.used_bytes().abs_diff(before) < 8, "{before} became {}", store.used_bytes());
}

#[test]
fn a_batch_is_kept_until_it_is_delivered() {
    let (disk, batch) =
        (Disk::new(), |serial| Batch { serial, origin: id("top-1"), reports: Vec::new(), only_via: None });
    let (store, _) = disk.open();
    commit(&store, vec![Change::Batch(batch(1)), Change::Batch(batch(256))]);
    commit(&store, vec![Change::BatchDelivered(1), Change::Batch(batch(2)), Change::BatchDelivered(2)]);
    drop(store);
    let (store, contents) = disk.open();
    assert_eq!(contents.undelivered, [(256, id("top-1"))]);
    assert_eq!(
        read(&store, |cache| [1, 2, 256].map(|it| cache.batch(it).unwrap())),
        [None, None, Some(batch(256))]
    );
}

#[test]
fn large_records_come_back_whole_and_shrink_cleanly() {
    let disk = Disk::new();
    let large = Outcome::Returned(Return { retcode: 0, data: noise(1_100_000) });
    // These sizes cross the end of the first chunk byte by byte.
    let mut members: Vec<_> = (4000..4100).map(|size| known(&format!("m{size}"), noise(size))).collect();
    let (store, _) = disk.open();
    commit(&store, members.iter().cloned().map(Change::Member).collect());
    commit(&store, vec![issue(1), end(1, "a", large.clone()), Change::Member(known("web", noise(20_000)))]);
    members.extend([known("web", noise(5)), known("web10", noise(9000))]);
    commit(
        &store,
        members[100..].iter().cloned().chain([known("web1", noise(1))]).map(Change::Member).collect(),
    );
    commit(&store, vec![Change::MemberGone(id("web1"))]);
    drop(store);
    let (store, _) = disk.open();
    assert!(store.members().map(Result::unwrap).eq(members));
    assert!(outcomes(&store, 1) == [large]);
}

#[test]
fn pruning_spares_open_and_recent_jobs_and_the_last_id() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    commit(
        &store,
        vec![issue(1), note(1, "a"), issue(2), note(2, "a"), issue(3), end(2, "a", Outcome::Expired)],
    );
    commit(&store, vec![Change::Discharged(jid(2)), Change::Discharged(jid(3))]);
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(3) }]);
    assert_eq!(jids(&store), [jid(1), jid(3)]);
    let gone = CachedJob { issued: issued(2), issued_below: None, started_by: None };
    assert!(read(&store, move |it| it.outcomes(&gone).unwrap().is_empty()
        && it.targets(&gone).unwrap().is_empty()));
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(9) }]);
    drop(store);
    assert_eq!(disk.open().1.last_jid, Some(jid(3)));
}

#[test]
fn a_job_ages_from_its_last_news() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    let prune = |number| Change::PruneJobs { oldest_kept: jid(number) };
    commit(&store, vec![issue(1), issue(2), Change::Refreshed { jid: jid(1), now: jid(7) }, prune(5)]);
    commit(&store, vec![prune(7)]);
    assert_eq!(jids(&store), [jid(1)]);
    commit(&store, vec![prune(8)]);
    assert_eq!(jids(&store), []);
}

#[test]
fn one_pruning_removes_a_bounded_number_of_jobs() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    commit(&store, (0..=4096).flat_map(|number| [issue(number), Change::Discharged(jid(number))]).collect());
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(5000) }]);
    assert_eq!(jids(&store), [jid(4096)]);
}

#[test]
fn a_read_sees_every_earlier_commit_and_dropping_waits_for_the_rest() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    (0..300).for_each(|number| store.commit(vec![issue(number)], Result::unwrap));
    assert_eq!(jids(&store).len(), 300);
    store.commit(vec![issue(300)], Result::unwrap);
    drop(store);
    assert_eq!(disk.open().1.last_jid, Some(jid(300)));
}

#[test]
fn the_cache_is_for_one_node_and_its_owner_alone() {
    let disk = Disk::new();
    let _first = disk.open();
    assert!(disk.refusal().contains("another node is using it"));
    assert_eq!(disk.path("cache/jobs").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn changes_to_many_jobs_at_once_keep_their_order_and_go_with_the_jobs() {
    let (disk, all) = (Disk::new(), || 1..=40);
    let (store, _) = disk.open();
    all().for_each(|number| commit(&store, vec![note(number, "first")]));
    commit(&store, all().map(|number| note(number, "bundled")).collect());
    commit(&store, vec![note(1, "last"), Change::Discharged(jid(2)), note(2, "anew"), Change::PruneNotes]);
    drop(store);
    let (store, contents) = disk.open();
    assert_eq!(contents.notes[&jid(1)], ["first", "bundled", "last"].map(notes));
    assert_eq!(contents.notes[&jid(2)], [notes("anew")]);
    commit(&store, all().map(|number| Change::Discharged(jid(number))).collect());
    commit(&store, vec![Change::PruneNotes]);
    assert!(store.used_bytes() < 100, "{} bytes are left", store.used_bytes());
}
