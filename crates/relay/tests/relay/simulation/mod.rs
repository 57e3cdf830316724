//! Trees of real relays, minions and rollouts on one thread, with this module in the daemon's place.
//!
//! A failure names its seed. `BRINE_SEEDS=17..18` replays one, and a wider range searches further.

mod audit;
mod host;
mod network;
mod station;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic;

use brine_proto::{JobId, Moment, SitePath};

use self::audit::Audit;
use self::host::Host;
use self::network::{Dialler, Link, Message};
use self::station::Station;
use crate::support::member;

const MILLISECOND: u64 = 1000;
const SECOND: u64 = 1000 * MILLISECOND;
/// Jobs are issued, and faults strike, in this span. The first links are up before it.
const BUSY: Range<u64> = 5 * SECOND..25 * SECOND;
const PRUNE_EVERY: u64 = 100 * SECOND;
/// Every batch has had its turns, and no relay has yet dropped a job for its age.
const HEALED: u64 = 550 * SECOND;
const QUIET: u64 = 1500 * SECOND;

#[test]
fn without_faults_jobs_return_in_order_with_one_copy_per_link() {
    run_seeds(0..60, false);
}

#[test]
fn the_promises_hold_through_faults() {
    run_seeds(0..300, true);
}

fn run_seeds(default: Range<u64>, has_faults: bool) {
    let seeds = std::env::var("BRINE_SEEDS").map_or(default, |text| {
        let (first, end) = text.split_once("..").expect("BRINE_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let fails = |seed: &u64| panic::catch_unwind(|| World::new(*seed, has_faults).run()).is_err();
    let failed: Vec<_> = seeds.filter(fails).take(5).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

struct World {
    rng: fastrand::Rng,
    /// True time in microseconds, which no node sees.
    now: u64,
    /// By time, then by the order of scheduling.
    events: BTreeMap<(u64, u64), Event>,
    scheduled: u64,
    stations: Vec<Station>,
    hosts: Vec<Host>,
    links: Vec<Link>,
    audit: Audit,
}

#[derive(Debug)]
enum Event {
    Issue,
    Fault,
    Prune,
    Dial(Dialler),
    Arrive(usize, Message),
    ParentNotices(usize),
    ChildNotices(usize),
    WakeStation(usize),
    WakeHost(usize),
    /// These name a node and one life of it.
    DiskDone(usize, u32),
    JournalDone(usize, u32),
    Finish(usize, u32, JobId),
}

/// A node's clock, up to a day from any other.
#[derive(Clone, Copy)]
struct Clock(u64);

impl Clock {
    fn random(rng: &mut fastrand::Rng) -> Self {
        Self(rng.u64(..86_400 * SECOND))
    }

    fn read(self, true_time: u64) -> Moment {
        Moment(true_time + self.0)
    }

    fn true_time(self, moment: Moment) -> u64 {
        moment.0.saturating_sub(self.0)
    }
}

impl World {
    fn new(seed: u64, has_faults: bool) -> Self {
        let mut world = Self {
            rng: fastrand::Rng::with_seed(seed),
            now: 0,
            events: BTreeMap::new(),
            scheduled: 0,
            stations: Vec::new(),
            hosts: Vec::new(),
            links: Vec::new(),
            audit: Audit::new(has_faults),
        };
        world.add_site(&SitePath::root("top").unwrap(), 0..0);
        for _ in 0..world.rng.usize(3..10) {
            world.schedule_in(BUSY, Event::Issue);
        }
        for _ in 0..if has_faults { world.rng.usize(1..80) } else { 0 } {
            world.schedule_in(BUSY, Event::Fault);
        }
        world.schedule(PRUNE_EVERY, Event::Prune);
        world
    }

    fn add_site(&mut self, site: &SitePath, parents: Range<usize>) {
        let relays = self.stations.len()..self.stations.len() + self.rng.usize(1..=2);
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
                self.add_host(site, index..index + 1, true);
            }
        }
        for _ in 0..self.rng.usize(1..=3) {
            self.add_host(site, relays.clone(), false);
        }
        let children = match site.names().count() {
            1 => self.rng.usize(1..=2),
            2 => self.rng.usize(0..=1),
            _ => 0,
        };
        for number in 0..children {
            self.add_site(&site.child(&format!("s{number}")).unwrap(), relays.clone());
        }
    }

    fn add_host(&mut self, site: &SitePath, relays: Range<usize>, is_own: bool) {
        let index = self.hosts.len();
        let member = member(&format!("m{index:02}"), site.as_str());
        self.hosts.push(Host::new(member, relays, is_own, Clock::random(&mut self.rng)));
        self.schedule_in(0..SECOND, Event::Dial(Dialler::Host(index)));
    }

    fn run(mut self) {
        self.run_until(HEALED);
        self.audit.assert_all_final();
        self.stations.iter().for_each(Station::assert_delivered);
        self.run_until(QUIET);
        self.stations.iter().for_each(Station::assert_empty);
        self.hosts.iter().for_each(Host::assert_empty);
    }

    fn run_until(&mut self, end: u64) {
        while let Some(next) = self.events.first_entry().filter(|next| next.key().0 < end) {
            let ((time, _), event) = next.remove_entry();
            self.now = time;
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Issue => self.issue(),
            Event::Fault => self.strike(),
            Event::Prune => {
                (0..self.stations.len()).for_each(|index| self.prune_station(index));
                (0..self.hosts.len()).for_each(|index| self.prune_host(index));
                self.schedule(self.now + PRUNE_EVERY, Event::Prune);
            }
            Event::Dial(dialler) => self.dial(dialler),
            Event::Arrive(link, message) => self.arrive(link, message),
            Event::ParentNotices(link) => self.close_at_parent(link),
            Event::ChildNotices(link) => self.close_at_child(link),
            Event::WakeStation(index) => self.drive_station(index),
            Event::WakeHost(index) => self.drive_host(index),
            Event::DiskDone(index, life) => self.disk_done(index, life),
            Event::JournalDone(index, life) => self.journal_done(index, life),
            Event::Finish(index, life, jid) => self.finish(index, life, jid),
        }
    }

    fn strike(&mut self) {
        let (station, host) = (self.rng.usize(..self.stations.len()), self.rng.usize(..self.hosts.len()));
        let live: Vec<_> = (0..self.links.len()).filter(|&link| !self.links[link].is_cut).collect();
        match (self.rng.u8(..10), self.rng.choice(live)) {
            (0, _) => self.restart_station(station),
            (1, _) => self.restart_host(host),
            (2..6, Some(link)) => self.cut(link),
            (_, Some(link)) => self.stall(link),
            (_, None) => {}
        }
    }

    fn schedule(&mut self, time: u64, event: Event) {
        self.scheduled += 1;
        self.events.insert((time.max(self.now), self.scheduled), event);
    }

    fn schedule_in(&mut self, delay: Range<u64>, event: Event) {
        let time = self.now + self.rng.u64(delay);
        self.schedule(time, event);
    }

    /// Up to `longest`, and mostly far less, so that both close races and long waits are common.
    fn delay(&mut self, longest: u64) -> u64 {
        self.rng.u64(..longest) >> self.rng.u32(..8)
    }

    fn disk_delay(&mut self) -> u64 {
        self.delay(if self.audit.has_faults { SECOND } else { 20 * MILLISECOND })
    }
}
