//! The returns that wait for returners. Each destination has a lane, and a thread only while its lane has any.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use brine_modules::{Host, ReturnerNews};
use brine_proto::record;
use brine_value::{Map, Value};

use super::Delivery;
use super::courier::Courier;
use super::shelf::Shelf;

/// For each returner with the node's own settings, and for all the other destinations together.
const MAX_QUEUED_BYTES: u64 = 256 << 20;
/// Of destinations that jobs have chosen, by `ret_config` or `ret_kwargs`.
const MAX_CHOSEN_LANES: usize = 64;
/// A masterless minion renders its pillar there.
const COURIER_STACK_BYTES: usize = 16 << 20;
/// How long `call` waits for word of its return.
const CALL_PATIENCE: Duration = Duration::from_secs(15);
/// How long a stopping node waits for the destinations that work.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
const STOP_POLL: Duration = Duration::from_millis(10);

pub struct Queue {
    folder: PathBuf,
    /// `None` once the node is stopping.
    host: Box<dyn Fn() -> Option<Arc<Host>> + Send + Sync>,
    /// Read from disk on first use.
    lanes: Mutex<Option<Lanes>>,
    settings: Mutex<Settings>,
    settings_changed: Condvar,
}

type Lanes = BTreeMap<Shelf, Lane>;
type Outcome = Result<(), String>;

#[derive(Default)]
struct Lane {
    /// Each return's number and size, oldest first.
    waiting: VecDeque<(u64, u64)>,
    bytes: u64,
    next_number: u64,
    has_courier: bool,
    /// Why nothing gets through.
    outage: Option<String>,
    listeners: BTreeMap<u64, Sender<Outcome>>,
}

#[derive(Default)]
struct Settings {
    changes: u64,
    /// With the time of its fetch, unless it has changed since.
    pillar: Option<(Map, Option<Instant>)>,
}

/// For the node.
impl Queue {
    pub fn new(cache_dir: &Path, host: impl Fn() -> Option<Arc<Host>> + Send + Sync + 'static) -> Arc<Self> {
        let (lanes, settings, settings_changed) = Default::default();
        Arc::new(Self {
            folder: cache_dir.join("returners"),
            host: Box::new(host),
            lanes,
            settings,
            settings_changed,
        })
    }

    /// Goes on with what an earlier run has left.
    pub fn resume(self: &Arc<Self>) {
        let resumed =
            self.with_lanes(|lanes| lanes.iter_mut().try_for_each(|(shelf, lane)| self.staff(shelf, lane)));
        let _ = resumed.inspect_err(|error| log::error!("the returners' queue is not resumed: {error:#}"));
    }

    /// Blocks until the return is on disk. False if there is no such returner.
    pub fn take(self: &Arc<Self>, returner: &str, fields: &Map) -> bool {
        Delivery::new(returner, fields).map(|delivery| self.add(&delivery, None)).is_some()
    }

    /// The same, and waits a while for the return to be stored. The error says what has become of it instead.
    pub fn take_and_wait(self: &Arc<Self>, delivery: &Delivery) -> Outcome {
        let (listener, outcome) = mpsc::channel();
        self.add(delivery, Some(listener));
        outcome.recv_timeout(CALL_PATIENCE).unwrap_or_else(|_| Err(still_waiting("it has not answered yet")))
    }

    /// The config, the grains or the pillar may be new, so what has failed is tried again at once.
    pub fn settings_changed(&self) {
        let mut settings = lock(&self.settings);
        settings.changes += 1;
        settings.pillar.iter_mut().for_each(|(_, fetched)| *fetched = None);
        self.settings_changed.notify_all();
    }

    /// For a node that is about to end. A return that is cut off on its way is sent again, and the last jobs' would
    /// wait for a start that may never come.
    pub async fn settle(&self) {
        let is_moving = |lane: &Lane| lane.outage.is_none() && !lane.waiting.is_empty();
        let began = Instant::now();
        while lock(&self.lanes).iter().flat_map(Lanes::values).any(is_moving)
            && began.elapsed() < STOP_PATIENCE
        {
            tokio::time::sleep(STOP_POLL).await;
        }
    }

    fn add(self: &Arc<Self>, delivery: &Delivery, listener: Option<Sender<Outcome>>) {
        let (shelf, record) = (Shelf::of(&self.folder, delivery), record::encode(delivery));
        let bytes = Shelf::room_for(record.len() as u64);
        let added = self.with_lanes(|lanes| {
            ensure_room(lanes, &shelf, bytes)?;
            let number = lanes.get(&shelf).map_or(0, |lane| lane.next_number);
            shelf.write(number, &record)?;
            let lane = lanes.entry(shelf.clone()).or_default();
            lane.push(number, bytes);
            lane.listeners.extend(listener.clone().map(|listener| (number, listener)));
            lane.tell_of_outage();
            let _ = self.staff(&shelf, lane).inspect_err(|error| log::error!("{error:#}"));
            Ok(())
        });
        if let Err(error) = added {
            let reason = format!("{error:#}");
            self.report(&shelf, ReturnerNews::Dropped, delivery.jid(), &reason);
            listener.inspect(|listener| drop(listener.send(Err(given_up(&reason)))));
        }
    }

    fn staff(self: &Arc<Self>, shelf: &Shelf, lane: &mut Lane) -> Result<()> {
        if !lane.has_courier {
            let (queue, shelf) = (self.clone(), shelf.clone());
            let thread = std::thread::Builder::new().name("returner".into()).stack_size(COURIER_STACK_BYTES);
            let started = thread.spawn(move || Courier::new(queue, shelf).run());
            started.map_err(|error| anyhow!("a returner gets no thread until its next return: {error}"))?;
            lane.has_courier = true;
        }
        Ok(())
    }

