//! A master's or syndic's process.

use std::collections::BTreeMap;

use brine_proto::wire::{Down, Presence, Up};
use brine_proto::{JobId, NodeId, SitePath};
use brine_relay::{LinkId, Output, Relay};

use super::clock::Clock;
use super::disk::{Change, Disk, Sequel};
use super::network::{Dialler, Direction, Message};
use super::operator::Execution;
use super::world::{Event, World};
use crate::support::id;

pub struct Station {
    pub id: NodeId,
    pub site: SitePath,
    pub clock: Clock,
    pub relay: Relay,
    pub executions: BTreeMap<JobId, Execution>,
    pub disk: Disk,
    pub life: u32,
    pub is_up: bool,
    pub down_until: u64,
    /// No parent can be dialled until then.
    pub cut_off_until: u64,
    neighbours: Vec<NodeId>,
    wake_at: Option<u64>,
    has_route_news: bool,
}

impl Station {
    pub fn new(index: usize, site: SitePath, neighbours: Vec<usize>, clock: Clock) -> Self {
        let name = |index: usize| id(&format!("r{index}"));
        let (id, neighbours): (_, Vec<_>) = (name(index), neighbours.into_iter().map(name).collect());
        let mut relay = Relay::new(id.clone(), Vec::new());
        relay.set_neighbours(neighbours.clone());
        let (executions, disk, life, down_until, cut_off_until, wake_at, has_route_news) = Default::default();
        Self {
            id,
            site,
            clock,
            relay,
            executions,
            disk,
            life,
            is_up: true,
            down_until,
            cut_off_until,
            neighbours,
            wake_at,
            has_route_news,
        }
    }

    pub fn is_master(&self) -> bool {
        self.site.parent().is_none()
    }

    pub fn assert_delivered(&self) {
        assert!(self.executions.is_empty(), "a rollout still waits at {}", self.id);
        assert!(self.disk.outbox.is_empty(), "{} has not delivered {:?}", self.id, self.disk.outbox);
    }

    pub fn assert_empty(&self) {
        self.assert_delivered();
        let load = self.relay.load();
        let sizes = [load.open_jobs, load.open_deliveries, load.orders_waiting, load.batches_undelivered];
        assert_eq!((sizes, self.relay.next_deadline()), ([0; 4], None), "{} is not idle: {load:?}", self.id);
        assert!(self.disk.notes.is_empty() && self.disk.rollouts.is_empty(), "{} keeps stale notes", self.id);
    }
}

