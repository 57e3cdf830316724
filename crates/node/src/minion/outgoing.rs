//! A minion's events, from the job that fires them until a master has them.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use brine_proto::event::{Fired, Kind, MAX_FIRED_AT_ONCE, Serial};
use brine_proto::wire::{Down, Up};
use brine_proto::{JobId, Moment, NodeId, codec};
use brine_store::Spool;
use brine_value::{Map, Value, map, msgpack};

use crate::backoff::jittered;
use crate::clock;

/// Above it, firing an event fails. Each counts for at least a block of the disk.
const MAX_SPOOLED_BYTES: usize = 256 << 20;
const BLOCK_BYTES: usize = 4096;
/// A message has more only if it is one event.
const MESSAGE_BYTES: usize = 32 << 10;
const RETRY: Duration = Duration::from_secs(1);

/// The end that jobs write to.
pub struct Intake {
    spool: Spool,
    next: Mutex<Serial>,
    spooled_bytes: AtomicUsize,
}

/// The agent's end.
pub struct Outgoing {
    pub intake: Arc<Intake>,
    /// By number.
    unsettled: VecDeque<Slot>,
    /// How many of them the relay has stored.
    stored: usize,
    turn: Turn,
}

pub struct Slot {
    number: u64,
    bytes: usize,
    /// For an event that is not worth the disk.
    held: Option<Box<Fired>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Ours,
    Theirs,
    OursAt(Moment),
}

impl Intake {
    /// Blocks until the event is on disk. `spooled` is called in the order of the numbers.
    pub fn write(
        &self,
        kind: Kind,
        tag: String,
        data: &Map,
        cause: Option<JobId>,
        spooled: impl FnOnce(Slot),
    ) -> Result<()> {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        let fired = fire(&mut next, kind, tag, data, cause);
        ensure!(
            self.spooled_bytes.load(Ordering::Relaxed) < MAX_SPOOLED_BYTES,
            "{} MiB of events are waiting for a master",
            MAX_SPOOLED_BYTES >> 20
        );
        self.spool.write(&fired)?;
        spooled(self.count(fired.serial, fired.bytes()));
        Ok(())
    }

    fn count(&self, serial: Serial, bytes: usize) -> Slot {
        self.spooled_bytes.fetch_add(bytes.max(BLOCK_BYTES), Ordering::Relaxed);
        Slot { number: serial.number, bytes, held: None }
    }
}

impl Outgoing {
    pub fn new(cache_dir: &Path) -> Result<Self> {
        let spool = Spool::new(cache_dir);
        let left = spool.list()?;
        // The numbers right after the last may have gone to events that are settled, or were never on disk.
        let resumed = |(last, _): &(Serial, _)| Serial {
            number: last.number + fastrand::u64(1 << 20..1 << 40),
            ..*last
        };
        let next = left.last().map_or(Serial { series: fastrand::u64(..), number: 0 }, resumed);
        let intake = Arc::new(Intake { spool, next: next.into(), spooled_bytes: 0.into() });
        let unsettled = left.into_iter().map(|(serial, bytes)| intake.count(serial, bytes)).collect();
        Ok(Self { intake, unsettled, stored: 0, turn: Turn::Ours })
    }

    /// This event needs no disk: a minion that loses it fires another.
    pub fn started(&mut self, id: &NodeId, grains: Option<Map>) {
        let tag = format!("salt/minion/{id}/start");
        let mut data = map! {
            "cmd" => "_minion_event",
            "pretag" => Value::Null,
            "data" => format!("Minion {id} started at {}", jiff::Timestamp::now().strftime("%a %b %e %H:%M:%S %Y")),
            "tag" => tag.as_str(),
        };
        data.extend(grains.map(|grains| ("grains".into(), grains.into())));
        let mut next = self.intake.next.lock().unwrap_or_else(PoisonError::into_inner);
        let start = fire(&mut next, Kind::Minion, tag, &data, None);
        let slot = self.intake.count(start.serial, start.bytes());
        self.unsettled.push_back(Slot { held: Some(start.into()), ..slot });
    }

    pub fn push(&mut self, slot: Slot) {
        self.unsettled.push_back(slot);
    }

