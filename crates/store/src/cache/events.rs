//! The log of events. A position in it counts bytes, so the difference of two is a size.

use anyhow::Result;
use brine_proto::NodeId;
use brine_proto::event::{Logged, Marks, ReactorMark};

use super::{Cache, Kind};
use crate::table::Transaction;

/// The log is read until this much has been gathered.
const READ_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub enum EventChange {
    Logged(Page),
    Marks(NodeId, Marks),
    Forget(NodeId),
    /// A parent or sibling has settled the log up to here.
    Settled(NodeId, u64),
    Reactor(ReactorMark),
    /// Nobody will read the log up to here again.
    Pruned(u64),
}

/// Events that were logged together.
#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Page {
    pub start: u64,
    pub end: u64,
    pub entries: Vec<Logged>,
}

/// What a relay needs of its log in memory.
#[derive(Debug, Default)]
pub struct EventLog {
    pub pruned: u64,
    pub end: u64,
    pub marks: Vec<(NodeId, Marks)>,
    pub settled: Vec<(NodeId, u64)>,
    pub reactor: ReactorMark,
}

impl Page {
    pub fn new(start: u64, entries: Vec<Logged>) -> Self {
        let bytes: usize = entries.iter().map(|entry| entry.event.fired.bytes()).sum();
        Self { start, end: start + bytes as u64, entries }
    }

    /// Each entry, with the position after it.
    pub fn into_entries(self) -> impl Iterator<Item = (u64, Logged)> {
        self.entries.into_iter().scan(self.start, |position, entry| {
            *position += entry.event.fired.bytes() as u64;
            Some((*position, entry))
        })
    }
}

impl Cache {
    /// The next entries, each with the position after it.
    pub fn events_after(&self, position: u64) -> Result<Vec<(u64, Logged)>> {
        let (mut entries, position) = (Vec::new(), position.max(self.pruned_events()?));
        for page in self.table.scan_from::<Page>(&Kind::Events.all(), &Kind::Events.of_number(position + 1)) {
            let page = page?;
            let end = page.end;
            entries.extend(page.into_entries().filter(|(after, _)| *after > position));
            if end - position >= READ_BYTES {
                break;
            }
        }
        Ok(entries)
    }

    pub(crate) fn event_log(&self) -> Result<EventLog> {
        Ok(EventLog {
            pruned: self.pruned_events()?,
            end: self.table.get(&Kind::EventsEnd.all())?.unwrap_or(0),
            marks: self.table.scan(&Kind::EventMarks.all()).collect::<Result<_>>()?,
            settled: self.table.scan(&Kind::EventsSettled.all()).collect::<Result<_>>()?,
            reactor: self.table.get(&Kind::Reactor.all())?.unwrap_or_default(),
        })
    }

    pub(super) fn stage_events(&self, transaction: &mut Transaction, change: &EventChange) -> Result<()> {
        match change {
            EventChange::Logged(page) => {
                transaction.insert_bulky(&Kind::Events.of_number(page.end), page);
                transaction.replace(&Kind::EventsEnd.all(), &page.end)
            }
            EventChange::Marks(id, marks) => transaction.replace(&Kind::EventMarks.of_node(id), &(id, marks)),
            EventChange::Forget(id) => transaction.remove_all(&Kind::EventMarks.of_node(id)),
            EventChange::Settled(id, position) => {
                transaction.replace(&Kind::EventsSettled.of_node(id), &(id, position))
            }
            EventChange::Reactor(mark) => transaction.replace(&Kind::Reactor.all(), mark),
            EventChange::Pruned(position) => {
                self.has_stale_events.set(true);
                transaction.replace(&Kind::EventsPruned.all(), position)
            }
        }
    }

    /// Removes some pruned pages, and says whether it looked.
    pub(super) fn sweep_events(&self) -> Result<bool> {
        if !self.has_stale_events.get() {
            return Ok(false);
        }
        let mut transaction = self.table.transaction();
        self.has_stale_events.set(!transaction.remove_some(&Kind::Events.all(), self.pruned_events()?)?);
        transaction.commit().map(|()| true)
    }

    fn pruned_events(&self) -> Result<u64> {
        Ok(self.table.get(&Kind::EventsPruned.all())?.unwrap_or(0))
    }
}
