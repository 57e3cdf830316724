//! The tree, true time, and what happens next.

use std::collections::BTreeMap;
use std::ops::Range;

use brine_proto::wire::{Kind, Member};
use brine_proto::{JobId, SitePath};

use super::audit::Audit;
use super::clock::Clock;
use super::host::Host;
use super::network::{Dialler, Link, Message};
use super::station::Station;
use super::{Flaw, MILLISECOND, SECOND, Scenario};
use crate::support::member;

/// Jobs are issued, and most faults strike, in this span. The first links are up before it.
pub const BUSY: Range<u64> = 5 * SECOND..25 * SECOND;
const PRUNE_EVERY: u64 = 100 * SECOND;
/// Every batch has had its turns, and no relay has yet dropped a job for its age.
pub const HEALED: u64 = 600 * SECOND;
const QUIET: u64 = 1900 * SECOND;

pub struct World {
    pub scenario: Scenario,
    pub flaw: Option<Flaw>,
    pub rng: fastrand::Rng,
    /// True time in microseconds, which no node sees.
    pub now: u64,
    pub stations: Vec<Station>,
    pub hosts: Vec<Host>,
    pub links: Vec<Link>,
    pub audit: Audit,
    /// By time, then by the order of scheduling.
    events: BTreeMap<(u64, u64), Event>,
    scheduled: u64,
    is_traced: bool,
    has_stock: bool,
}

#[derive(Debug)]
pub enum Event {
    /// At this station, or any.
    Issue(Option<usize>),
    Cancel(usize, JobId),
    Fault,
    Prune,
    /// Cuts a station's site off from its parent until then.
    Partition(usize, u64),
    /// Everything that was issued for a station's site or below must have started.
    ExpectStarts(usize),
    Dial(Dialler),
    Arrive(usize, Message),
    ParentNotices(usize),
    ChildNotices(usize),
    WakeStation(usize),
    WakeHost(usize),
    /// These name a node and one life of it.
    Restart(usize, u32),
    Boot(usize, u32),
    DiskDone(usize, u32),
    JournalDone(usize, u32),
    Finish(usize, u32, JobId),
}

impl World {
    pub fn new(seed: u64, scenario: Scenario, flaw: Option<Flaw>) -> Self {
        let mut world = Self {
            scenario,
            flaw,
            rng: fastrand::Rng::with_seed(seed),
            now: 0,
            stations: Vec::new(),
            hosts: Vec::new(),
            links: Vec::new(),
            audit: Audit::new(scenario),
            events: BTreeMap::new(),
            scheduled: 0,
            has_stock: seed % 3 == 2,
            is_traced: std::env::var_os("BRINE_TRACE").is_some(),
        };
        world.add_site(&SitePath::root("top").unwrap(), 0..0, true);
        for _ in 0..world.rng.usize(2..8) {
            world.schedule_in(BUSY, Event::Issue(None));
        }
        world.plan_faults();
        world.schedule(PRUNE_EVERY, Event::Prune);
        world
    }

    pub fn run(mut self) {
        self.run_until(HEALED);
        self.audit.assert_all_final();
        self.stations.iter().for_each(Station::assert_delivered);
        self.run_until(QUIET);
        // An origin holds a job whose outcome is unknown for as long as its cache does.
        let is_done =
            |it: &&Station| !(self.has_stock && self.is_stormy() && self.audit.has_unknowns(&it.id));
        self.stations.iter().filter(is_done).for_each(Station::assert_empty);
        self.hosts.iter().for_each(Host::assert_empty);
    }

    pub fn schedule(&mut self, time: u64, event: Event) {
        self.scheduled += 1;
        self.events.insert((time.max(self.now), self.scheduled), event);
    }

    pub fn schedule_in(&mut self, delay: Range<u64>, event: Event) {
        let time = self.now + self.rng.u64(delay);
        self.schedule(time, event);
    }

    /// Up to `longest`, and mostly far less, so that both close races and long waits are common.
    pub fn delay(&mut self, longest: u64) -> u64 {
        self.rng.u64(..longest) >> self.rng.u32(..8)
    }

    pub fn disk_delay(&mut self) -> u64 {
        self.delay(if self.is_stormy() { SECOND } else { 20 * MILLISECOND })
    }

