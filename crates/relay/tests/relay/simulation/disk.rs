//! A relay's store: what is on disk, what is queued for it, and what a crash makes of that.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use brine_proto::custody::{Anchor, Note};
use brine_proto::wire::Batch;
use brine_proto::{JobId, NodeId, Outcome};
use brine_relay::Write;

use super::clock::Clock;
use super::operator::Plan;
use super::world::{Event, World};
use super::{Flaw, SECOND};

#[derive(Default)]
pub struct Disk {
    pub issued: BTreeMap<JobId, Plan>,
    /// Batches with turns to come.
    pub rollouts: BTreeSet<JobId>,
    pub outcomes: BTreeMap<JobId, Vec<(NodeId, Outcome)>>,
    /// Each group with the clock that it was written by, which only the audit may look at.
    pub notes: BTreeMap<JobId, Vec<(Clock, Anchor, Vec<Note>)>>,
    pub outbox: BTreeMap<u64, Batch>,
    pub full_until: u64,
    /// The next write will fail.
    pub is_failing: bool,
    /// A write has failed, and so do all others until a restart.
    pub has_failed: bool,
    /// Changes that go with the next commit.
    pub unhurried: Vec<Change>,
    queue: VecDeque<Task>,
}

#[derive(Debug)]
pub enum Change {
    Issued(JobId, Plan),
    Released(JobId),
    Relay(Clock, Anchor, Write),
}

/// What follows a commit that succeeds.
#[derive(Debug)]
pub enum Sequel {
    Nothing,
    TellRelay(u64),
    PrintId(JobId),
    ConfirmCancel(JobId),
}

#[derive(Debug)]
enum Task {
    Commit(Vec<Change>, Sequel),
    Load(u64),
}

impl World {
    pub fn commit(&mut self, index: usize, changes: Vec<Change>, mut sequel: Sequel) {
        if self.flaw == Some(Flaw::AcknowledgesBeforeSync) {
            self.follow_up(index, std::mem::replace(&mut sequel, Sequel::Nothing));
        }
        let mut all = std::mem::take(&mut self.stations[index].disk.unhurried);
        all.extend(changes);
        self.submit(index, Task::Commit(all, sequel));
    }

    pub fn load(&mut self, index: usize, serial: u64) {
        self.submit(index, Task::Load(serial));
    }

    pub fn disk_done(&mut self, index: usize) {
        let task = self.stations[index].disk.queue.pop_front().expect("each task has one event");
        self.trace(format_args!("{task:?}"));
        let station = &mut self.stations[index];
        match task {
            Task::Load(serial) => station.relay.loaded(serial, station.disk.outbox.get(&serial).cloned()),
            Task::Commit(..) if station.disk.has_failed => {}
            Task::Commit(changes, _) if station.disk.is_failing => {
                station.disk.has_failed = true;
                let restart = Event::Restart(index, station.life);
                self.schedule(self.now + 10 * SECOND, restart);
                if self.rng.bool() {
                    self.store(index, changes);
                }
            }
            Task::Commit(changes, sequel) => {
                self.store(index, changes);
                self.follow_up(index, sequel);
            }
        }
        self.drive_station(index);
    }

    /// Every unsynced write is lost, or else the first few land without a word.
    pub fn cut_power(&mut self, index: usize) {
        let disk = &mut self.stations[index].disk;
        let landing =
            if disk.has_failed || self.rng.bool() { 0 } else { self.rng.usize(..=disk.queue.len()) };
        (disk.is_failing, disk.has_failed) = (false, false);
        disk.unhurried.clear();
        for task in std::mem::take(&mut disk.queue).into_iter().take(landing) {
            if let Task::Commit(changes, _) = task {
                self.trace(format_args!("landed: {changes:?}"));
                self.store(index, changes);
            }
        }
    }

    fn submit(&mut self, index: usize, task: Task) {
        self.stations[index].disk.queue.push_back(task);
        let (event, done) = (Event::DiskDone(index, self.stations[index].life), self.now + self.disk_delay());
        self.schedule(done, event);
    }

    fn follow_up(&mut self, index: usize, sequel: Sequel) {
        let station = &mut self.stations[index];
        match sequel {
            Sequel::Nothing => {}
            Sequel::TellRelay(serial) => station.relay.committed(station.clock.read(self.now), serial),
            Sequel::PrintId(jid) => self.audit.printed(jid),
            Sequel::ConfirmCancel(jid) => self.audit.cancelled(jid),
        }
    }

    fn store(&mut self, index: usize, changes: Vec<Change>) {
        let station = &mut self.stations[index];
        let disk = &mut station.disk;
        for change in changes {
            match change {
                Change::Issued(jid, plan) => {
                    disk.rollouts.extend(plan.batch.is_some().then_some(jid));
                    disk.issued.insert(jid, plan);
                }
                Change::Released(jid) => drop(disk.rollouts.remove(&jid)),
                Change::Relay(clock, anchor, write) => match write {
                    Write::Outcomes(jid, all) => {
                        all.iter()
                            .for_each(|(id, outcome)| self.audit.recorded(jid, &station.id, id, outcome));
                        disk.outcomes.entry(jid).or_default().extend(all);
                    }
                    Write::Notes(jid, notes) => {
                        disk.notes.entry(jid).or_default().push((clock, anchor, notes))
                    }
                    Write::Discharged(jid) => drop(disk.notes.remove(&jid)),
                    Write::Batch(batch) => assert!(disk.outbox.insert(batch.serial, batch).is_none()),
                    Write::BatchDelivered(serial) => assert!(disk.outbox.remove(&serial).is_some()),
                },
            }
        }
    }
}
