//! What waits to be copied to other systems, in one queue for each.
//!
//! An entry for a job only points to its records, and is written in the same transaction. The job is kept, whatever
//! its age, until its entries are done.

use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::Result;
use brine_proto::event::Event;
use brine_proto::wire::Member;
use brine_proto::{JobId, NodeId, Outcome, Return};
use serde::{Deserialize, Serialize};

use super::{Cache, CachedJob, Kind};
use crate::table::Transaction;

/// The queue that gets every job and outcome. No returner has this name.
pub const JOBS_QUEUE: &str = "master_job_cache";

/// A queue is read until one of these is reached.
const READ_ENTRIES: usize = 512;
const READ_BYTES: usize = 16 << 20;
/// What a row weighs beside its data.
const ROW_BYTES: usize = 200;

#[derive(Debug)]
pub enum ExportChange {
    /// The queues that there are from now on. What waits in any other is dropped.
    Queues(BTreeSet<String>),
    Events(String, Vec<Event>),
    /// These entries of the queue have arrived.
    Done(String, Vec<u64>),
}

/// The next entries of a queue.
#[derive(Debug, Default)]
pub struct Exports {
    pub places: Vec<u64>,
    /// Others wait behind them.
    pub has_more: bool,
    /// Each time, here and below, is when this relay recorded it, in microseconds since the epoch.
    pub oldest: Option<u64>,
    pub jobs: Vec<JobExport>,
    pub events: Vec<(u64, Event)>,
}

#[derive(Debug)]
pub struct JobExport {
    pub job: CachedJob,
    pub targets: Vec<Member>,
    /// The entry of its issue is among these.
    pub is_new: bool,
    pub outcomes: Vec<(u64, NodeId, Outcome)>,
    pub guests: Vec<(u64, Member, Return)>,
}

#[derive(Deserialize, Serialize)]
enum Entry {
    /// With the job's name.
    #[serde(rename = "1")]
    Job(JobId, Vec<u8>, Part),
    #[serde(rename = "2")]
    Events(Vec<Event>),
}

/// With the number of its record.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) enum Part {
    #[serde(rename = "1")]
    Issue,
    #[serde(rename = "2")]
    Outcomes(u64),
    #[serde(rename = "3")]
    Guest(u64),
}

impl Cache {
    pub fn exports(&self, queue: &str) -> Result<Exports> {
        let (mut exports, mut names, mut bytes) = (Exports::default(), Vec::new(), 0);
        for entry in self.entries(queue) {
            if exports.places.len() == READ_ENTRIES || bytes >= READ_BYTES {
                exports.has_more = true;
                break;
            }
            let (place, (time, entry)) = entry?;
            exports.places.push(place);
            exports.oldest.get_or_insert(time);
            match entry {
                Entry::Events(events) => {
                    bytes += events.iter().map(|event| event.fired.bytes()).sum::<usize>();
                    exports.events.extend(events.into_iter().map(|event| (time, event)));
                }
                Entry::Job(_, name, part) => {
                    let key = |kind: Kind| [&kind.all()[..], &name].concat();
                    let index = names.iter().position(|known| *known == name).unwrap_or(names.len());
                    if index == names.len() {
                        // Outcomes may come for a job that has been pruned.
                        let Some(job) = self.table.get(&key(Kind::Job))? else { continue };
                        let (targets, (outcomes, guests)) = (self.targets(&job)?, Default::default());
                        bytes += targets.len() * size_of::<NodeId>();
                        exports.jobs.push(JobExport { job, targets, is_new: false, outcomes, guests });
                        names.push(name.clone());
                    }
                    bytes += self.read_part(&mut exports.jobs[index], part, time)?;
                }
            }
        }
        Ok(exports)
    }

    pub(super) fn jobs_to_export(&self) -> Result<BTreeSet<JobId>> {
        let jid = |(_, (_, entry))| if let Entry::Job(jid, ..) = entry { Some(jid) } else { None };
        self.entries(JOBS_QUEUE).filter_map(|entry| entry.map(jid).transpose()).collect()
    }

    /// `job_key` is the key of the job's own record.
    pub(super) fn stage_for_export(
        &self,
        transaction: &mut Transaction,
        jid: JobId,
        job_key: &[u8],
        part: Part,
    ) {
        if self.export_queues.borrow().contains(JOBS_QUEUE) {
            let entry = Entry::Job(jid, job_key[1..].into(), part);
            transaction.insert(&self.next_key(prefix(JOBS_QUEUE)), &(now(), entry));
        }
    }

    pub(super) fn stage_exports(&self, transaction: &mut Transaction, change: &ExportChange) -> Result<()> {
        match change {
            ExportChange::Queues(queues) if *queues == *self.export_queues.borrow() => {}
            ExportChange::Queues(queues) => {
                for gone in self.export_queues.replace(queues.clone()).difference(queues) {
                    if transaction.contains(&prefix(gone))? {
                        log::warn!(
                            "{gone} is no longer configured, so what was waiting for it will not be sent"
                        );
                    }
                    transaction.remove_all(&prefix(gone))?;
                }
                transaction.replace(&Kind::ExportQueues.all(), queues)?;
            }
            ExportChange::Events(queue, events) if self.export_queues.borrow().contains(queue) => {
                transaction
                    .insert_bulky(&self.next_key(prefix(queue)), &(now(), Entry::Events(events.clone())));
            }
            ExportChange::Events(..) => {}
            ExportChange::Done(queue, places) => {
                for place in places {
                    transaction.remove_all(&[&prefix(queue)[..], &place.to_be_bytes()].concat())?;
                }
            }
        }
        Ok(())
    }

    fn entries(&self, queue: &str) -> impl Iterator<Item = Result<(u64, (u64, Entry))>> + use<'_> {
        self.table.scan_numbered(&prefix(queue), &prefix(queue))
    }

    /// Gives the weight of what it has added.
    fn read_part(&self, export: &mut JobExport, part: Part, time: u64) -> Result<usize> {
        let key = |kind, number: u64| [&export.job.key(kind)[..], &number.to_be_bytes()].concat();
        let mut bytes = 0;
        match part {
            Part::Issue => export.is_new = true,
            Part::Outcomes(number) => {
                let lot: Option<Vec<(NodeId, Outcome)>> = self.table.get(&key(Kind::Outcomes, number))?;
                for (id, outcome) in lot.into_iter().flatten() {
                    bytes += ROW_BYTES + if let Outcome::Returned(it) = &outcome { it.data.len() } else { 0 };
                    export.outcomes.push((time, id, outcome));
                }
            }
            Part::Guest(number) => {
                if let Some((guest, result)) =
                    self.table.get::<(Member, Return)>(&key(Kind::Guest, number))?
                {
                    bytes += ROW_BYTES + result.data.len();
                    export.guests.push((time, guest, result));
                }
            }
        }
        Ok(bytes)
    }
}

fn prefix(queue: &str) -> Vec<u8> {
    [&Kind::Export.all(), queue.as_bytes(), b"\0"].concat()
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}
