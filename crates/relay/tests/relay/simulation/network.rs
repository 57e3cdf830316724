//! Links, as QUIC presents them: each stream delivers in order or loses its tail, streams overtake each other,
//! and the two ends notice a failure apart. Duplicates arise as in life, from resends on the next link.

use std::collections::BTreeSet;

use brine_proto::wire::{Down, Member, Up};
use brine_proto::{Moment, PeerClock};
use brine_relay::{Below, LinkId, Parent, Source};

use super::world::{Event, World};
use super::{MILLISECOND, SECOND};
use crate::support::child;

const CONTROL_UP: usize = 0;
const REPORTS_UP: usize = 1;
const DOWN: usize = 2;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Dialler {
    Host(usize),
    /// A relay, and the parent or sibling that it dials.
    Station(usize, usize),
}

#[derive(Clone, Copy)]
pub enum Direction {
    Up,
    Down,
}

#[derive(Debug)]
pub enum Message {
    Up(Up),
    Down(Down),
}

pub struct Link {
    pub dialler: Dialler,
    pub parent: usize,
    pub is_open_at_child: bool,
    pub is_welcomed: bool,
    pub announced: BTreeSet<Member>,
    /// By direction.
    is_cut: [bool; 2],
    /// When the last message arrives on each stream.
    arrivals: [u64; 3],
}

impl Link {
    pub fn is_sound(&self) -> bool {
        self.is_cut == [false; 2]
    }

    /// Holds up one stream, as lost packets or a full buffer do.
    pub fn stall(&mut self, stream: usize, until: u64) {
        self.arrivals[stream] = until.max(self.arrivals[stream]);
    }

    pub fn stall_reports(&mut self, until: u64) {
        self.stall(REPORTS_UP, until);
    }
}

