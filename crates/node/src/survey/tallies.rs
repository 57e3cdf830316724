//! The tallies of the jobs that are being watched, and their reading of the job cache.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use brine_proto::{JobId, NodeId, Return};
use brine_store::{Cache, CachedJob};

use super::recent::Recent;
use super::tally::{Place, Record, Tally};
use crate::hub::{Hub, HubHandle};

/// Beyond either, the job that was looked at longest ago is dropped. It is read again if it is wanted again.
const MAX_KEPT_JOBS: usize = 32;
const MAX_KEPT_MINIONS: usize = 250_000;
/// Read in one go, during which the store commits nothing.
const SLICE_BYTES: usize = 2 << 20;
/// After this a request is answered with what has been read, and the next one reads on.
const MAX_READING: Duration = Duration::from_millis(400);

/// Each with its number of minions. The last was looked at last.
#[derive(Default)]
pub struct Tallies(Mutex<VecDeque<(JobId, usize, Shared)>>);

/// It is empty until the job is first read, and after a request that was dropped midway.
type Shared = Arc<tokio::sync::Mutex<Option<Reader>>>;

/// A tally, and how far it has read.
pub struct Reader {
    pub tally: Tally,
    pub bytes_read: usize,
    pub is_all_read: bool,
    jid: JobId,
    sources: Vec<Source>,
    /// The last time that the hub was asked for the outcomes that are not final.
    last_look: Option<Recent<()>>,
}

/// A series of records in the job cache.
#[derive(Clone)]
struct Source {
    job: Arc<CachedJob>,
    is_of_guests: bool,
    next_number: u64,
}

impl Tallies {
    /// Brings the job's tally up to date, and gives what `view` makes of it on a thread of its own.
    pub async fn view<T: Send + 'static>(
        &self,
        hub: &HubHandle,
        jid: JobId,
        view: impl FnOnce(&Reader) -> T + Send + 'static,
    ) -> Result<T> {
        let shared = self.find(jid);
        let mut slot = shared.clone().lock_owned().await;
        let mut reader = match slot.take() {
            Some(reader) => reader,
            None => Reader::open(hub, jid, true).await?,
        };
        if reader.last_look.as_ref().is_none_or(|look| !look.is_fresh()) {
            reader = reader.catch_up(hub, usize::MAX).await?;
        }
        self.make_room(jid, reader.tally.rows.len());
        Ok(tokio::task::spawn_blocking(move || view(slot.insert(reader))).await?)
    }

    fn find(&self, jid: JobId) -> Shared {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = kept.iter().position(|(of, ..)| *of == jid).and_then(|index| kept.remove(index));
        let entry = known.unwrap_or((jid, 0, Shared::default()));
        let shared = entry.2.clone();
        kept.push_back(entry);
        if kept.len() > MAX_KEPT_JOBS {
            kept.pop_front();
        }
        shared
    }

    fn make_room(&self, jid: JobId, minions: usize) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.iter_mut().filter(|(of, ..)| *of == jid).for_each(|entry| entry.1 = minions);
        while kept.len() > 1 && kept.iter().map(|(_, minions, _)| minions).sum::<usize>() > MAX_KEPT_MINIONS {
            kept.pop_front();
        }
    }
}

impl Reader {
    pub async fn open(hub: &HubHandle, jid: JobId, compares_returns: bool) -> Result<Self> {
        let read = move |cache: &Cache, ()| {
            let (mut jobs, mut targets) = (Vec::<Arc<CachedJob>>::new(), Vec::new());
            for job in cache.jobs_with(jid) {
                let job = job?;
                // Minions that start jobs themselves at the same moment may choose the same id.
                if jobs.first().is_none_or(|first| first.started_by.is_some()) {
                    targets.extend(cache.targets(&job)?);
                    jobs.push(job.into());
                }
            }
            Ok((jobs, targets))
        };
        let (jobs, targets) = hub.read(|_| (), read).await?;
        let tally = tokio::task::spawn_blocking(move || Tally::new(targets, compares_returns)).await?;
        let sources = |job: Arc<CachedJob>| {
            [false, true].map(|is_of_guests| Source { job: job.clone(), is_of_guests, next_number: 0 })
        };
        let sources = jobs.into_iter().flat_map(sources).collect();
        Ok(Self { tally, bytes_read: 0, is_all_read: false, jid, sources, last_look: None })
    }

    /// Reads the records that are new, for a while, and up to about `max_bytes` in all.
    pub async fn catch_up(mut self, hub: &HubHandle, max_bytes: usize) -> Result<Self> {
        let (start, jid) = (Instant::now(), self.jid);
        // First, since what stops being open after this look is then among the records.
        let look = move |hub: &mut Hub| {
            let start = Instant::now();
            let open: Vec<_> = hub.open_outcomes(jid).map(|(id, outcome, _)| (id.clone(), outcome)).collect();
            (open, start.elapsed())
        };
        let (open, cost) = hub.ask(look).await?;
        loop {
            let sources = self.sources.clone();
            let (records, bytes) = hub.read(|_| (), move |cache, ()| read_slice(cache, &sources)).await?;
            self.bytes_read += bytes;
            self.is_all_read = bytes < SLICE_BYTES;
            let absorb = move || {
                for (place, record) in records {
                    self.sources[place.source].next_number = place.number.saturating_add(1);
                    self.tally.absorb(place, record);
                }
                self
            };
            self = tokio::task::spawn_blocking(absorb).await?;
            if self.is_all_read || self.bytes_read > max_bytes || start.elapsed() > MAX_READING {
                break;
            }
        }
        self.last_look = self.is_all_read.then(|| Recent::new((), cost));
        let finish = move || {
            self.tally.set_open(open, self.is_all_read);
            self
        };
        Ok(tokio::task::spawn_blocking(finish).await?)
    }

    /// What reads a minion's return from the job cache, if it has a final outcome.
    pub fn return_of(&self, id: NodeId) -> Option<impl FnOnce(&Cache) -> Result<Option<Return>> + use<>> {
        let Place { source, number } = self.tally.rows.get(&id)?.place?;
        let source = self.sources[source].clone();
        Some(move |cache: &Cache| {
            let record = source.records(cache, number).next().transpose()?;
            Ok(record.and_then(|(_, record)| record.return_of(&id)))
        })
    }
}

fn read_slice(cache: &Cache, sources: &[Source]) -> Result<(Vec<(Place, Record)>, usize)> {
    let (mut records, mut bytes) = (Vec::new(), 0);
    for (index, source) in sources.iter().enumerate() {
        for found in source.records(cache, source.next_number) {
            let (number, record) = found?;
            bytes += record.bytes();
            records.push((Place { source: index, number }, record));
            if bytes >= SLICE_BYTES {
                return Ok((records, bytes));
            }
        }
    }
    Ok((records, bytes))
}

impl Source {
    fn records<'a>(
        &'a self,
        cache: &'a Cache,
        first: u64,
    ) -> Box<dyn Iterator<Item = Result<(u64, Record)>> + 'a> {
        if self.is_of_guests {
            let guests = cache.guests_from(&self.job, first);
            Box::new(
                guests.map(|it| it.map(|(number, (guest, result))| (number, Record::Guest(guest, result)))),
            )
        } else {
            let lots = cache.outcomes_from(&self.job, first);
            Box::new(lots.map(|it| it.map(|(number, outcomes)| (number, Record::Outcomes(outcomes)))))
        }
    }
}
