//! The queues of what is to be copied to other systems.

use brine_proto::event::{Event, Fired, Kind, Origin, Serial};
use brine_proto::{Outcome, Return};
use brine_store::{Change, ExportChange, Exports, JOBS_QUEUE, Store};

use crate::support::*;

fn queues(names: &[&str]) -> Change {
    Change::Export(ExportChange::Queues(names.iter().map(|name| name.to_string()).collect()))
}

fn next(store: &Store, queue: &'static str) -> Exports {
    read(store, |cache| cache.exports(queue).unwrap())
}

fn done(places: Vec<u64>) -> Change {
    Change::Export(ExportChange::Done(JOBS_QUEUE.into(), places))
}

fn returned(bytes: usize) -> Return {
    Return { retcode: 0, data: noise(bytes) }
}

fn event() -> Event {
    let (serial, tag, data) = (Serial { series: 1, number: 2 }, "app/deployed".into(), noise(10));
    Event {
        origin: Origin { id: id("a"), address: None, site: "top".parse().unwrap() },
        fired: Fired { serial, kind: Kind::Minion, unix_micros: 3, cause: None, tag, data },
    }
}

fn one_of_each() -> Vec<Change> {
    vec![
        queues(&[JOBS_QUEUE, "mysql"]),
        issue(1),
        end(1, "a", Outcome::Expired),
        Change::Guest(jid(1), member("g"), returned(10)),
        Change::FromBelow(issued_in("top/eu", 1)),
        Change::FromBelow(ended_in("top/eu", 1, Outcome::Cancelled)),
        Change::Export(ExportChange::Events("mysql".into(), vec![event()])),
    ]
}

fn assert_has_one_of_each(store: &Store) {
    let Exports { jobs, .. } = next(store, JOBS_QUEUE);
    let outcomes: Vec<_> =
        jobs.iter().map(|job| (job.is_new, job.outcomes[0].1.as_str(), job.outcomes[0].2.name())).collect();
    assert_eq!(outcomes, [(true, "a", "expired"), (true, "z", "cancelled")]);
    assert_eq!((&jobs[0].guests[0].1, &jobs[0].guests[0].2), (&member("g"), &returned(10)));
    assert_eq!(next(store, "mysql").events[0].1, event());
}

#[test]
fn a_job_is_kept_until_it_is_copied_or_its_queue_is_dropped() {
    let disk = Disk::new();
    commit(&disk.open().0, one_of_each());
    let (store, _) = disk.open();
    let jobs_after_pruning = || {
        commit(&store, vec![Change::PruneJobs { oldest_kept: jid(9) }]);
        read(&store, |cache| cache.jobs().count())
    };
    assert_eq!(jobs_after_pruning(), 2);
    assert_has_one_of_each(&store);
    commit(&store, vec![done(next(&store, JOBS_QUEUE).places), issue(2)]);
    assert_eq!(jobs_after_pruning(), 1);
    commit(&store, vec![queues(&["mysql"]), issue(3)]);
    assert_eq!(jobs_after_pruning(), 0);
    assert_eq!([JOBS_QUEUE, "mysql"].map(|queue| next(&store, queue).places.len()), [0, 1]);
}

#[test]
fn a_long_queue_is_read_in_pieces_and_in_order() {
    let disk = Disk::new();
    let (store, _) = disk.open();
    commit(&store, vec![queues(&[JOBS_QUEUE])]);
    let large = |number| [issue(number), end(number, "a", Outcome::Returned(returned(9 << 20)))];
    commit(&store, (1..=3).flat_map(large).collect());
    for expected in [&[1, 2][..], &[3], &[]] {
        let Exports { places, jobs, has_more, .. } = next(&store, JOBS_QUEUE);
        assert_eq!(has_more, expected.len() == 2);
        assert_eq!(jobs.iter().map(|it| it.job.issued.job.jid.unix_millis()).collect::<Vec<_>>(), expected);
        commit(&store, vec![done(places)]);
    }
}

/// Never regenerate the fixture.
#[test]
fn queues_of_format_1_are_read() {
    let disk = Disk::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/store/fixtures/exports-1");
    std::fs::create_dir_all(disk.path("cache/jobs")).unwrap();
    for name in ["db", "conf", "commits"] {
        std::fs::copy(format!("{fixture}/{name}"), disk.path("cache/jobs").join(name)).unwrap();
    }
    assert_has_one_of_each(&disk.open().0);
}
