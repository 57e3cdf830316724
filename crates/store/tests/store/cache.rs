//! The job cache.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use brine_proto::record::{self, IssuedJob, KnownMember};
use brine_proto::wire::Batch;
use brine_proto::{Job, JobId, Outcome, Return, TargetKind, TargetSpec, Work};
use brine_store::{Change, Store};
use bytes::Bytes;

use crate::support::*;

fn issued(number: u64) -> IssuedJob {
    let job =
        Job { jid: jid(number), origin: id("top-1"), user: "root".into(), work: Work::Multiple(Vec::new()) };
    IssuedJob { job, target: TargetSpec::new(TargetKind::Glob, "*"), ttl: Duration::ZERO, batched: false }
}

fn issue(number: u64) -> Change {
    Change::Issued(Box::new(issued(number)), ["a", "b", "c"].map(member).into())
}

fn end(number: u64, name: &str, outcome: Outcome) -> Change {
    Change::Outcomes(jid(number), vec![(id(name), outcome)])
}

fn known(name: &str, grains: Bytes) -> KnownMember {
    KnownMember { member: member(name), certificate: Bytes::new(), grains: Some(grains) }
}

/// Bytes that do not compress.
fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.into()
}

fn jids(store: &Store) -> Vec<JobId> {
    read(store, |cache| cache.jobs().map(|it| it.unwrap().job.jid).collect())
}

#[test]
fn a_job_is_open_across_restarts_until_it_is_discharged() {
    let disk = Disk::new();
    commit(
        &disk.open().0,
        vec![issue(1), end(1, "a", Outcome::Expired), Change::Withdrawn(jid(1), vec![id("b")])],
    );

    let (store, contents) = disk.open();
    let [open] = &contents.open_jobs[..] else { panic!("{:?}", contents.open_jobs) };
    assert_eq!(
        (&open.issued, &open.pending, &open.withdrawn),
        (&issued(1), &vec![member("c")], &vec![member("b")])
    );
    commit(
        &store,
        vec![end(1, "b", Outcome::Cancelled), end(1, "c", Outcome::Interrupted), Change::Discharged(jid(1))],
    );
    drop(store);

    let (store, contents) = disk.open();
    assert_eq!((contents.open_jobs.len(), contents.last_jid), (0, Some(jid(1))));
    let outcomes: Vec<_> = read(&store, |cache| cache.outcomes(jid(1)).unwrap().into_values().collect());
    assert_eq!(outcomes, [Outcome::Expired, Outcome::Cancelled, Outcome::Interrupted]);
    assert_eq!(read(&store, |cache| [1, 2].map(|it| cache.job(jid(it)).unwrap())), [Some(issued(1)), None]);
}

#[test]
fn a_batch_is_kept_until_it_is_delivered() {
    let (disk, batch) = (Disk::new(), |serial| Batch { serial, origin: id("top-1"), reports: Vec::new() });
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
    commit(&store, vec![end(1, "a", large.clone()), Change::Member(known("web", noise(20_000)))]);
    members.extend([known("web", noise(5)), known("web10", noise(9000))]);
    commit(
        &store,
        members[100..].iter().cloned().chain([known("web1", noise(1))]).map(Change::Member).collect(),
    );
    commit(&store, vec![Change::MemberGone(id("web1"))]);
    drop(store);
    let (store, contents) = disk.open();
    assert!(contents.members == members);
    assert!(read(&store, |cache| cache.outcomes(jid(1)).unwrap())["a"] == large);
}

#[test]
fn pruning_spares_open_and_recent_jobs_and_the_last_id() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    commit(&store, vec![issue(1), issue(2), issue(3), end(2, "a", Outcome::Expired)]);
    commit(&store, vec![Change::Discharged(jid(2)), Change::Discharged(jid(3))]);
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(3) }]);
    assert_eq!(jids(&store), [jid(1), jid(3)]);
    assert!(
        read(&store, |it| it.outcomes(jid(2)).unwrap().is_empty() && it.targets(jid(2)).unwrap().is_empty())
    );
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(9) }]);
    drop(store);
    assert_eq!(disk.open().1.last_jid, Some(jid(3)));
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
fn a_newer_cache_is_refused_and_left_alone() {
    let disk = Disk::new();
    let db = sled::Config::new().path(disk.path("cache/jobs")).flush_every_ms(None).open().unwrap();
    db.insert(b"\0format", &[record::VERSION + 1]).unwrap();
    db.flush().unwrap();
    drop(db);
    for _ in 0..2 {
        assert!(disk.refusal().contains("upgrade Brine"));
    }
}
