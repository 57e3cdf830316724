//! A minion's process and its journal.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use brine_proto::JobId;
use brine_proto::record::JournalEntry;
use brine_proto::wire::{Down, Member};
use brine_relay::{Below, Minion, MinionOutput};

use super::network::Message;
use super::{Clock, Event, SECOND, World};
use crate::support::result;

pub struct Host {
    pub member: Member,
    /// Each dial picks one afresh, so a minion moves.
    pub relays: Range<usize>,
    /// It lives inside its one relay.
    pub is_own: bool,
    pub clock: Clock,
    minion: Minion,
    life: u32,
    link: Option<usize>,
    /// What waits for an admission to reach the disk.
    inbox: VecDeque<Down>,
    journal: BTreeMap<JobId, JournalEntry>,
    unwritten: VecDeque<MinionOutput>,
}

impl Host {
    pub fn new(member: Member, relays: Range<usize>, is_own: bool, clock: Clock) -> Self {
        let minion = Minion::new(clock.read(0), Vec::new());
        let (inbox, journal, unwritten) = Default::default();
        Self { member, relays, is_own, clock, minion, life: 0, link: None, inbox, journal, unwritten }
    }

    pub fn kind(&self) -> Below {
        if self.is_own { Below::OwnMinion(self.member.clone()) } else { Below::Minion(self.member.clone()) }
    }

    pub fn assert_empty(&self) {
        assert_eq!(self.minion.unsettled(), 0, "{} holds outcomes", self.member.id);
        assert!(self.journal.is_empty(), "{} still journals {:?}", self.member.id, self.journal);
    }

    fn is_admitting(&self) -> bool {
        self.unwritten.iter().any(|write| matches!(write, MinionOutput::Admit(_)))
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

    pub fn journal_done(&mut self, index: usize, life: u32) {
        let host = &mut self.hosts[index];
        match host.unwritten.pop_front_if(|_| host.life == life) {
            Some(MinionOutput::Admit(entry)) => {
                host.minion.admitted(host.clock.read(self.now), entry.jid, Ok(()));
                host.journal.insert(entry.jid, entry);
            }
            Some(MinionOutput::Update(entry)) => drop(host.journal.insert(entry.jid, entry)),
            Some(MinionOutput::Forget(jid)) => drop(host.journal.remove(&jid)),
            _ => return,
        }
        self.drive_host(index);
    }

    pub fn finish(&mut self, index: usize, life: u32, jid: JobId) {
        let host = &mut self.hosts[index];
        if host.life == life {
            let fails = self.audit.has_faults && self.rng.u8(..8) == 0;
            self.audit.finished(jid);
            host.minion.finished(host.clock.read(self.now), jid, result(fails.into()));
            self.drive_host(index);
        }
    }

    pub fn prune_host(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        host.minion.prune(host.clock.read(self.now));
        self.drive_host(index);
    }

    pub fn restart_host(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        host.life += 1;
        host.inbox.clear();
        // The write under way may have reached the disk.
        if let Some(MinionOutput::Admit(entry) | MinionOutput::Update(entry)) =
            host.unwritten.drain(..).next()
            && self.rng.bool()
        {
            host.journal.insert(entry.jid, entry);
        }
        host.clock = Clock::random(&mut self.rng);
        host.minion = Minion::new(host.clock.read(self.now), host.journal.values().cloned().collect());
        if let Some(link) = host.link.take() {
            self.cut(link);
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
                    jids.iter().for_each(|jid| self.audit.settled(*jid, &host.member.id));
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
        let Host { link, life, .. } = self.hosts[index];
        match output {
            MinionOutput::Send(up) => {
                link.into_iter().for_each(|link| self.send(link, Message::Up(up.clone())))
            }
            MinionOutput::Start(jid) => {
                self.audit.started(self.now, jid, &self.hosts[index].member.id);
                let end = self.now + self.delay(6 * SECOND);
                self.schedule(end, Event::Finish(index, life, jid));
            }
            write => {
                self.hosts[index].unwritten.push_back(write);
                let done = self.now + self.disk_delay();
                self.schedule(done, Event::JournalDone(index, life));
            }
        }
    }
}