    pub fn is_stormy(&self) -> bool {
        self.scenario == Scenario::Storm
    }

    fn add_site(&mut self, site: &SitePath, parents: Range<usize>, has_one_path: bool) {
        let relays = self.stations.len()..self.stations.len() + self.rng.usize(1..=2);
        let has_one_path = has_one_path && relays.len() == 1;
        for index in relays.clone() {
            let neighbours: Vec<_> =
                parents.clone().chain(relays.clone()).filter(|it| *it != index).collect();
            for &neighbour in &neighbours {
                self.schedule_in(0..SECOND, Event::Dial(Dialler::Station(index, neighbour)));
            }
            // A relay knows its siblings, and may not know all of its parents.
            let knows_parents = self.rng.bool();
            let known = neighbours.into_iter().filter(|it| knows_parents || relays.contains(it)).collect();
            self.stations.push(Station::new(index, site.clone(), known, Clock::random(&mut self.rng)));
            if !parents.is_empty() && self.rng.u8(..4) == 0 {
                self.add_host(site, index..index + 1, true, has_one_path);
            }
        }
        for _ in 0..self.rng.usize(1..=2) {
            self.add_host(site, relays.clone(), false, has_one_path);
        }
        let children = match site.names().count() {
            1 => self.rng.usize(1..=2),
            2 => self.rng.usize(0..=1),
            _ => 0,
        };
        for _ in 0..children {
            let name = format!("s{}", self.stations.len());
            self.add_site(&site.child(&name).unwrap(), relays.clone(), has_one_path);
        }
    }

    fn add_host(&mut self, site: &SitePath, relays: Range<usize>, is_own: bool, has_one_path: bool) {
        let index = self.hosts.len();
        let kind = if self.has_stock && !is_own && self.rng.bool() { Kind::Stock } else { Kind::Native };
        let member = Member { kind, ..member(&format!("m{index:02}"), site.as_str()) };
        self.audit.has_one_path.extend(has_one_path.then(|| member.id.clone()));
        self.hosts.push(Host::new(member, relays, is_own, Clock::random(&mut self.rng)));
        self.schedule_in(0..SECOND, Event::Dial(Dialler::Host(index)));
    }

    fn run_until(&mut self, end: u64) {
        while let Some(next) = self.events.first_entry().filter(|next| next.key().0 < end) {
            let ((time, _), event) = next.remove_entry();
            self.now = time;
            self.trace(format_args!("{event:?}"));
            self.handle(event);
        }
    }

    pub fn trace(&self, what: std::fmt::Arguments) {
        if self.is_traced {
            println!("{:.6} {what}", self.now as f64 / SECOND as f64);
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Issue(station) => self.issue(station),
            Event::Cancel(station, jid) => self.cancel(station, jid),
            Event::Fault => self.strike(),
            Event::Prune => {
                (0..self.stations.len()).for_each(|index| self.prune_station(index));
                (0..self.hosts.len()).for_each(|index| self.prune_host(index));
                self.schedule(self.now + PRUNE_EVERY, Event::Prune);
            }
            Event::Partition(station, until) => self.partition(station, until),
            Event::ExpectStarts(station) => self.audit.assert_started_in(&self.stations[station].site),
            Event::Dial(dialler) => self.dial(dialler),
            Event::Arrive(link, message) => self.arrive(link, message),
            Event::ParentNotices(link) => self.close_at_parent(link),
            Event::ChildNotices(link) => self.close_at_child(link),
            Event::WakeStation(index) => self.drive_station(index),
            Event::WakeHost(index) => self.drive_host(index),
            Event::Restart(index, life) if self.stations[index].life == life => {
                self.crash_station(index, SECOND)
            }
            Event::Boot(index, life) if self.stations[index].life == life => self.boot_station(index),
            Event::DiskDone(index, life) if self.stations[index].life == life => self.disk_done(index),
            Event::JournalDone(index, life) if self.hosts[index].life == life => self.journal_done(index),
            Event::Finish(index, life, jid) if self.hosts[index].life == life => self.finish(index, jid),
            Event::Restart(..)
            | Event::Boot(..)
            | Event::DiskDone(..)
            | Event::JournalDone(..)
            | Event::Finish(..) => {}
        }
    }
}
