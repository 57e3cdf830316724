//! Gives a [`Timetable`] its clock. With no jobs it sets no timer.

pub mod relay;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use brine_modules::{Now, Scheduled, Timetable};
use brine_proto::Moment;
use brine_value::Map;
use tokio::sync::Notify;

use crate::clock;

/// The user of the jobs that a node starts itself.
pub const USER: &str = "Scheduler";
/// The setting that names returners for every scheduled job.
pub const SHARED_RETURNER: &str = "schedule_returner";
/// The longest sleep, and so the longest that a jump of the wall clock goes unseen.
const MAX_SLEEP: Duration = Duration::from_secs(30);

pub struct Scheduler {
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    timetable: Timetable,
    /// By the job's name.
    turns: BTreeMap<String, Weak<()>>,
    complaints: Vec<String>,
}

/// Counts towards its job's `maxrunning` until it is dropped.
pub struct Turn {
    pub job: Arc<Scheduled>,
    _counted: Arc<()>,
}

impl Scheduler {
    pub fn new() -> Self {
        let timetable = Timetable::new(fastrand::u64(..));
        let state = State { timetable, turns: BTreeMap::new(), complaints: Vec::new() };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.state().timetable.is_empty()
    }

    pub fn update(&self, schedule: &Map, whens: &Map) {
        let mut state = self.state();
        if schedule.is_empty() && state.timetable.is_empty() {
            return;
        }
        let complaints = state.timetable.update(schedule, whens, &now());
        complaints.iter().filter(|it| !state.complaints.contains(it)).for_each(|it| log::error!("{it}"));
        state.complaints = complaints;
        self.changed.notify_one();
    }

    /// For a run out of turn.
    pub fn claim(&self, name: &str) -> Result<Turn> {
        let mut state = self.state();
        let job =
            state.timetable.job(name).with_context(|| format!("the job {name} is invalid; see the log"))?;
        state.claim(job)
    }

    pub fn status(&self, name: &str) -> Map {
        self.state().timetable.status(name, &now())
    }

    /// Ends once there is a job.
    pub async fn has_jobs(&self) {
        while self.is_empty() {
            self.changed.notified().await;
        }
    }

    /// Never ends.
    pub async fn run(&self, start: impl Fn(Turn)) {
        loop {
            self.has_jobs().await;
            let (turns, wait) = self.state().take_due();
            turns.into_iter().for_each(&start);
            let _ = tokio::time::timeout(wait, self.changed.notified()).await;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn take_due(&mut self) -> (Vec<Turn>, Duration) {
        let now = now();
        let jobs = self.timetable.take_due(&now).into_iter();
        let turns =
            jobs.filter_map(|job| self.claim(job).inspect_err(|error| log::info!("{error}")).ok()).collect();
        (turns, self.timetable.wait(&now).map_or(MAX_SLEEP, |wait| wait.min(MAX_SLEEP)))
    }

    fn claim(&mut self, job: Arc<Scheduled>) -> Result<Turn> {
        self.turns.retain(|_, turns| turns.strong_count() > 0);
        let turns = self.turns.entry(job.name.clone()).or_default();
        let has_room = turns.strong_count() < job.max_running;
        self.timetable.note(&job.name, has_room, &now());
        ensure!(has_room, "the scheduled job {} is not started: it is at its `maxrunning`", job.name);
        let counted = turns.upgrade().unwrap_or_default();
        *turns = Arc::downgrade(&counted);
        Ok(Turn { job, _counted: counted })
    }
}

fn now() -> Now {
    Now { steady: clock::now().since(Moment::default()), wall: jiff::ZonedDateTime::now() }
}
