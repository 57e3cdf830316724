//! A master's or syndic's process and its disk.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use brine_proto::local::{self, Share};
use brine_proto::wire::{Batch, Down, Parcel, Presence, Terms, Up};
use brine_proto::{JobId, NodeId, SitePath};
use brine_relay::{LinkId, Output, Relay, Rollout, RolloutOutput, RolloutPlan, Source, Write};

use super::network::{Dialler, Message};
use super::{Clock, Event, World};
use crate::support::{id, jid};

pub struct Station {
    pub id: NodeId,
    pub site: SitePath,
    pub clock: Clock,
    pub relay: Relay,
    neighbours: Vec<NodeId>,
    rollouts: BTreeMap<JobId, Rollout>,
    life: u32,
    wake_at: Option<u64>,
    disk_queue: VecDeque<Output>,
    outbox: BTreeMap<u64, Batch>,
}

impl Station {
    pub fn new(index: usize, site: SitePath, neighbours: Vec<usize>, clock: Clock) -> Self {
        let name = |index: usize| id(&format!("r{index}"));
        let neighbours: Vec<_> = neighbours.into_iter().map(name).collect();
        let mut relay = Relay::new(name(index), Vec::new());
        relay.set_neighbours(neighbours.clone());
        let (rollouts, life, wake_at, disk_queue, outbox) = Default::default();
        Self { id: name(index), site, clock, relay, neighbours, rollouts, life, wake_at, disk_queue, outbox }
    }

    pub fn assert_delivered(&self) {
        assert!(self.rollouts.values().all(Rollout::is_told), "an operator still waits at {}", self.id);
        assert!(self.outbox.is_empty(), "{} has not delivered {:?}", self.id, self.outbox);
    }

    pub fn assert_empty(&self) {
        self.assert_delivered();
        let load = self.relay.load();
        let sizes = [load.open_jobs, load.open_deliveries, load.orders_waiting, load.batches_undelivered];
        assert_eq!((sizes, self.relay.next_deadline()), ([0; 4], None), "{} is not idle: {load:?}", self.id);
    }

    fn parcel(&self, jid: JobId) -> Parcel {
        Parcel { jid, origin: self.id.clone(), body: Default::default() }
    }
}

impl World {
    pub fn issue(&mut self) {
        let rng = &mut self.rng;
        // Half of the jobs cross the whole tree.
        let index = if rng.bool() { 0 } else { rng.usize(..self.stations.len()) };
        let station = &mut self.stations[index];
        let minions: Vec<_> = (self.hosts.iter())
            .filter(|host| station.site.contains(&host.member.site) && rng.u8(..5) > 0)
            .filter(|host| !host.is_own || host.member.site != station.site || host.relays.start == index)
            .map(|host| (host.member.clone(), station.relay.route(&host.member, Source::Own).is_some()))
            .collect();
        let window = (rng.u8(..4) == 0).then(|| rng.usize(1..4));
        let batch = window.map(|size| local::Batch {
            size: Share::Count(size),
            wait: Duration::from_millis(rng.u64(..300)),
            failhard: rng.bool(),
        });
        let ttl = [None, None, Some(0), Some(1), Some(2), Some(20)][rng.usize(..6)].map(Duration::from_secs);
        let timeout = Duration::from_secs(rng.u64(2..6));
        let jid = jid(self.now);
        self.audit.issued(jid, &station.id, minions.len(), window);
        station.rollouts.insert(jid, Rollout::new(RolloutPlan { minions, ttl, timeout, batch }));
        self.drive_station(index);
    }

    pub fn station_hears_child(&mut self, link: usize, up: Up) {
        let (index, link) = (self.links[link].parent, LinkId(link as u64));
        let Station { relay, clock, .. } = &mut self.stations[index];
        let now = clock.read(self.now);
        match up {
            Up::Outcome { jid, origin, outcome } => {
                relay.minion_reported(now, link, jid, origin, outcome).unwrap()
            }
            Up::Batch(batch) => relay.batch_received(now, link, batch).unwrap(),
            Up::Presence(changes) => changes.into_iter().for_each(|change| match change {
                Presence::Known { member, .. } => relay.member_arrived(now, link, member),
                Presence::Left(member) | Presence::Retired(member) => relay.member_left(now, link, &member),
            }),
            other => panic!("a relay was sent {other:?}"),
        }
        self.drive_station(index);
    }

    pub fn station_hears_parent(&mut self, index: usize, link: usize, down: Down) {
        let Station { relay, clock, .. } = &mut self.stations[index];
        let (now, link) = (clock.read(self.now), LinkId(link as u64));
        match down {
            Down::Dispatch { parcel, terms, targets } => {
                self.audit.dispatched(parcel.jid, link);
                relay.dispatched(now, link, parcel, terms, targets).unwrap();
            }
            Down::Delivered(serial) => relay.delivered(now, link, serial),
            other => panic!("a relay was sent {other:?}"),
        }
        self.drive_station(index);
    }

    pub fn disk_done(&mut self, index: usize, life: u32) {
        let station = &mut self.stations[index];
        match station.disk_queue.pop_front_if(|_| station.life == life) {
            Some(Output::Commit(serial, writes)) => {
                station.relay.committed(station.clock.read(self.now), serial);
                self.store(index, writes);
            }
            Some(Output::Load(serial)) => station.relay.loaded(serial, Some(station.outbox[&serial].clone())),
            _ => return,
        }
        self.drive_station(index);
    }

    pub fn prune_station(&mut self, index: usize) {
        let station = &mut self.stations[index];
        station.relay.prune(station.clock.read(self.now), None);
        self.drive_station(index);
    }

