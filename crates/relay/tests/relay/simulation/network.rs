//! Links: ordered within each stream and not between them, with ends that notice a failure apart.

use std::collections::BTreeSet;

use brine_proto::wire::{Down, Member, Up};
use brine_proto::{Moment, PeerClock};
use brine_relay::{Below, LinkId, Parent, Source};

use super::{Event, MILLISECOND, SECOND, World};
use crate::support::child;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Dialler {
    Host(usize),
    /// A relay, and the parent or sibling that it dials.
    Station(usize, usize),
}

#[derive(Debug)]
pub enum Message {
    Up(Up),
    Down(Down),
}

pub struct Link {
    pub dialler: Dialler,
    pub parent: usize,
    pub is_cut: bool,
    pub is_open_at_child: bool,
    pub announced: BTreeSet<Member>,
    /// When the last message arrives on each stream: control upward, reports upward, and downward.
    arrivals: [u64; 3],
}

impl World {
    pub fn dial(&mut self, dialler: Dialler) {
        let (parent, clock) = match dialler {
            Dialler::Host(host) => (self.rng.usize(self.hosts[host].relays.clone()), self.hosts[host].clock),
            Dialler::Station(station, parent) => (parent, self.stations[station].clock),
        };
        let link = self.links.len();
        let announced = BTreeSet::new();
        self.links.push(Link {
            dialler,
            parent,
            is_cut: false,
            is_open_at_child: true,
            announced,
            arrivals: [0; 3],
        });
        self.send(link, Message::Up(Up::Clock(clock.read(self.now))));
        // The parent reads no reports before the greeting.
        self.links[link].arrivals[1] = self.links[link].arrivals[0];
        match dialler {
            Dialler::Host(host) => self.host_linked(host, link),
            Dialler::Station(station, _) => {
                let (source, above) = (self.source_of(station, parent), &self.stations[parent]);
                let parent =
                    Parent { id: above.id.clone(), source, is_master: above.site.parent().is_none() };
                self.stations[station].relay.parent_up(LinkId(link as u64), parent);
                self.drive_station(station);
                self.announce(station);
            }
        }
    }

    /// What jobs from `parent` are to `station`.
    pub fn source_of(&self, station: usize, parent: usize) -> Source {
        if self.stations[station].site == self.stations[parent].site {
            Source::Sibling
        } else {
            Source::Parent
        }
    }

    pub fn send(&mut self, link: usize, message: Message) {
        let stream = match message {
            Message::Up(Up::Outcome { .. } | Up::Batch(_)) => 1,
            Message::Up(_) => 0,
            Message::Down(_) => 2,
        };
        let longest = if self.audit.has_faults { 600 * MILLISECOND } else { 100 * MILLISECOND };
        let arrival = self.links[link].arrivals[stream].max(self.now + self.delay(longest));
        self.links[link].arrivals[stream] = arrival;
        self.schedule(arrival, Event::Arrive(link, message));
    }

    pub fn arrive(&mut self, link: usize, message: Message) {
        match (message, self.links[link].dialler) {
            _ if self.links[link].is_cut => {}
            (Message::Up(Up::Clock(theirs)), _) => self.greet(link, theirs),
            (Message::Up(up), _) => self.station_hears_child(link, up),
            (Message::Down(down), Dialler::Host(host)) => self.host_hears(host, down),
            (Message::Down(down), Dialler::Station(station, _)) => {
                self.station_hears_parent(station, link, down)
            }
        }
    }

    /// Holds up one stream, as lost packets or a full buffer do.
    pub fn stall(&mut self, link: usize) {
        let until = self.now + self.rng.u64(..8 * SECOND);
        let stream = self.rng.usize(..3);
        let arrival = &mut self.links[link].arrivals[stream];
        *arrival = until.max(*arrival);
    }

    pub fn cut(&mut self, link: usize) {
        self.links[link].is_cut = true;
        for event in [Event::ParentNotices(link), Event::ChildNotices(link)] {
            let time = self.now + self.delay(15 * SECOND);
            self.schedule(time, event);
        }
    }

    pub fn close_at_parent(&mut self, link: usize) {
        let parent = self.links[link].parent;
        let station = &mut self.stations[parent];
        station.relay.child_down(station.clock.read(self.now), LinkId(link as u64));
        self.drive_station(parent);
    }

    pub fn close_at_child(&mut self, link: usize) {
        if !std::mem::take(&mut self.links[link].is_open_at_child) {
            return;
        }
        let dialler = self.links[link].dialler;
        if let Dialler::Station(station, _) = dialler {
            self.stations[station].relay.parent_down(LinkId(link as u64));
            self.drive_station(station);
        }
        let time = self.now + self.delay(10 * SECOND);
        self.schedule(time, Event::Dial(dialler));
    }

    fn greet(&mut self, link: usize, theirs: Moment) {
        let Link { dialler, parent, .. } = self.links[link];
        let mut child = match dialler {
            Dialler::Host(host) => child(self.hosts[host].member.id.as_str(), self.hosts[host].kind()),
            Dialler::Station(station, _) => {
                let is_sibling = self.source_of(station, parent) == Source::Sibling;
                let kind = if is_sibling { Below::Sibling } else { Below::Syndic };
                child(self.stations[station].id.as_str(), kind(self.stations[station].site.clone()))
            }
        };
        let station = &mut self.stations[parent];
        child.clock = PeerClock { theirs, ours: station.clock.read(self.now) };
        station.relay.child_up(child.clock.ours, LinkId(link as u64), child);
        self.drive_station(parent);
    }
}
