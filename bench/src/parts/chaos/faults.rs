//! Faults that strike at random, overlap, and end after a while.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;

use super::SITES;
use super::audit::{self, Death};
use crate::tree::MASTER;
use crate::tree::regions::Regions;

pub const KINDS: [Kind; 5] = [Kind::Master, Kind::Syndic, Kind::Wipe, Kind::Host, Kind::Cut];

/// In steps, of which there is one for each job.
const STEPS_BETWEEN: Range<usize> = 5..30;
const OUTAGE_STEPS: Range<usize> = 3..90;
/// No job is issued meanwhile.
const MASTER_OUTAGE_STEPS: Range<usize> = 1..20;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    Master,
    Syndic,
    Wipe,
    Host,
    Cut,
}

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Master,
    Syndic(usize),
    Host(usize),
    Link(usize),
}

pub struct Faults {
    pub counts: BTreeMap<Kind, usize>,
    pub host_deaths: Vec<Death>,
    random: Rng,
    /// The minions of each.
    hosts: Vec<Range<usize>>,
    /// Kinds are dealt as from a deck, so that a short run meets them all.
    deck: Vec<Kind>,
    /// Each with the step at which it ends.
    outages: Vec<(Victim, usize)>,
    step: usize,
    next_strike: usize,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Master => "kill -9 of the master",
            Self::Syndic => "kill -9 of a syndic",
            Self::Wipe => "kill -9 of a syndic, and its cache wiped",
            Self::Host => "kill -9 of a process of minions",
            Self::Cut => "a site cut off",
        }
    }
}

impl Faults {
    pub fn new(random: Rng, hosts: Vec<Range<usize>>) -> Self {
        let (counts, host_deaths, deck, outages) = Default::default();
        Self { counts, host_deaths, random, hosts, deck, outages, step: 0, next_strike: STEPS_BETWEEN.start }
    }

    pub fn is_master_up(&self) -> bool {
        !self.is_down(Victim::Master)
    }

    pub fn step(&mut self, regions: &mut Regions) -> Result<()> {
        regions.tree.sandbox.check_running()?;
        self.step += 1;
        self.heal_until(self.step, regions)?;
        if self.step < self.next_strike {
            return Ok(());
        }
        self.next_strike = self.step + self.random.usize(STEPS_BETWEEN);
        if self.deck.is_empty() {
            self.deck = KINDS.into();
            self.random.shuffle(&mut self.deck);
        }
        let kind = self.deck.remove(0);
        let victims: Vec<_> = match kind {
            Kind::Master => vec![Victim::Master],
            Kind::Syndic | Kind::Wipe => (0..regions.syndic_ids.len()).map(Victim::Syndic).collect(),
            Kind::Host => (0..self.hosts.len()).map(Victim::Host).collect(),
            Kind::Cut => (0..SITES).map(Victim::Link).collect(),
        };
        let standing: Vec<_> = victims.into_iter().filter(|victim| !self.is_down(*victim)).collect();
        self.random.choice(standing).map_or(Ok(()), |victim| self.strike(kind, victim, regions))
    }

    pub fn heal_all(&mut self, regions: &mut Regions) -> Result<()> {
        self.heal_until(usize::MAX, regions)
    }

    pub fn start_host(&self, regions: &mut Regions, host: usize) -> Result<()> {
        let (name, minions) = (host_name(host), &self.hosts[host]);
        let mut generator = regions.load_generator(&name, minions.len())?;
        generator.arg(format!("--first={}", minions.start)).env(audit::HOST_VARIABLE, host.to_string());
        regions.tree.sandbox.start(&name, &mut generator).map(drop)
    }

    fn strike(&mut self, kind: Kind, victim: Victim, regions: &mut Regions) -> Result<()> {
        match victim {
            Victim::Master => regions.kill(MASTER)?,
            Victim::Syndic(index) => {
                let id = regions.syndic_ids[index].clone();
                regions.kill(&id)?;
                let cache = regions.cache_dir(&id);
                // One that is killed as it starts may have none yet.
                if kind == Kind::Wipe && cache.exists() {
                    fs_err::remove_dir_all(cache)?;
                }
            }
            Victim::Host(host) => {
                regions.kill(&host_name(host))?;
                self.host_deaths.push(Death { host, at: audit::uptime()? });
            }
            Victim::Link(site) => regions.set_cut(site, true),
        }
        *self.counts.entry(kind).or_default() += 1;
        let steps = if victim == Victim::Master { MASTER_OUTAGE_STEPS } else { OUTAGE_STEPS };
        self.outages.push((victim, self.step + self.random.usize(steps)));
        Ok(())
    }

    fn heal_until(&mut self, step: usize, regions: &mut Regions) -> Result<()> {
        let ended: Vec<_> = self.outages.extract_if(.., |(_, end)| *end <= step).collect();
        for (victim, _) in ended {
            match victim {
                Victim::Master => regions.start_relay(MASTER)?,
                Victim::Syndic(index) => regions.start_relay(&regions.syndic_ids[index].clone())?,
                Victim::Host(host) => self.start_host(regions, host)?,
                Victim::Link(site) => regions.set_cut(site, false),
            }
        }
        Ok(())
    }

    fn is_down(&self, victim: Victim) -> bool {
        self.outages.iter().any(|(down, _)| *down == victim)
    }
}

fn host_name(host: usize) -> String {
    format!("load-{host}")
}