    /// Only the outbox survives, and the jobs issued here, which are issued again as repeats.
    pub fn restart_station(&mut self, index: usize) {
        let under_way = self.stations[index].disk_queue.drain(..).next();
        if let Some(Output::Commit(_, writes)) = under_way.filter(|_| self.rng.bool()) {
            self.store(index, writes);
        }
        let station = &mut self.stations[index];
        station.life += 1;
        station.clock = Clock::random(&mut self.rng);
        station.rollouts.clear();
        let undelivered = station.outbox.values().map(|batch| (batch.serial, batch.origin.clone()));
        station.relay = Relay::new(station.id.clone(), undelivered.collect());
        station.relay.set_neighbours(station.neighbours.clone());
        for (jid, member, deadline) in self.audit.origin_restarted(&station.id) {
            let terms = Terms {
                deadline: station.clock.read(deadline),
                may_queue: true,
                withdrawn: false,
                repeat: true,
            };
            station.relay.issue(station.clock.read(self.now), &station.parcel(jid), terms, vec![member]);
        }
        for link in 0..self.links.len() {
            if matches!(self.links[link].dialler, Dialler::Station(dialler, _) if dialler == index) {
                self.cut(link);
                self.close_at_child(link);
            } else if self.links[link].parent == index && !self.links[link].is_cut {
                self.cut(link);
            }
        }
        self.drive_station(index);
    }

    pub fn drive_station(&mut self, index: usize) {
        loop {
            self.poll_station(index);
            let outputs: Vec<_> = std::iter::from_fn(|| self.stations[index].relay.next_output()).collect();
            if outputs.is_empty() {
                break;
            }
            outputs.into_iter().for_each(|output| self.perform_for_station(index, output));
        }
        let station = &mut self.stations[index];
        let deadlines = station.rollouts.values().filter_map(Rollout::next_deadline);
        let due =
            deadlines.chain(station.relay.next_deadline()).min().map(|due| station.clock.true_time(due));
        if let Some(due) =
            due.filter(|&due| station.wake_at.is_none_or(|wake| wake <= self.now || due < wake))
        {
            assert!(due > self.now, "{} would spin", station.id);
            station.wake_at = Some(due);
            self.schedule(due, Event::WakeStation(index));
        }
    }

    /// Tells each parent and sibling what has changed among the minions that its jobs can reach.
    pub fn announce(&mut self, index: usize) {
        for link in 0..self.links.len() {
            let source = match self.links[link].dialler {
                Dialler::Station(dialler, parent) if dialler == index && !self.links[link].is_cut => {
                    self.source_of(index, parent)
                }
                _ => continue,
            };
            let (relay, announced) = (&self.stations[index].relay, &mut self.links[link].announced);
            let mut changes = Vec::new();
            for member in self.hosts.iter().map(|host| &host.member) {
                let is_reachable = relay.route(member, source).is_some();
                if is_reachable && announced.insert(member.clone()) {
                    let (member, certificate) = (member.clone(), Default::default());
                    changes.push(Presence::Known { member, connected: true, certificate, grains: None });
                } else if !is_reachable && announced.remove(member) {
                    changes.push(Presence::Left(member.clone()));
                }
            }
            if !changes.is_empty() {
                self.send(link, Message::Up(Up::Presence(changes)));
            }
        }
    }

    fn poll_station(&mut self, index: usize) {
        let station = &mut self.stations[index];
        let now = station.clock.read(self.now);
        let mut outputs = Vec::new();
        for (&jid, rollout) in &mut station.rollouts {
            rollout.poll(now);
            self.audit.told(jid, rollout.take_progress());
            outputs.extend(std::iter::from_fn(|| rollout.next_output()).map(|output| (jid, output)));
        }
        for (jid, output) in outputs {
            match output {
                RolloutOutput::Issue(terms, targets) => {
                    self.audit.released(self.now, jid, &targets, station.clock.true_time(terms.deadline));
                    station.relay.issue(now, &station.parcel(jid), terms, targets);
                }
                RolloutOutput::Withdraw(ids) => station.relay.withdraw(now, jid, &ids),
            }
        }
        station.relay.poll(now);
    }

    fn perform_for_station(&mut self, index: usize, output: Output) {
        let station = &mut self.stations[index];
        match output {
            Output::Down(link, down) => self.send(link.0 as usize, Message::Down(down)),
            Output::Up(link, up) => self.send(link.0 as usize, Message::Up(up)),
            Output::RouteChanged(_) => self.announce(index),
            Output::Progress(jid, id, outcome) => {
                self.audit.heard(jid, &id, &outcome);
                if let Some(rollout) = station.rollouts.get_mut(&jid) {
                    rollout.observe(station.clock.read(self.now), &id, outcome);
                }
            }
            Output::Commit(..) | Output::Load(_) => {
                station.disk_queue.push_back(output);
                let (event, done) = (Event::DiskDone(index, station.life), self.now + self.disk_delay());
                self.schedule(done, event);
            }
        }
    }

    fn store(&mut self, index: usize, writes: Vec<Write>) {
        let station = &mut self.stations[index];
        for write in writes {
            match write {
                Write::Outcomes(jid, all) => self.audit.recorded(jid, &station.id, all),
                Write::Batch(batch) => assert!(station.outbox.insert(batch.serial, batch).is_none()),
                Write::BatchDelivered(serial) => assert!(station.outbox.remove(&serial).is_some()),
                Write::Withdrawn(..) | Write::Dispatch(..) | Write::Discharged(_) => {}
            }
        }
    }
}