impl World {
    pub fn dial(&mut self, dialler: Dialler) {
        let up_at = |station: usize| self.stations[station].down_until;
        let (parent, clock, possible_at) = match dialler {
            Dialler::Host(host) => {
                let host = &self.hosts[host];
                let mut relays: Vec<_> = host.relays.clone().collect();
                self.rng.shuffle(&mut relays);
                let relay = relays.into_iter().min_by_key(|relay| up_at(*relay).max(self.now)).unwrap();
                (relay, host.clock, host.away_until)
            }
            Dialler::Station(index, parent) => {
                let (station, is_above) =
                    (&self.stations[index], self.source_of(index, parent) == Source::Parent);
                (parent, station.clock, up_at(index).max(if is_above { station.cut_off_until } else { 0 }))
            }
        };
        let possible_at = possible_at.max(up_at(parent));
        if self.now <= possible_at {
            let time = possible_at + 1 + self.delay(5 * SECOND);
            return self.schedule(time, Event::Dial(dialler));
        }
        let (link, (announced, is_cut, arrivals)) = (self.links.len(), Default::default());
        self.trace(format_args!("link {link}: {dialler:?} to r{parent}"));
        self.links.push(Link {
            dialler,
            parent,
            is_open_at_child: true,
            is_welcomed: false,
            announced,
            is_cut,
            arrivals,
        });
        self.send(link, Message::Up(Up::Clock(clock.read(self.now))));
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
            Message::Up(Up::Outcome { .. } | Up::Batch(_)) => REPORTS_UP,
            Message::Up(_) => CONTROL_UP,
            Message::Down(_) => DOWN,
        };
        let arrival =
            self.now + self.delay(if self.is_stormy() { 600 * MILLISECOND } else { 100 * MILLISECOND });
        self.links[link].stall(stream, arrival);
        self.schedule(self.links[link].arrivals[stream], Event::Arrive(link, message));
    }

    pub fn arrive(&mut self, link: usize, message: Message) {
        let direction = if matches!(message, Message::Up(_)) { Direction::Up } else { Direction::Down };
        match (message, self.links[link].dialler) {
            _ if self.links[link].is_cut[direction as usize] => self.trace(format_args!("lost")),
            (Message::Up(Up::Clock(theirs)), _) => self.hear_clock(link, theirs),
            (Message::Up(up), _) => self.station_hears_child(link, up),
            (Message::Down(Down::Welcome { .. }), _) => self.welcomed(link),
            (Message::Down(down), Dialler::Host(host)) => self.host_hears(host, down),
            (Message::Down(down), Dialler::Station(station, _)) => {
                self.station_hears_parent(station, link, down)
            }
        }
    }

    /// Nothing more arrives in this direction, and in time both ends notice.
    pub fn cut(&mut self, link: usize, direction: Direction) {
        if self.links[link].is_sound() {
            for event in [Event::ParentNotices(link), Event::ChildNotices(link)] {
                let time = self.now + self.delay(15 * SECOND);
                self.schedule(time, event);
            }
        }
        self.links[link].is_cut[direction as usize] = true;
    }

    pub fn close_at_parent(&mut self, link: usize) {
        self.cut(link, Direction::Up);
        let parent = self.links[link].parent;
        let station = &mut self.stations[parent];
        station.relay.child_down(station.clock.read(self.now), LinkId(link as u64));
        self.drive_station(parent);
    }

    pub fn close_at_child(&mut self, link: usize) {
        if !std::mem::take(&mut self.links[link].is_open_at_child) {
            return;
        }
        self.cut(link, Direction::Down);
        let dialler = self.links[link].dialler;
        match dialler {
            Dialler::Host(host) => self.hosts[host].link = None,
            Dialler::Station(index, _) => {
                let station = &mut self.stations[index];
                station.relay.parent_down(station.clock.read(self.now), LinkId(link as u64));
                self.drive_station(index);
            }
        }
        let time = self.now + self.delay(10 * SECOND);
        self.schedule(time, Event::Dial(dialler));
    }

    fn hear_clock(&mut self, link: usize, theirs: Moment) {
        let Link { dialler, parent, .. } = self.links[link];
        let station = &mut self.stations[parent];
        let clock = PeerClock { theirs, ours: station.clock.read(self.now) };
        if station.relay.child(LinkId(link as u64)).is_some() {
            station.relay.child_clock(LinkId(link as u64), clock);
            return self.drive_station(parent);
        }
        // The daemon closes a peer's older link. Half the time it stays here, and the peer has two.
        let older =
            (0..link).rfind(|&old| (self.links[old].dialler, self.links[old].parent) == (dialler, parent));
        if let Some(older) = older.filter(|_| self.rng.bool()) {
            self.close_at_parent(older);
        }
        let mut child = match dialler {
            Dialler::Host(host) => child(self.hosts[host].member.id.as_str(), self.hosts[host].kind()),
            Dialler::Station(station, _) => {
                let is_sibling = self.source_of(station, parent) == Source::Sibling;
                let kind = if is_sibling { Below::Sibling } else { Below::Syndic };
                child(self.stations[station].id.as_str(), kind(self.stations[station].site.clone()))
            }
        };
        child.clock = clock;
        self.send(link, Message::Down(Down::Welcome { relays: Vec::new(), max_return_bytes: 0 }));
        self.stations[parent].relay.child_up(clock.ours, LinkId(link as u64), child);
        self.drive_station(parent);
    }

    fn welcomed(&mut self, link: usize) {
        self.links[link].is_welcomed = true;
        match self.links[link].dialler {
            Dialler::Host(host) => self.host_linked(host, link),
            Dialler::Station(station, parent) => {
                let (source, above) = (self.source_of(station, parent), &self.stations[parent]);
                let parent = Parent { id: above.id.clone(), source, is_master: above.is_master() };
                self.stations[station].relay.parent_up(LinkId(link as u64), parent);
                self.announce(station);
                self.drive_station(station);
            }
        }
    }
}
