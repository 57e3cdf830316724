//! The origin's side of one `exec`: whose turn it is, and how long to wait for whom.
//!
//! A job without a batch is a rollout whose window holds every minion.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use brine_proto::local::{Batch, BatchSize, Progress};
use brine_proto::wire::{Member, Terms};
use brine_proto::{Moment, NodeId, Outcome};

use crate::{DEFAULT_TTL, first_terms};

/// How long to wait once a minion is lost or its job withdrawn. Its last word may still be on the way,
/// since presence and reports travel on different streams.
const LAST_WORD: Duration = Duration::from_secs(1);

pub struct RolloutPlan {
    /// In id order, each with whether it is connected.
    pub minions: Vec<(Member, bool)>,
    pub ttl: Option<Duration>,
    pub timeout: Duration,
    pub batch: Option<Batch>,
}

#[derive(Debug, PartialEq)]
pub enum RolloutOutput {
    Issue(Terms, Vec<Member>),
    Withdraw(Vec<NodeId>),
}

pub struct Rollout {
    minions: Vec<Slot>,
    /// Those whose turn has not come, connected ones first.
    waiting: VecDeque<usize>,
    ttl: Option<Duration>,
    timeout: Duration,
    batch: Option<Batch>,
    free_places: usize,
    /// When the minions of each release have been silent too long. Each first answer puts it off.
    silences: Vec<Moment>,
    timers: BTreeSet<(Moment, Timer)>,
    /// Minions that have been released, and that the operator is still waiting for.
    awaited: usize,
    untold: usize,
    progress: Vec<(u32, Progress)>,
    withdrawals: Vec<NodeId>,
    out: VecDeque<RolloutOutput>,
}