    fn with_lanes<T>(&self, work: impl FnOnce(&mut Lanes) -> Result<T>) -> Result<T> {
        let mut lanes = lock(&self.lanes);
        let known = lanes.take().map_or_else(|| read_lanes(&self.folder), Ok)?;
        work(lanes.insert(known))
    }
}

/// For a lane's courier.
impl Queue {
    pub(super) fn host(&self) -> Option<Arc<Host>> {
        (self.host)()
    }

    /// The number of the oldest return. With none, the lane ends.
    pub(super) fn first_or_close(&self, shelf: &Shelf) -> Option<u64> {
        let mut lanes = lock(&self.lanes);
        let lanes = lanes.as_mut()?;
        let first = lanes.get(shelf)?.waiting.front().map(|(number, _)| *number);
        if first.is_none() {
            lanes.remove(shelf);
            shelf.remove_if_empty();
        }
        first
    }

    /// One of those behind the oldest. The count goes round.
    pub(super) fn behind_first(&self, shelf: &Shelf, count: usize) -> Option<u64> {
        self.in_lane(shelf, |lane| Some(lane.waiting[1 + count.checked_rem(lane.waiting.len() - 1)?].0))?
    }

    /// The error is why the return is given up.
    pub(super) fn finish(&self, shelf: &Shelf, number: u64, outcome: Outcome) {
        shelf.remove(number);
        self.in_lane(shelf, |lane| {
            let place = lane.waiting.iter().position(|(waiting, _)| *waiting == number);
            lane.bytes -= place.and_then(|place| lane.waiting.remove(place)).map_or(0, |(_, bytes)| bytes);
            lane.listeners.remove(&number).map(|listener| listener.send(outcome.map_err(|it| given_up(&it))))
        });
    }

    /// Gives what was there before.
    pub(super) fn set_outage(&self, shelf: &Shelf, outage: Option<String>) -> Option<String> {
        self.in_lane(shelf, |lane| {
            let before = std::mem::replace(&mut lane.outage, outage);
            lane.tell_of_outage();
            before
        })?
    }

    pub(super) fn report(&self, shelf: &Shelf, news: ReturnerNews, jid: Value, reason: &str) {
        self.host().inspect(|host| news.report(host, &shelf.returner(), jid, reason));
    }

    pub(super) fn changes(&self) -> u64 {
        lock(&self.settings).changes
    }

    /// Ends early once the settings have had more than these changes.
    pub(super) fn rest(&self, time: Duration, changes: u64) {
        drop(
            self.settings_changed.wait_timeout_while(lock(&self.settings), time, |it| it.changes == changes),
        );
    }

    /// Each fetch costs a master a compilation. If one fails, the last pillar serves.
    pub(super) fn pillar(&self, host: &Host, max_age: Duration) -> Result<Map, String> {
        let (changes, kept) = {
            let settings = lock(&self.settings);
            (settings.changes, settings.pillar.clone())
        };
        let pillar = match kept {
            Some((pillar, Some(fetched))) if fetched.elapsed() < max_age => return Ok(pillar),
            _ => brine_modules::sound_pillar(host).or_else(|reason| kept.map(|it| it.0).ok_or(reason))?,
        };
        let mut settings = lock(&self.settings);
        settings.pillar = Some((pillar.clone(), (settings.changes == changes).then(Instant::now)));
        Ok(pillar)
    }

    fn in_lane<T>(&self, shelf: &Shelf, work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        lock(&self.lanes).as_mut()?.get_mut(shelf).map(work)
    }
}

impl Lane {
    fn push(&mut self, number: u64, bytes: u64) {
        self.waiting.push_back((number, bytes));
        (self.bytes, self.next_number) = (self.bytes + bytes, number.saturating_add(1));
    }

    fn tell_of_outage(&mut self) {
        if let Some(outage) = &self.outage {
            for listener in std::mem::take(&mut self.listeners).into_values() {
                let _ = listener.send(Err(still_waiting(outage)));
            }
        }
    }
}

fn read_lanes(folder: &Path) -> Result<Lanes> {
    let mut lanes = Lanes::new();
    for shelf in Shelf::all(folder)? {
        let (listed, lane) = (shelf.list()?, lanes.entry(shelf).or_default());
        listed.into_iter().for_each(|(number, bytes)| lane.push(number, bytes));
    }
    Ok(lanes)
}

fn ensure_room(lanes: &Lanes, shelf: &Shelf, bytes: u64) -> Result<()> {
    let shares_room =
        |other: &Shelf| other == shelf || (other.has_own_settings() && shelf.has_own_settings());
    let sizes: Vec<_> =
        lanes.iter().filter(|(other, _)| shares_room(other)).map(|(_, lane)| lane.bytes).collect();
    ensure!(
        sizes.iter().sum::<u64>() + bytes <= MAX_QUEUED_BYTES,
        "the queue is at its limit of {} MiB",
        MAX_QUEUED_BYTES >> 20
    );
    ensure!(
        sizes.len() < MAX_CHOSEN_LANES || lanes.contains_key(shelf),
        "returns are waiting for {MAX_CHOSEN_LANES} other destinations"
    );
    Ok(())
}

fn still_waiting(reason: &str) -> String {
    format!("the node keeps the return, and tries again: {reason}")
}

fn given_up(reason: &str) -> String {
    format!("the return is given up: {reason}")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
