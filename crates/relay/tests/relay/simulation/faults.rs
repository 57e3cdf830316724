//! What goes wrong in each scenario, and when.

use super::disk::Disk;
use super::network::{Dialler, Direction};
use super::world::{BUSY, Event, HEALED, World};
use super::{SECOND, Scenario};

/// Longer than most TTLs, and than a minion remembers a job past its deadline.
const LONGEST_OUTAGE: u64 = 200 * SECOND;

impl World {
    pub fn plan_faults(&mut self) {
        match self.scenario {
            Scenario::Calm => {}
            Scenario::Absence => self.send_hosts_away(3, HEALED),
            Scenario::AbsenceAndRestarts => {
                self.send_hosts_away(3, HEALED);
                for index in 0..self.stations.len() {
                    if self.rng.bool() {
                        self.schedule_in(35 * SECOND..55 * SECOND, Event::Restart(index, 0));
                    }
                }
            }
            Scenario::CutOff => {
                let index = self.random_syndic();
                let site = &self.stations[index].site;
                let inside = self.hosts.iter_mut().filter(|it| site.contains(&it.member.site) && !it.is_own);
                inside.for_each(|host| host.away_until = self.rng.u64(31 * SECOND..60 * SECOND));
                self.schedule(30 * SECOND, Event::Partition(index, 400 * SECOND));
                self.schedule_in(31 * SECOND..80 * SECOND, Event::Issue(Some(index)));
                self.schedule(100 * SECOND, Event::ExpectStarts(index));
            }
            Scenario::Storm => {
                let (count, until) = (self.rng.usize(..4), self.rng.u64(..LONGEST_OUTAGE / 2));
                self.send_hosts_away(count, until);
                self.schedule_in(BUSY.end..90 * SECOND, Event::Issue(None));
                for _ in 0..self.rng.usize(1..60) {
                    let span = if self.rng.u8(..4) == 0 { BUSY.end..90 * SECOND } else { BUSY };
                    self.schedule_in(span, Event::Fault);
                }
            }
        }
    }

    pub fn strike(&mut self) {
        let (station, host) = (self.rng.usize(..self.stations.len()), self.rng.usize(..self.hosts.len()));
        let (syndic, kind, outage) = (self.random_syndic(), self.rng.u8(..40), self.delay(LONGEST_OUTAGE));
        let until = self.now + outage;
        self.trace(format_args!("fault {kind}: r{station}, syndic r{syndic} or m{host:02}, until {until}"));
        let live: Vec<_> = (0..self.links.len()).filter(|&link| self.links[link].is_sound()).collect();
        match (kind, self.rng.choice(live)) {
            (0..3, _) => self.crash_station(station, outage),
            (3..6, _) => {
                self.crash_station(station, outage);
                self.stations[station].clock.reboot(&mut self.rng);
                if self.rng.bool() {
                    self.stations[station].clock.jump(&mut self.rng);
                }
            }
            (6, _) => {
                self.crash_station(syndic, outage);
                self.stations[syndic].disk = Disk::default();
                self.audit.wiped(&self.stations[syndic].id);
            }
            (7..9, _) => self.stations[station].clock.jump(&mut self.rng),
            (9, _) => self.stations[station].disk.is_failing = true,
            (10, _) => self.fill_disk(station, until),
            (11..13, _) => self.hosts[host].disk_fails_until = until,
            (13..17, _) => self.crash_host(host, outage),
            (17..19, _) => self.partition(syndic, until),
            (19..30, Some(link)) => self.fail(link),
            (_, Some(link)) => {
                let (stream, until) = (self.rng.usize(..3), self.now + self.rng.u64(..8 * SECOND));
                self.links[link].stall(stream, until);
            }
            (_, None) => {}
        }
    }

    /// Cuts a station's site off from its parent: both ways, or at first only one.
    pub fn partition(&mut self, station: usize, until: u64) {
        let site = self.stations[station].site.clone();
        for station in self.stations.iter_mut().filter(|station| station.site == site) {
            station.cut_off_until = station.cut_off_until.max(until);
        }
        let directions = self.directions();
        for link in 0..self.links.len() {
            if let Dialler::Station(child, parent) = self.links[link].dialler
                && self.stations[child].site == site
                && self.stations[parent].site != site
            {
                directions.iter().for_each(|direction| self.cut(link, *direction));
            }
        }
    }

    fn fail(&mut self, link: usize) {
        self.directions().iter().for_each(|direction| self.cut(link, *direction));
    }

    fn directions(&mut self) -> &'static [Direction] {
        match self.rng.u8(..4) {
            0 => &[Direction::Up],
            1 => &[Direction::Down],
            _ => &[Direction::Up, Direction::Down],
        }
    }

    /// A relay that has no room for reports stops reading them.
    fn fill_disk(&mut self, index: usize, until: u64) {
        let station = &mut self.stations[index];
        station.disk.full_until = until;
        if station.is_master() || station.relay.has_backlog() {
            self.links
                .iter_mut()
                .filter(|link| link.parent == index)
                .for_each(|link| link.stall_reports(until));
        }
        self.drive_station(index);
    }

    fn send_hosts_away(&mut self, at_most: usize, until: u64) {
        for _ in 0..at_most {
            let index = self.rng.usize(..self.hosts.len());
            if !self.hosts[index].is_own {
                self.hosts[index].away_until = until;
                self.audit.absent.insert(self.hosts[index].member.id.clone());
            }
        }
    }

    fn random_syndic(&mut self) -> usize {
        let masters = self.stations.iter().filter(|station| station.is_master()).count();
        self.rng.usize(masters..self.stations.len())
    }
}
