//! A minion's process and its journal.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use brine_proto::record::{JournalEntry, Stage};
use brine_proto::wire::{Down, Member};
use brine_proto::{JobId, NodeId};
use brine_relay::{Below, Minion, MinionOutput};

use super::audit::NO_JOURNAL;
use super::clock::Clock;
use super::network::{Dialler, Message};
use super::world::{Event, HEALED, World};
use super::{Flaw, SECOND};
use crate::support::result;

pub struct Host {
    pub member: Member,
    /// Each dial picks one afresh, so a minion moves.
    pub relays: Range<usize>,
    /// It lives inside its one relay.
    pub is_own: bool,
    pub clock: Clock,
    pub life: u32,
    pub link: Option<usize>,
    pub away_until: u64,
    pub disk_fails_until: u64,
    /// Of the jobs that a stock minion runs.
    pub origins: BTreeMap<JobId, NodeId>,
    minion: Minion,
    running: BTreeSet<JobId>,
    /// What waits for an admission to reach the disk.
    inbox: VecDeque<Down>,
    journal: BTreeMap<JobId, JournalEntry>,
    unwritten: VecDeque<MinionOutput>,
}

impl Host {
    pub fn new(member: Member, relays: Range<usize>, is_own: bool, clock: Clock) -> Self {
        let minion = Minion::new(clock.read(0), Vec::new());
        let (life, link, away_until, disk_fails_until, running, inbox, journal, unwritten) =
            Default::default();
        Self {
            member,
            relays,
            is_own,
            clock,
            life,
            link,
            away_until,
            disk_fails_until,
            origins: BTreeMap::new(),
            minion,
            running,
            inbox,
            journal,
            unwritten,
        }
    }

    pub fn kind(&self) -> Below {
        if self.is_own { Below::OwnMinion(self.member.clone()) } else { Below::Minion(self.member.clone()) }
    }

    pub fn assert_empty(&self) {
        assert_eq!(self.minion.unsettled(), 0, "{} holds outcomes", self.member.id);
        // An entry that could not be removed stays until the next start.
        let is_clean = self.journal.is_empty() || self.disk_fails_until > 0;
        assert!(is_clean, "{} still journals {:?}", self.member.id, self.journal);
    }

    fn is_admitting(&self) -> bool {
        self.unwritten.iter().any(|write| matches!(write, MinionOutput::Admit(_)))
    }

    fn write(&mut self, write: MinionOutput) {
        match write {
            MinionOutput::Admit(entry) | MinionOutput::Update(entry) => self.journal.insert(entry.jid, entry),
            MinionOutput::Forget(jid) => self.journal.remove(&jid),
            other => panic!("{other:?} is no write"),
        };
    }
}

impl World {
    pub fn host_linked(&mut self, index: usize, link: usize) {
        self.hosts[index].link = Some(link);
        self.hosts[index].minion.linked();
        self.drive_host(index);
    }

    pub fn host_hears(&mut self, index: usize, down: Down) {
        self.hosts[index].inbox.push_back(down);
        self.drive_host(index);
    }

    pub fn journal_done(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        let (write, fails) =
            (host.unwritten.pop_front().expect("each write has one event"), self.now < host.disk_fails_until);
        if let MinionOutput::Admit(entry) = &write {
            let written = if fails { Err(result(NO_JOURNAL)) } else { Ok(()) };
            host.minion.admitted(host.clock.read(self.now), entry.jid, written);
        }
        // A write that fails may land all the same.
        if (!fails || self.rng.u8(..4) == 0) && self.flaw != Some(Flaw::SkipsJournal) {
            host.write(write);
        }
        self.drive_host(index);
    }

    pub fn finish(&mut self, index: usize, jid: JobId) {
        self.finish_on_stock(index, jid);
        let fails = self.is_stormy() && self.rng.u8(..6) == 0;
        let host = &mut self.hosts[index];
        if host.running.remove(&jid) {
            self.audit.finished(jid, &host.member.id, fails.into());
            host.minion.finished(host.clock.read(self.now), jid, result(fails.into()));
            self.drive_host(index);
        }
    }

    pub fn prune_host(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        if host.away_until < self.now {
            host.minion.prune(host.clock.read(self.now));
            self.drive_host(index);
        }
    }

    pub fn crash_host(&mut self, index: usize, outage: u64) {
        let host = &mut self.hosts[index];
        (host.life, host.away_until) = (host.life + 1, self.now + outage);
        host.inbox.clear();
        host.running.clear();
        host.origins.clear();
        // The write under way may have reached the disk.
        if let Some(write) = std::mem::take(&mut host.unwritten).pop_front().filter(|_| self.rng.bool()) {
            host.write(write);
        }
        for entry in host.journal.values().filter(|entry| entry.stage == Stage::Started) {
            self.audit.interrupted(entry.jid, &host.member.id);
        }
        host.clock.reboot(&mut self.rng);
        host.minion = Minion::new(host.clock.read(host.away_until), host.journal.values().cloned().collect());
        if let Some(link) = self.links.iter().rposition(|link| link.dialler == Dialler::Host(index)) {
            self.close_at_child(link);
        }
    }

    pub fn drive_host(&mut self, index: usize) {
        let now = self.hosts[index].clock.read(self.now);
        self.hosts[index].minion.poll(now);
        loop {
            while let Some(output) = self.hosts[index].minion.next_output() {
                self.perform_for_host(index, output);
            }
            let host = &mut self.hosts[index];
            let is_ready = !host.is_admitting();
            match host.inbox.pop_front_if(|_| is_ready) {
                Some(Down::Order { parcel, terms }) => {
                    assert!(host.minion.ordered(now, &parcel, terms, false))
                }
                Some(Down::Settled(jids)) => {
                    jids.iter().for_each(|jid| self.audit.acknowledged(*jid, &host.member.id));
                    host.minion.settled(now, &jids);
                }
                Some(other) => panic!("a minion was sent {other:?}"),
                None => break,
            }
        }
        if let Some(due) = self.hosts[index].minion.next_deadline() {
            self.schedule(self.hosts[index].clock.true_time(due), Event::WakeHost(index));
        }
    }

    fn perform_for_host(&mut self, index: usize, output: MinionOutput) {
        self.trace(format_args!("m{index:02}: {output:?}"));
        let Host { link, life, .. } = self.hosts[index];
        match output {
            MinionOutput::Send(up) => {
                link.into_iter().for_each(|link| self.send(link, Message::Up(up.clone())))
            }
            MinionOutput::Start(jid) => {
                self.hosts[index].running.insert(jid);
                self.audit.started(self.now, jid, &self.hosts[index].member.id);
                // Unless a stop reaches it, an endless job has no outcome when the audit looks.
                let end = if self.audit.is_endless(jid) { HEALED } else { self.now + self.delay(6 * SECOND) };
                self.schedule(end, Event::Finish(index, life, jid));
            }
            MinionOutput::Stop(jid) => self.schedule_in(0..2 * SECOND, Event::Finish(index, life, jid)),
            write => {
                self.hosts[index].unwritten.push_back(write);
                let done = self.now + self.disk_delay();
                self.schedule(done, Event::JournalDone(index, life));
            }
        }
    }
}
