//! What is waiting for the disk, and what is waiting for that.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use brine_proto::custody::{Change, Note};
use brine_proto::wire::Down;
use brine_proto::{JobId, Moment, NodeId, Outcome};

use super::{Output, Relay, Write};
use crate::LinkId;

/// How long reports gather before they share a message and a disk sync. A job's last one ends the wait.
const GATHER: Duration = Duration::from_millis(10);
/// The same while orders are still going out, when more reports are certain to follow.
const GATHER_DURING_FANOUT: Duration = Duration::from_millis(250);
/// This much of returns ends either wait.
const GATHER_BYTES: usize = 4 << 20;

/// Whom to tell once the origin has some reports on disk.
#[derive(Clone, Copy, Debug)]
pub(super) enum Receipt {
    Minion(LinkId, JobId),
    Batch(LinkId, u64),
}

#[derive(Default)]
pub(super) struct Ledger {
    writes: Vec<Write>,
    notes: BTreeMap<JobId, Vec<Note>>,
    outcomes: BTreeMap<JobId, Vec<(NodeId, Outcome)>>,
    promises: Promises,
    /// When the oldest of these came, and whether something waits for them.
    open_since: Option<Moment>,
    is_urgent: bool,
    returned_bytes: usize,
    last_commit: u64,
    syncing: VecDeque<(u64, Promises)>,
    /// No job is sent on until this commit is on disk.
    barrier: u64,
    synced: u64,
}

/// What may be said only once a commit is on disk.
#[derive(Default)]
struct Promises {
    receipts: Vec<Receipt>,
    progress: Vec<Output>,
}

impl Ledger {
    pub fn write(&mut self, now: Moment, write: Write) {
        self.writes.push(write);
        self.open(now);
    }

    pub fn note(&mut self, now: Moment, jid: JobId, note: Note) {
        self.notes.entry(jid).or_default().push(note);
        self.open(now);
    }

    pub fn note_change(&mut self, now: Moment, jid: JobId, change: Change, id: &NodeId) {
        match self.notes.get_mut(&jid).and_then(|notes| notes.last_mut()) {
            Some(Note::Changed(last, ids)) if *last == change => ids.push(id.clone()),
            _ => self.note(now, jid, Note::Changed(change, vec![id.clone()])),
        }
    }

    /// Nothing is left of the job, so its last report need not wait for company.
    pub fn discharge(&mut self, now: Moment, jid: JobId) {
        self.notes.remove(&jid);
        self.writes.push(Write::Discharged(jid));
        self.hurry(now);
    }

    pub fn record(&mut self, now: Moment, jid: JobId, id: NodeId, outcome: Outcome) {
        self.outcomes.entry(jid).or_default().push((id, outcome));
        self.open(now);
    }

    pub fn expect_receipt(&mut self, receipt: Receipt) {
        self.promises.receipts.push(receipt);
    }

    pub fn say_once_synced(&mut self, now: Moment, progress: Output) {
        self.promises.progress.push(progress);
        self.hurry(now);
    }

    /// Holds back whatever is queued for sending from now on, until what has been noted is on disk.
    /// Holding back all of it keeps jobs in order.
    pub fn raise_barrier(&mut self, now: Moment) {
        self.barrier = self.last_commit + 1;
        self.hurry(now);
    }

    pub fn barrier(&self) -> u64 {
        self.barrier
    }

    pub fn synced(&self) -> u64 {
        self.synced
    }

    pub fn open(&mut self, now: Moment) {
        self.open_since.get_or_insert(now);
    }

    pub fn count_return(&mut self, now: Moment, bytes: usize) {
        self.returned_bytes += bytes;
        if self.returned_bytes >= GATHER_BYTES {
            self.hurry(now);
        }
    }

    fn hurry(&mut self, now: Moment) {
        self.open(now);
        self.is_urgent = true;
    }
}

impl Relay {
    /// Commits up to `serial` are on disk.
    pub fn committed(&mut self, now: Moment, serial: u64) {
        self.ledger.synced = self.ledger.synced.max(serial);
        while let Some((_, promises)) = self.ledger.syncing.pop_front_if(|(commit, _)| *commit <= serial) {
            self.out.extend(promises.progress);
            self.send_receipts(now, promises.receipts);
        }
    }

    /// Commits all that has gathered, so that a read queued next will see it.
    pub fn commit_now(&mut self) {
        let ledger = &mut self.ledger;
        if ledger.open_since.take().is_none() {
            return;
        }
        (ledger.is_urgent, ledger.returned_bytes) = (false, 0);
        let mut writes = std::mem::take(&mut ledger.writes);
        writes.extend(std::mem::take(&mut ledger.notes).into_iter().map(|(jid, all)| Write::Notes(jid, all)));
        writes.extend(
            std::mem::take(&mut ledger.outcomes).into_iter().map(|(jid, all)| Write::Outcomes(jid, all)),
        );
        writes.extend(self.outbox.seal(&mut self.out).into_iter().map(Write::Batch));
        ledger.last_commit += 1;
        ledger.syncing.push_back((ledger.last_commit, std::mem::take(&mut ledger.promises)));
        self.out.push_back(Output::Commit(ledger.last_commit, writes));
        self.outbox.resume(&mut self.out);
    }

    pub(super) fn commit_due(&self) -> Option<Moment> {
        let gather = if self.fanout.waiting() > 0 { GATHER_DURING_FANOUT } else { GATHER };
        self.ledger.open_since.map(|since| if self.ledger.is_urgent { since } else { since + gather })
    }

    pub(super) fn commit_if_due(&mut self, now: Moment) {
        if self.commit_due().is_some_and(|due| due <= now) {
            self.commit_now();
        }
    }

    pub(super) fn send_receipts(&mut self, now: Moment, receipts: Vec<Receipt>) {
        for receipt in receipts {
            match receipt {
                Receipt::Minion(link, jid) => self.settle(now, link, jid),
                Receipt::Batch(link, serial) => {
                    self.out.push_back(Output::Down(link, Down::Delivered(serial)))
                }
            }
        }
    }
}
