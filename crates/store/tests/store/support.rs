//! A store in a temporary folder, and records to put in it.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use brine_proto::custody::{self, Anchor, Note};
use brine_proto::local::{Batch, Share};
use brine_proto::record::{HistoryEntry, HistoryPart, IssuedJob};
use brine_proto::wire::Member;
use brine_proto::{Fingerprint, Job, JobId, Moment, NodeId, Outcome, TargetKind, TargetSpec, Work};
use brine_store::{Cache, Change, Contents, Store};
use bytes::Bytes;

pub struct Disk(tempfile::TempDir);

impl Disk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn open(&self) -> (Store, Contents) {
        Store::open(&self.path("cache"), &self.path("pki")).unwrap()
    }

    /// Why the store does not open.
    pub fn refusal(&self) -> String {
        format!("{:#}", Store::open(&self.path("cache"), &self.path("pki")).err().expect("the store opened"))
    }
}

pub fn commit(store: &Store, changes: Vec<Change>) {
    let (sender, receiver) = mpsc::channel();
    store.commit(changes, move |result| sender.send(result).unwrap());
    receiver.recv().unwrap().unwrap();
}

pub fn read<T: Send + 'static>(store: &Store, read: impl FnOnce(&Cache) -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    store.read(move |cache| sender.send(read(cache)).unwrap());
    receiver.recv().unwrap()
}

pub fn id(name: &str) -> NodeId {
    name.parse().unwrap()
}

pub fn jid(number: u64) -> JobId {
    JobId::next(None, number, 0)
}

pub fn member(name: &str) -> Member {
    Member { id: id(name), key: Fingerprint([1; 32]), site: "top".parse().unwrap(), kind: Default::default() }
}

pub fn issued(number: u64) -> IssuedJob {
    let job =
        Job { jid: jid(number), origin: id("top-1"), user: "root".into(), work: Work::Multiple(Vec::new()) };
    IssuedJob { job, target: TargetSpec::new(TargetKind::Glob, "*"), ttl: Duration::ZERO, batch: None }
}

pub fn one_by_one() -> Batch {
    Batch { size: Share::Count(1), wait: Duration::ZERO, max_failures: None, site_order: vec!["eu".into()] }
}

pub fn issue(number: u64) -> Change {
    Change::Issued(Box::new(issued(number)), ["a", "b", "c"].map(member).into())
}

pub fn end(number: u64, name: &str, outcome: Outcome) -> Change {
    Change::Outcomes(jid(number), vec![(id(name), outcome)])
}

pub fn notes(name: &str) -> (Anchor, Vec<Note>) {
    let anchor = Anchor { boot: 1, moment: Moment(2), since_epoch: Duration::from_secs(3) };
    (anchor, vec![Note::Changed(custody::Change::Finished, vec![id(name)])])
}

pub fn note(number: u64, name: &str) -> Change {
    let (anchor, notes) = notes(name);
    Change::Notes(jid(number), anchor, notes)
}

/// The history of a job that `site` issued to minion `z`.
pub fn issued_in(site: &str, number: u64) -> HistoryEntry {
    let part = HistoryPart::Issued(Box::new(issued(number)), vec![member("z")]);
    HistoryEntry { jid: jid(number), site: site.parse().unwrap(), part }
}

pub fn ended_in(site: &str, number: u64, outcome: Outcome) -> HistoryEntry {
    HistoryEntry { part: HistoryPart::Outcomes(vec![(id("z"), outcome)]), ..issued_in(site, number) }
}

/// In id order.
pub fn outcomes(store: &Store, number: u64) -> Vec<Outcome> {
    read(store, move |cache| {
        cache.outcomes(&cache.job(jid(number)).unwrap().unwrap()).unwrap().into_values().collect()
    })
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.into()
}