impl World {
    pub fn station_hears_child(&mut self, link: usize, up: Up) {
        let (index, stock, link) = (self.links[link].parent, self.stock_member_on(link), LinkId(link as u64));
        let Station { relay, clock, .. } = &mut self.stations[index];
        let now = clock.read(self.now);
        match up {
            Up::Outcome { jid, origin, outcome } => match stock {
                Some(member) => drop(relay.stock_reported(now, member, jid, Some(origin), outcome)),
                None => relay.minion_reported(now, link, jid, origin, outcome).unwrap(),
            },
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
        let Station { relay, clock, disk, .. } = &mut self.stations[index];
        let (now, link_id) = (clock.read(self.now), LinkId(link as u64));
        match down {
            Down::Dispatch { parcel, terms, targets } => {
                self.audit.dispatched(parcel.jid, link_id);
                relay.dispatched(now, link_id, parcel, terms, targets).unwrap();
            }
            Down::Delivered(serial) => {
                let reports = disk.outbox.get(&serial).into_iter().flat_map(|batch| &batch.reports);
                for report in reports.filter(|it| it.from_minion && it.outcome.is_final()) {
                    self.audit.acknowledged(report.jid, &report.member.id);
                }
                relay.delivered(now, link_id, serial);
            }
            Down::Closed(jid, member) => relay.closed(now, jid, &member),
            Down::Hail => self.send(link, Message::Up(Up::Clock(now))),
            other => panic!("a relay was sent {other:?}"),
        }
        self.drive_station(index);
    }

    pub fn prune_station(&mut self, index: usize) {
        let station = &mut self.stations[index];
        if station.is_up {
            station.relay.prune(station.clock.read(self.now), None);
            self.flush(index);
            self.drive_station(index);
        }
    }

    pub fn crash_station(&mut self, index: usize, outage: u64) {
        self.cut_power(index);
        let station = &mut self.stations[index];
        (station.life, station.is_up, station.down_until) = (station.life + 1, false, self.now + outage);
        station.relay = Relay::new(station.id.clone(), Vec::new());
        station.executions.clear();
        let boot = Event::Boot(index, station.life);
        self.schedule(self.now + outage, boot);
        for link in 0..self.links.len() {
            if matches!(self.links[link].dialler, Dialler::Station(dialler, _) if dialler == index) {
                self.close_at_child(link);
            } else if self.links[link].parent == index {
                self.cut(link, Direction::Up);
            }
        }
        if let Some(own) = self.hosts.iter().position(|host| host.is_own && host.relays.start == index) {
            self.crash_host(own, outage);
        }
    }

    pub fn boot_station(&mut self, index: usize) {
        let station = &mut self.stations[index];
        let undelivered = station.disk.outbox.values().map(|batch| (batch.serial, batch.origin.clone()));
        (station.relay, station.is_up) = (Relay::new(station.id.clone(), undelivered.collect()), true);
        for (&jid, log) in &station.disk.notes {
            let hidden = log.iter().map(|(then, ..)| station.clock.hidden_since(*then)).max();
            self.audit.time_was_hidden(jid, hidden.unwrap_or(0));
            let log = log.iter().map(|(_, anchor, notes)| (*anchor, notes.clone())).collect();
            station.relay.restore(station.clock.anchor(self.now), jid, log);
        }
        station.relay.set_neighbours(station.neighbours.clone());
        self.resume_executions(index);
        self.drive_station(index);
    }

    pub fn drive_station(&mut self, index: usize) {
        let station = &mut self.stations[index];
        if !station.is_up {
            return;
        }
        let now = station.clock.read(self.now);
        station.relay.set_disk_full(self.now < station.disk.full_until || station.disk.has_failed);
        loop {
            self.poll_executions(index);
            self.stations[index].relay.poll(now);
            if !self.perform_for_station(index) {
                break;
            }
        }
        self.retire_executions(index);
        self.announce_news(index);
        let station = &mut self.stations[index];
        let deadlines = station.executions.values().filter_map(|it| it.rollout.next_deadline());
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

    /// Sends all that has gathered to the disk.
    pub fn flush(&mut self, index: usize) {
        self.stations[index].relay.commit_now();
        self.perform_for_station(index);
        if !self.stations[index].disk.unhurried.is_empty() {
            self.commit(index, Vec::new(), Sequel::Nothing);
        }
    }

    /// Tells each parent and sibling what has changed among the minions that its jobs can reach.
    pub fn announce(&mut self, index: usize) {
        for link in 0..self.links.len() {
            let is_ready = self.links[link].is_welcomed && self.links[link].is_open_at_child;
            let source = match self.links[link].dialler {
                Dialler::Station(dialler, parent) if dialler == index && is_ready => {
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
                    changes.push(Presence::Known {
                        member,
                        connected: true,
                        certificate,
                        grains: None,
                        number: None,
                    });
                } else if !is_reachable && announced.remove(member) {
                    changes.push(Presence::Left(member.clone()));
                }
            }
            if !changes.is_empty() {
                self.send(link, Message::Up(Up::Presence(changes)));
            }
        }
    }

    fn announce_news(&mut self, index: usize) {
        if std::mem::take(&mut self.stations[index].has_route_news) {
            self.announce(index);
        }
    }

    /// Returns whether a rollout has had news.
    fn perform_for_station(&mut self, index: usize) -> bool {
        let mut has_news = false;
        while let Some(output) = self.stations[index].relay.next_output() {
            let station = &mut self.stations[index];
            match output {
                Output::Down(link, down) => self.send(link.0 as usize, Message::Down(down)),
                Output::Up(link, up) => {
                    self.announce_news(index);
                    self.send(link.0 as usize, Message::Up(up));
                }
                Output::RouteChanged(_) => station.has_route_news = true,
                Output::Progress(jid, id, outcome) => {
                    self.audit.heard(jid, &id, &outcome);
                    if let Some(execution) = station.executions.get_mut(&jid) {
                        execution.rollout.observe(station.clock.read(self.now), &id, outcome);
                        has_news = true;
                    }
                }
                Output::Commit(serial, writes) => {
                    let (clock, anchor) = (station.clock, station.clock.anchor(self.now));
                    let changes = writes.into_iter().map(|write| Change::Relay(clock, anchor, write));
                    self.commit(index, changes.collect(), Sequel::TellRelay(serial));
                }
                Output::Publish(parcel, terms, members) => {
                    members.into_iter().for_each(|member| self.publish(index, &parcel, terms, member));
                    has_news = true;
                }
                Output::Guest(..) => panic!("there is no stock syndic"),
                Output::Load(serial) => self.load(index, serial),
            }
        }
        has_news
    }
}
