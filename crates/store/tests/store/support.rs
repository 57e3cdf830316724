//! A store in a temporary folder, and records to put in it.

use std::path::PathBuf;
use std::sync::mpsc;

use brine_proto::wire::Member;
use brine_proto::{Fingerprint, JobId, NodeId};
use brine_store::{Cache, Change, Contents, Store};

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
    Member { id: id(name), key: Fingerprint([1; 32]), site: "top".parse().unwrap() }
}
