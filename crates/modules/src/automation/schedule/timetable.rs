//! When each job of a schedule is due. It reads no clock and does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brine_value::{Map, Value, map};
use jiff::{Timestamp, ZonedDateTime};

use super::entry::{Rule, Scheduled};

/// The keys of a schedule that are no jobs. Those after the first are defaults for each job.
pub const SHARED_KEYS: [&str; 4] = ["enabled", "splay", "skip_during_range", "skip_function"];
/// A time of day that was missed by more is left out: what is meant for the night must not run at noon.
const MAX_LATENESS: Duration = Duration::from_secs(10 * 60);
/// If the clock is put back by more, it was wrong, and times that have had their run come again. As in cron.
const MAX_STEP_BACK: Duration = Duration::from_secs(3 * 60 * 60);

pub struct Now {
    /// By a clock that never jumps. Intervals go by it.
    pub steady: Duration,
    pub wall: ZonedDateTime,
}

pub struct Timetable {
    slots: BTreeMap<String, Slot>,
    random: fastrand::Rng,
}

struct Slot {
    job: Arc<Scheduled>,
    /// What it was read from. While these stay, so does its time.
    sources: [Map; 2],
    is_enabled: bool,
    due: Option<Due>,
    planned_at: Timestamp,
    last_run: Option<Timestamp>,
    skip_reason: Option<&'static str>,
}

#[derive(Clone, Copy)]
enum Due {
    Steady(Duration),
    Wall(Timestamp),
}

impl Timetable {
    pub fn new(seed: u64) -> Self {
        Self { slots: BTreeMap::new(), random: fastrand::Rng::with_seed(seed) }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Takes the schedule as it now is. Gives a complaint for each job that is left out.
    pub fn update(&mut self, schedule: &Map, whens: &Map, now: &Now) -> Vec<String> {
        let (mut old, mut complaints) = (std::mem::take(&mut self.slots), Vec::new());
        for (name, given) in schedule.iter().map(|(name, given)| (name.to_string(), given)) {
            if SHARED_KEYS.contains(&name.as_str()) {
                continue;
            }
            let Some(mut given) = given.as_map().cloned() else {
                complaints.push(format!("the scheduled job {name} is left out: it must be a dict"));
                continue;
            };
            let switches = [given.remove_str("enabled"), schedule.get_str("enabled").cloned()];
            let is_enabled = switches.iter().flatten().all(Value::is_truthy);
            given.retain(|_, value| *value != Value::Null);
            for key in &SHARED_KEYS[1..] {
                if let Some(shared) = schedule.get_str(key).filter(|_| given.get_str(key).is_none()) {
                    given.set(*key, shared.clone());
                }
            }
            let whens = if given.get_str("when").is_some() { whens.clone() } else { Map::new() };
            let sources = [given, whens];
            let kept = old.remove(&name).filter(|slot| slot.sources == sources);
            match kept.map_or_else(|| Slot::new(&name, sources, now, &mut self.random), Ok) {
                Ok(slot) => drop(self.slots.insert(name, Slot { is_enabled, ..slot })),
                Err(reason) => complaints.push(format!("the scheduled job {name} is left out: {reason}")),
            }
        }
        complaints
    }

    /// Each job comes once, however many of its times have passed.
    pub fn take_due(&mut self, now: &Now) -> Vec<Arc<Scheduled>> {
        let mut jobs = Vec::new();
        for slot in self.slots.values_mut() {
            let is_by_calendar = !matches!(slot.due, Some(Due::Steady(_)));
            if is_by_calendar && between(now.wall.timestamp(), slot.planned_at) > MAX_STEP_BACK {
                slot.plan(now, &mut self.random);
            }
            let Some(due) = slot.due.filter(|due| due.wait(now).is_zero()) else { continue };
            slot.skip_reason = match due {
                _ if !slot.is_enabled => Some("disabled"),
                Due::Wall(time) if between(time, now.wall.timestamp()) > MAX_LATENESS => Some("missed"),
                _ => slot.job.reason_to_skip(now.wall.datetime()),
            };
            jobs.extend(slot.skip_reason.is_none().then(|| slot.job.clone()));
            slot.plan(now, &mut self.random);
        }
        jobs
    }

    /// Until the next job is due, if the wall clock does not jump.
    pub fn wait(&self, now: &Now) -> Option<Duration> {
        self.slots.values().filter_map(|slot| Some(slot.due?.wait(now))).min()
    }

    pub fn job(&self, name: &str) -> Option<Arc<Scheduled>> {
        Some(self.slots.get(name)?.job.clone())
    }

    /// Notes that a job was started, or else that too many of it were running.
    pub fn note(&mut self, name: &str, has_started: bool, now: &Now) {
        let Some(slot) = self.slots.get_mut(name) else { return };
        slot.skip_reason = (!has_started).then_some("maxrunning");
        slot.last_run = has_started.then(|| now.wall.timestamp()).or(slot.last_run);
    }

    /// Under Salt's keys, with times in seconds since 1970.
    pub fn status(&self, name: &str, now: &Now) -> Map {
        let Some(slot) = self.slots.get(name) else { return Map::new() };
        let next = slot.due.map(|due| match due {
            Due::Wall(time) => time.as_second(),
            Due::Steady(_) => now.wall.timestamp().as_second() + due.wait(now).as_secs_f64().round() as i64,
        });
        let mut status = map! { "_next_fire_time" => next };
        slot.last_run.into_iter().for_each(|time| status.set("_last_run", time.as_second()));
        status.extend(
            slot.skip_reason.into_iter().flat_map(|it| map! { "_skipped" => true, "_skip_reason" => it }),
        );
        status
    }
}

impl Slot {
    fn new(name: &str, sources: [Map; 2], now: &Now, random: &mut fastrand::Rng) -> Result<Self, String> {
        let mut slot = Self {
            job: Arc::new(Scheduled::parse(name, &sources[0], &sources[1])?),
            sources,
            is_enabled: true,
            due: Some(Due::Steady(now.steady)),
            planned_at: now.wall.timestamp(),
            last_run: None,
            skip_reason: None,
        };
        if !slot.job.runs_on_start {
            slot.plan(now, random);
        }
        Ok(slot)
    }

    fn plan(&mut self, now: &Now, random: &mut fastrand::Rng) {
        let splay = random.u64(self.job.splay.clone());
        self.planned_at = now.wall.timestamp();
        self.due = match &self.job.rule {
            Rule::Every(interval) => Some(Due::Steady(now.steady + *interval + Duration::from_secs(splay))),
            rule => rule
                .next_after(&now.wall)
                .and_then(|time| Timestamp::from_second(time.as_second() + splay.cast_signed()).ok())
                .map(Due::Wall),
        };
    }
}

impl Due {
    fn wait(self, now: &Now) -> Duration {
        match self {
            Self::Steady(time) => time.saturating_sub(now.steady),
            Self::Wall(time) => between(now.wall.timestamp(), time),
        }
    }
}

/// Zero if `later` is not later.
fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}