    /// A new relay gets all that is not settled.
    pub fn linked(&mut self) {
        (self.stored, self.turn) = (0, Turn::Ours);
    }

    pub async fn answered(&mut self, answer: &Down) {
        let count_through = |through| self.unsettled.partition_point(|slot| slot.number <= through);
        match *answer {
            Down::EventsStored(through) => (self.stored, self.turn) = (count_through(through), Turn::Ours),
            Down::EventsSettled(through) => self.settle(count_through(through)).await,
            _ => self.turn = Turn::OursAt(clock::now() + jittered(RETRY)),
        }
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        if let Turn::OursAt(moment) = self.turn { Some(moment) } else { None }
    }

    pub fn poll(&mut self, now: Moment) {
        if self.next_deadline().is_some_and(|due| due <= now) {
            self.turn = Turn::Ours;
        }
    }

    pub fn has_message(&self) -> bool {
        self.turn == Turn::Ours && self.stored < self.unsettled.len()
    }

    pub async fn next_message(&mut self) -> Option<Up> {
        let mut room = MESSAGE_BYTES;
        let fits = |(index, slot): &(usize, &Slot)| {
            room = room.saturating_sub(slot.bytes);
            *index == 0 || room > 0
        };
        let due = self.unsettled.range(self.stored..).take(MAX_FIRED_AT_ONCE).enumerate().take_while(fits);
        let due: Vec<_> = due.map(|(_, slot)| (slot.number, slot.held.as_deref().cloned())).collect();
        let (through, is_held) = (due.last()?.0, due.iter().all(|(_, held)| held.is_some()));
        let spool = self.intake.spool.clone();
        let read = move || {
            let read =
                |(number, held): (_, Option<_>)| held.map(Ok).or_else(|| spool.read(number).transpose());
            due.into_iter().filter_map(read).collect::<Result<Vec<_>>>()
        };
        let events = if is_held { read() } else { tokio::task::spawn_blocking(read).await.ok()? };
        self.turn = if events.is_ok() { Turn::Theirs } else { Turn::OursAt(clock::now() + 60 * RETRY) };
        let events = events.inspect_err(|error| log::error!("cannot send events: {error:#}")).ok()?;
        Some(Up::Fired { through, events })
    }

    async fn settle(&mut self, count: usize) {
        self.stored = self.stored.saturating_sub(count);
        let mut on_disk = Vec::new();
        for slot in self.unsettled.drain(..count) {
            self.intake.spooled_bytes.fetch_sub(slot.bytes.max(BLOCK_BYTES), Ordering::Relaxed);
            on_disk.extend(slot.held.is_none().then_some(slot.number));
        }
        self.unsettled.shrink_to(2 * self.unsettled.len());
        if !on_disk.is_empty() {
            // One that stays is sent again after a restart, and known then.
            let spool = self.intake.spool.clone();
            let _ = tokio::task::spawn_blocking(move || {
                on_disk.into_iter().for_each(|it| drop(spool.remove(it)))
            })
            .await;
        }
    }
}

fn fire(next: &mut Serial, kind: Kind, tag: String, data: &Map, cause: Option<JobId>) -> Fired {
    let serial = std::mem::replace(next, Serial { number: next.number + 1, ..*next });
    let unix_micros = clock::since_epoch().as_micros() as u64;
    Fired { serial, kind, unix_micros, cause, tag, data: codec::pack(data).into() }
}

/// Leaves the small fields, so that the event still says what it was.
pub fn cut(fired: &mut Fired, relay: &str) {
    const MAX_FIELD_BYTES: usize = 256;
    log::error!(
        "the event {:?} was cut: it is above what {relay} takes; raise max_output_bytes there",
        fired.tag
    );
    let data: Map = codec::unpack(&fired.data).unwrap_or_default();
    let is_small = |value: &Value| msgpack::pack(value).len() <= MAX_FIELD_BYTES;
    let mut kept = Map::new();
    for (key, value) in data.into_iter().filter(|(key, _)| is_small(key)).take(64) {
        kept.set(key, if is_small(&value) { value } else { "VALUE_TRIMMED".into() });
    }
    fired.data = msgpack::pack(&kept).into();
}
