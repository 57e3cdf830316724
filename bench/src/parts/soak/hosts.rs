//! The soak's minions, which keep coming and going.
//!
//! A *host* is one process: a load generator, or the real binary with one minion.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::Value;
use tempfile::TempDir;

use super::SITES;
use crate::load;
use crate::sandbox::START_TIMEOUT;
use crate::tree::domain;
use crate::tree::regions::Regions;

const GENERATORS: usize = 20;
/// A generator cannot stop its minions cleanly, so these do it.
const REAL_MINIONS: usize = 4;
const CHANGE_INTERVAL: Duration = Duration::from_secs(8);
/// Some end before the relay has noticed, and some after.
const ABSENCE_SECONDS: std::ops::Range<u64> = 2..16;
/// From a host's start until all its minions have answered one job.
const RETURN_TIMEOUT: Duration = Duration::from_secs(300);
const CHANGES: [Change; 6] =
    [Change::Crash, Change::Stop, Change::Replace, Change::Stop, Change::Crash, Change::Stop];

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Change {
    Crash,
    Stop,
    Replace,
}

pub struct Hosts {
    pub changes: BTreeMap<Change, usize>,
    all: Vec<Host>,
    /// When each key was deleted.
    retired: HashMap<String, Instant>,
    next_number: usize,
    next_change: Instant,
    random: Rng,
    /// Each host of a real fleet has its own disk. Here they would all wear out the relays' one.
    files: TempDir,
}

struct Host {
    name: String,
    kind: Kind,
    ids: Vec<String>,
    state: State,
}

#[derive(Clone, Copy)]
enum Kind {
    Generator { first: usize },
    Real { site: usize },
}

#[derive(Clone, Copy)]
enum State {
    Down { until: Instant },
    Starting { since: Instant },
    Up { since: Instant },
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::Crash => "generators killed and restarted",
            Self::Stop => "minions stopped cleanly and restarted",
            Self::Replace => "generators replaced, with new ids",
        }
    }
}

impl Hosts {
    /// Returns once all are connected.
    pub fn start(regions: &mut Regions, minions: usize, random: Rng) -> Result<Self> {
        let files = tempfile::Builder::new().prefix("brine-bench-").tempdir_in("/dev/shm")?;
        let (changes, all, retired) = Default::default();
        let mut hosts =
            Self { changes, all, retired, next_number: 0, next_change: Instant::now(), random, files };
        for number in 0..REAL_MINIONS {
            let site = number % SITES;
            let name = format!("edge-{number}.{}", domain(site));
            let state = State::Starting { since: Instant::now() };
            hosts.all.push(Host { ids: vec![name.clone()], name, kind: Kind::Real { site }, state });
        }
        let size = minions.div_ceil(GENERATORS);
        for first in (0..minions).step_by(size) {
            let host = hosts.new_generator(regions, size.min(minions - first))?;
            hosts.all.push(host);
        }
        let mut count = 0;
        for host in &mut hosts.all {
            host.start(regions)?;
            count += host.ids.len();
            regions.tree.wait_for_minions(count, START_TIMEOUT)?;
            host.state = State::Up { since: Instant::now() };
        }
        Ok(hosts)
    }

    /// The minions that have been up from `time` until now, and so must answer a job of that time.
    pub fn steady_since(&self, time: Instant) -> impl Iterator<Item = &String> {
        let is_steady = move |host: &&Host| matches!(host.state, State::Up { since } if since <= time);
        self.all.iter().filter(is_steady).flat_map(|host| &host.ids)
    }

    pub fn was_retired_by(&self, id: &str, time: Instant) -> bool {
        self.retired.get(id).is_some_and(|retired| *retired <= time)
    }

    /// A host is up again once all its minions have answered a ping that was issued after its start.
    pub fn note_answers(&mut self, issued: Instant, answers: &Value) {
        for host in &mut self.all {
            if matches!(host.state, State::Starting { since } if since <= issued)
                && host.ids.iter().all(|id| answers[id] == true)
            {
                host.state = State::Up { since: Instant::now() };
            }
        }
    }

    pub fn bring_back(&mut self, regions: &mut Regions) -> Result<()> {
        for host in &mut self.all {
            match host.state {
                State::Down { until } if until <= Instant::now() => host.start(regions)?,
                State::Starting { since } => {
                    ensure!(since.elapsed() < RETURN_TIMEOUT, "the minions of {} are not back", host.name);
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn take_one_away(&mut self, regions: &mut Regions) -> Result<()> {
        if Instant::now() < self.next_change {
            return Ok(());
        }
        let change = CHANGES[self.changes.values().sum::<usize>() % CHANGES.len()];
        let fits = |index: &usize| {
            let Host { state, kind, .. } = &self.all[*index];
            matches!(state, State::Up { .. }) && matches!(kind, Kind::Real { .. }) == (change == Change::Stop)
        };
        let candidates: Vec<_> = (0..self.all.len()).filter(fits).collect();
        let Some(index) = self.random.choice(candidates) else { return Ok(()) };
        let name = self.all[index].name.clone();
        match change {
            Change::Crash => regions.kill(&name)?,
            Change::Stop => regions.tree.sandbox.daemons.retain(|daemon| daemon.name != name),
            Change::Replace => {
                regions.kill(&name)?;
                let successor = self.new_generator(regions, self.all[index].ids.len())?;
                let ids = std::mem::replace(&mut self.all[index], successor).ids;
                regions.tree.run(&["key", "-y", "-d", &ids.join(",")])?.text()?;
                self.retired.extend(ids.into_iter().map(|id| (id, Instant::now())));
                fs_err::remove_dir_all(self.files.path().join(name))?;
            }
        }
        let absence = Duration::from_secs(self.random.u64(ABSENCE_SECONDS));
        self.all[index].state = State::Down { until: Instant::now() + absence };
        self.next_change = Instant::now() + CHANGE_INTERVAL;
        *self.changes.entry(change).or_default() += 1;
        Ok(())
    }

    fn new_generator(&mut self, regions: &Regions, minions: usize) -> Result<Host> {
        let first = self.next_number;
        self.next_number += minions;
        let name = format!("load-{first}");
        let (dir, files) = (regions.tree.sandbox.dir(&name), self.files.path().join(&name));
        [&dir, &files].into_iter().try_for_each(fs_err::create_dir)?;
        fs_err::os::unix::fs::symlink(files, dir.join("minions"))?;
        let ids = (first..self.next_number).map(|index| load::minion_id(index, SITES)).collect();
        Ok(Host { name, kind: Kind::Generator { first }, ids, state: State::Down { until: Instant::now() } })
    }
}

impl Host {
    fn start(&mut self, regions: &mut Regions) -> Result<()> {
        self.state = State::Starting { since: Instant::now() };
        match self.kind {
            Kind::Real { site } => regions.tree.add_minion(&self.name, regions.tree.syndics[site]),
            Kind::Generator { first } => {
                let mut generator = regions.load_generator(&self.name, self.ids.len())?;
                regions.tree.sandbox.start(&self.name, generator.arg(format!("--first={first}"))).map(drop)
            }
        }
    }
}
