//! The one thread that touches a relay's disk. Commits that queue up share a sync.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use brine_proto::custody::{Anchor, Note};
use brine_proto::keys::{KeyName, KeyRecord, Revocation};
use brine_proto::record::{HistoryEntry, IssuedJob, KnownMember};
use brine_proto::wire::{Batch, Member};
use brine_proto::{JobId, NodeId, Outcome, Return};

use crate::cache::Bundle;
use crate::log::Log;
use crate::{Cache, EventChange, EventLog, ExportChange, NoteLog, OpenRollout, damage};

/// Commits that may share one sync.
const MAX_GROUP: usize = 256;

/// Changes to this many jobs at once share a record.
const MIN_BUNDLED_JOBS: usize = 16;
const MEMBERS_READ_AHEAD: usize = 1024;

#[derive(Debug)]
pub enum Change {
    Issued(Box<IssuedJob>, Vec<Member>),
    /// The job has had news long after its issue, and is to be kept as if it were issued at `now`.
    Refreshed {
        jid: JobId,
        now: JobId,
    },
    /// Every minion of a batch has had its turn.
    Released(JobId),
    Outcomes(JobId, Vec<(NodeId, Outcome)>),
    Guest(JobId, Member, Return),
    Notes(JobId, Anchor, Vec<Note>),
    Discharged(JobId),
    Batch(Batch),
    Sealed(Sealed),
    BatchDelivered(u64),
    /// A piece of a job that was issued below.
    FromBelow(HistoryEntry),
    ForParents(HistoryEntry),
    Archived {
        parent: NodeId,
        through: u64,
    },
    /// A job that a minion started by itself, and its return.
    MinionsOwn(Box<IssuedJob>, Member, Return),
    Events(EventChange),
    Export(ExportChange),
    Member(KnownMember),
    MemberGone(NodeId),
    PruneJobs {
        oldest_kept: JobId,
    },
    /// Removes what is left of the notes of discharged jobs.
    PruneNotes,
    Key(KeyRecord),
    Revocation(Revocation),
}

/// What monitoring needs to know of a batch in the outbox.
#[derive(Clone, Copy, Debug, Eq, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Sealed {
    pub serial: u64,
    /// Its reports that are final.
    pub outcomes: usize,
    pub since_epoch: std::time::Duration,
}

/// What a relay needs in memory when it starts.
pub struct Contents {
    pub keys: Vec<KeyRecord>,
    pub revocations: Vec<Revocation>,
    pub notes: BTreeMap<JobId, NoteLog>,
    pub rollouts: Vec<OpenRollout>,
    pub undelivered: Vec<(u64, NodeId)>,
    pub sealed: Vec<Sealed>,
    pub last_jid: Option<JobId>,
    pub events: EventLog,
}

/// Commits and reads happen in the order given. Dropping the store waits for them.
pub struct Store {
    tasks: Option<mpsc::Sender<Task>>,
    thread: Option<JoinHandle<()>>,
    used_bytes: Arc<AtomicU64>,
}

type Done = Box<dyn FnOnce(Result<(), String>) + Send>;

enum Task {
    Commit(Vec<Change>, Done),
    Read(Box<dyn FnOnce(&Cache) + Send>),
}

struct Disk {
    cache: Cache,
    keys: Log<KeyRecord>,
    revocations: Log<Revocation>,
    /// After a failed write or sync, nobody can say what the disk holds, so nothing more is acknowledged.
    failure: Option<String>,
}