struct Slot {
    member: Member,
    connected: bool,
    state: State,
    release: usize,
    deadline: Moment,
    holds_place: bool,
    told: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum State {
    Waiting,
    Silent,
    Running,
    OutOfReach,
    Final,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Timer {
    /// A release, and the range of its minions' indexes.
    Silence(usize, usize, usize),
    GiveUp(usize),
    Deadline(usize),
    PlaceFree(usize),
}

impl Rollout {
    pub fn new(RolloutPlan { minions, ttl, timeout, batch }: RolloutPlan) -> Self {
        let count = minions.len();
        let free_places = match batch.as_ref().map(|batch| batch.size) {
            None => count,
            Some(BatchSize::Count(size)) => size.max(1),
            Some(BatchSize::Percent(percent)) => ((count as f64 * percent / 100.0) as usize).max(1),
        };
        let mut waiting: Vec<_> = (0..count).collect();
        waiting.sort_by_key(|&index| !minions[index].1);
        let slot = |(member, connected)| Slot {
            member,
            connected,
            state: State::Waiting,
            release: 0,
            deadline: Moment::default(),
            holds_place: false,
            told: false,
        };
        Self {
            minions: minions.into_iter().map(slot).collect(),
            waiting: waiting.into(),
            ttl,
            timeout,
            batch,
            free_places,
            silences: Vec::new(),
            timers: BTreeSet::new(),
            awaited: 0,
            untold: count,
            progress: Vec::new(),
            withdrawals: Vec::new(),
            out: VecDeque::new(),
        }
    }

    pub fn observe(&mut self, now: Moment, id: &NodeId, outcome: Outcome) {
        let Ok(index) = self.minions.binary_search_by(|slot| slot.member.id.cmp(id)) else { return };
        let slot = &mut self.minions[index];
        if slot.state == State::Silent {
            self.silences[slot.release] = now + self.timeout;
        }
        match outcome {
            Outcome::Running => {
                slot.state = State::Running;
                if !slot.told {
                    self.progress.push((index as u32, Progress::Running));
                }
            }
            Outcome::Queued if self.ttl.is_some() => {
                slot.state = State::OutOfReach;
                self.tell(index, Progress::Ended(Outcome::Queued));
            }
            Outcome::Queued | Outcome::Unknown => {
                slot.state = State::OutOfReach;
                if outcome == Outcome::Queued {
                    self.withdrawals.push(id.clone());
                }
                self.timers.insert((now + LAST_WORD.min(self.timeout), Timer::GiveUp(index)));
                self.timers.insert((slot.deadline, Timer::Deadline(index)));
            }
            Outcome::Returned(_) | Outcome::Interrupted | Outcome::Expired | Outcome::Cancelled => {
                slot.state = State::Final;
                let ran = matches!(outcome, Outcome::Returned(_) | Outcome::Interrupted);
                let failed = ran && !outcome.is_success();
                self.tell(index, Progress::Ended(outcome));
                self.free_place(now, index, ran);
                if failed {
                    self.halt_if_failhard();
                }
            }
        }
    }

    /// Gives up on those whose time is over, and releases those whose turn has come.
    pub fn poll(&mut self, now: Moment) {
        while let Some(&(_, timer)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            self.fire(now, timer);
        }
        if !self.withdrawals.is_empty() {
            self.out.push_back(RolloutOutput::Withdraw(std::mem::take(&mut self.withdrawals)));
        }
        self.release(now);
        // Places may be held for a long TTL, and the operator need not watch that.
        let only_absent_wait = self.waiting.front().is_some_and(|&next| !self.minions[next].connected);
        if self.ttl.is_some() && self.awaited == 0 && self.untold > 0 && only_absent_wait {
            for index in self.waiting.clone() {
                self.tell(index, Progress::Ended(Outcome::Queued));
            }
        }
    }

    pub fn next_output(&mut self) -> Option<RolloutOutput> {
        self.out.pop_front()
    }

    /// News for the operator since the last call.
    pub fn take_progress(&mut self) -> Vec<(u32, Progress)> {
        std::mem::take(&mut self.progress)
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// The operator has heard the last of every minion.
    pub fn is_told(&self) -> bool {
        self.untold == 0
    }

    /// The minions whose turn has not come.
    pub fn waiting(&self) -> impl Iterator<Item = &NodeId> {
        self.waiting.iter().map(|&index| &self.minions[index].member.id)
    }

    fn release(&mut self, now: Moment) {
        let count = self.free_places.min(self.waiting.len());
        let indexes: Vec<_> = self.waiting.drain(..count).collect();
        let (Some(&lowest), Some(&highest)) = (indexes.iter().min(), indexes.iter().max()) else { return };
        self.free_places -= count;
        let terms = first_terms(now, self.ttl.unwrap_or(DEFAULT_TTL));
        let release = self.silences.len();
        self.silences.push(now + self.timeout);
        self.timers.insert((now + self.timeout, Timer::Silence(release, lowest, highest)));
        for &index in &indexes {
            let slot = &mut self.minions[index];
            (slot.state, slot.release, slot.deadline) = (State::Silent, release, terms.deadline);
            slot.holds_place = self.batch.is_some();
            self.awaited += usize::from(!slot.told);
            if self.batch.is_some() {
                self.timers.insert((terms.deadline, Timer::Deadline(index)));
                self.progress.extend((!slot.told).then_some((index as u32, Progress::Released)));
            }
        }
        let members = indexes.iter().map(|&index| self.minions[index].member.clone());
        self.out.push_back(RolloutOutput::Issue(terms, members.collect()));
    }

    fn fire(&mut self, now: Moment, timer: Timer) {
        match timer {
            Timer::Silence(release, ..) if self.silences[release] > now => {
                self.timers.insert((self.silences[release], timer));
            }
            Timer::Silence(release, lowest, highest) => {
                for index in lowest..=highest {
                    if self.minions[index].release == release && self.minions[index].state == State::Silent {
                        self.give_up(index);
                    }
                }
            }
            Timer::GiveUp(index) if self.minions[index].state == State::OutOfReach => self.give_up(index),
            // Until now it might have started, so it kept its place.
            Timer::Deadline(index) if self.minions[index].state != State::Running => {
                self.free_place(now, index, false);
            }
            Timer::GiveUp(_) | Timer::Deadline(_) => {}
            Timer::PlaceFree(_) => self.free_places += 1,
        }
    }

    fn give_up(&mut self, index: usize) {
        if self.minions[index].told {
            return;
        }
        if self.ttl.is_none() {
            self.withdrawals.push(self.minions[index].member.id.clone());
        }
        self.tell(index, Progress::Ended(Outcome::Unknown));
        self.halt_if_failhard();
    }

    fn free_place(&mut self, now: Moment, index: usize, ran: bool) {
        if std::mem::take(&mut self.minions[index].holds_place) {
            let wait = self.batch.as_ref().filter(|_| ran).map_or(Duration::ZERO, |batch| batch.wait);
            self.timers.insert((now + wait, Timer::PlaceFree(index)));
        }
    }

    fn halt_if_failhard(&mut self) {
        if self.waiting.is_empty() || !self.batch.as_ref().is_some_and(|batch| batch.failhard) {
            return;
        }
        let skipped = std::mem::take(&mut self.waiting);
        skipped.iter().for_each(|&index| self.tell(index, Progress::Skipped));
        // Issued as withdrawn, so that they are recorded as cancelled like any other.
        let terms = Terms { deadline: Moment::default(), may_queue: false, withdrawn: true, repeat: false };
        let members = skipped.iter().map(|&index| self.minions[index].member.clone());
        self.out.push_back(RolloutOutput::Issue(terms, members.collect()));
    }

    fn tell(&mut self, index: usize, last: Progress) {
        let slot = &mut self.minions[index];
        if !std::mem::replace(&mut slot.told, true) {
            self.untold -= 1;
            self.awaited -= usize::from(slot.state != State::Waiting);
            self.progress.push((index as u32, last));
        }
    }
}