impl Store {
    pub fn open(cache_dir: &Path, pki_dir: &Path) -> Result<(Self, Contents)> {
        let path = cache_dir.join("jobs");
        let (cache, mut contents) = damage::open_or_set_aside(&path, || {
            let cache = Cache::open(&path)?;
            // They are read again later, but damage must show now, while the cache can still be set aside.
            cache.members().try_for_each(|member| member.map(drop))?;
            let contents = Contents {
                keys: Vec::new(),
                revocations: Vec::new(),
                notes: cache.notes()?,
                rollouts: cache.rollouts()?,
                undelivered: cache.undelivered()?,
                sealed: cache.sealed()?,
                last_jid: cache.last_jid()?,
                events: cache.event_log()?,
            };
            Ok((cache, contents))
        })?;
        let (keys_log, keys) = Log::open(&pki_dir.join("keys.log"), |records| {
            let mut records = latest(records, |record: &KeyRecord| &record.name);
            records.retain(KeyRecord::is_worth_keeping);
            records
        })?;
        let (revocations_log, revocations) =
            Log::open(&pki_dir.join("revoked.log"), |all| latest(all, |it: &Revocation| &it.name))?;
        (contents.keys, contents.revocations) = (keys, revocations);
        let used_bytes = cache.table.used_bytes.clone();
        let disk = Disk { cache, keys: keys_log, revocations: revocations_log, failure: None };
        let (tasks, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("store".into()).spawn(move || disk.serve(&queue))?;
        Ok((Self { tasks: Some(tasks), thread: Some(thread), used_bytes }, contents))
    }

    /// The size of the job cache's records. sled's files take up to three times that.
    pub fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Ordering::Relaxed)
    }

    /// The minions that the relay has heard of, a few at a time: with their grains, they may take gigabytes.
    /// Commits wait until this is dropped.
    pub fn members(&self) -> impl Iterator<Item = Result<KnownMember>> + use<> {
        let (sender, members) = mpsc::sync_channel(MEMBERS_READ_AHEAD);
        self.read(move |cache| _ = cache.members().try_for_each(|member| sender.send(member).map_err(drop)));
        members.into_iter()
    }

    /// Calls `done` on the store's thread once the changes are synced, or cannot be.
    pub fn commit(&self, changes: Vec<Change>, done: impl FnOnce(Result<(), String>) + Send + 'static) {
        self.submit(Task::Commit(changes, Box::new(done)));
    }

    pub fn read(&self, read: impl FnOnce(&Cache) + Send + 'static) {
        self.submit(Task::Read(Box::new(read)));
    }

    fn submit(&self, task: Task) {
        if let Some(Err(mpsc::SendError(Task::Commit(_, done)))) = self.tasks.as_ref().map(|it| it.send(task))
        {
            done(Err("the store's thread has stopped".into()));
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.tasks = None;
        if let Some(thread) = self.thread.take() {
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}

impl Disk {
    fn serve(mut self, queue: &mpsc::Receiver<Task>) {
        while let Some(first) = self.next_task(queue) {
            let mut group = Vec::new();
            for task in std::iter::once(first).chain(queue.try_iter()).take(MAX_GROUP) {
                match task {
                    Task::Commit(changes, done) => group.push((changes, done)),
                    Task::Read(read) => {
                        self.commit(std::mem::take(&mut group));
                        read(&self.cache);
                    }
                }
            }
            self.commit(group);
        }
    }

    /// Sweeps while there is nothing else to do.
    fn next_task(&mut self, queue: &mpsc::Receiver<Task>) -> Option<Task> {
        loop {
            match queue.try_recv() {
                Err(mpsc::TryRecvError::Empty) if self.failure.is_none() => {}
                Err(mpsc::TryRecvError::Empty) => return queue.recv().ok(),
                task => return task.ok(),
            }
            match self.cache.sweep() {
                Ok(true) => {}
                Ok(false) => return queue.recv().ok(),
                Err(error) => self.failure = Some(format!("{error:#}")),
            }
        }
    }

    fn commit(&mut self, mut group: Vec<(Vec<Change>, Done)>) {
        if self.failure.is_none() {
            let (changes, bundle) = merged(group.iter_mut().flat_map(|(changes, _)| changes.drain(..)));
            self.failure = self.write(&changes, bundle).err().map(|error| format!("{error:#}"));
        }
        for (_, done) in group {
            done(self.failure.clone().map_or(Ok(()), Err));
        }
    }

    fn write(&mut self, changes: &[Change], bundle: Option<Bundle>) -> Result<()> {
        let (mut keys, mut revocations) = (Vec::new(), Vec::new());
        let mut transaction = self.cache.table.transaction();
        for change in changes {
            match change {
                Change::Key(record) => keys.push(record),
                Change::Revocation(revocation) => revocations.push(revocation),
                _ => self.cache.stage(&mut transaction, change)?,
            }
        }
        bundle.inspect(|bundle| self.cache.stage_bundle(&mut transaction, bundle));
        self.keys.append(&keys)?;
        self.revocations.append(&revocations)?;
        transaction.commit()
    }
}

/// Joins what several commits say of one job. A backlog has a little for each of many jobs, and records are dear.
fn merged(changes: impl Iterator<Item = Change>) -> (Vec<Change>, Option<Bundle>) {
    let (mut merged, mut last_outcomes, mut last_notes) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for change in changes {
        let earlier = match &change {
            Change::Outcomes(jid, _) => *last_outcomes.entry(*jid).or_insert(merged.len()),
            // These need no clock, so they can stand under an earlier anchor.
            Change::Notes(jid, _, notes) if notes.iter().all(|note| matches!(note, Note::Changed(..))) => {
                *last_notes.entry(*jid).or_insert(merged.len())
            }
            Change::Notes(jid, ..) | Change::Discharged(jid) => {
                last_notes.remove(jid);
                merged.len()
            }
            _ => merged.len(),
        };
        match (merged.get_mut(earlier), change) {
            (Some(Change::Outcomes(_, all)), Change::Outcomes(_, more)) => all.extend(more),
            (Some(Change::Notes(_, _, all)), Change::Notes(_, _, more)) => all.extend(more),
            (_, change) => merged.push(change),
        }
    }
    if last_notes.len() < MIN_BUNDLED_JOBS {
        return (merged, None);
    }
    // Each is the last word on its job, so it may move to the end.
    let (mut rest, mut bundle) = (Vec::new(), None::<Bundle>);
    for (index, change) in merged.into_iter().enumerate() {
        match change {
            Change::Notes(jid, anchor, notes) if last_notes.get(&jid) == Some(&index) => {
                bundle.get_or_insert((anchor, Vec::new())).1.push((jid, notes));
            }
            other => rest.push(other),
        }
    }
    (rest, bundle)
}

fn latest<T>(items: Vec<T>, name: impl Fn(&T) -> &KeyName) -> Vec<T> {
    let mut by_name = BTreeMap::new();
    by_name.extend(items.into_iter().map(|item| (name(&item).clone(), item)));
    by_name.into_values().collect()
}
