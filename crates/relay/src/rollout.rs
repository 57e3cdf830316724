//! The origin's side of one `exec`: whose turn it is, and how long to wait for whom.
//!
//! A job without a batch is a rollout whose window holds every minion.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use brine_proto::local::{Batch, Progress};
use brine_proto::wire::{Kind, Member, Terms, Wish};
use brine_proto::{Moment, NodeId, Outcome, codec};
use foldhash::HashMap;

use crate::{DEFAULT_TTL, first_terms};

/// How long to wait once a minion is lost or its job withdrawn. Its last word may still be on the way,
/// since presence and reports travel on different streams.
const LAST_WORD: Duration = Duration::from_secs(1);

/// A minion that is lost while it runs keeps its place at least this long: enough to find another relay.
const FAILOVER: Duration = Duration::from_secs(20);

/// A stock minion says that a job runs only when it is asked, so its silence counts for at least this long.
const STOCK_SILENCE: Duration = Duration::from_secs(10);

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
    indexes: HashMap<NodeId, usize>,
    /// Those whose turn has not come: site by site, and connected ones first.
    waiting: VecDeque<usize>,
    ttl: Duration,
    timeout: Duration,
    /// Whether an operator is watching who set no TTL, and so wants no late starts.
    withdraws: bool,
    window: Option<Window>,
    /// When the minions of each release have been silent too long. Each first answer puts it off.
    silences: Vec<Moment>,
    last_news: Moment,
    timers: BTreeSet<(Moment, Timer)>,
    /// Minions that have been released, and that the operator is still waiting for.
    awaited: usize,
    untold: usize,
    progress: Vec<(u32, Progress)>,
    /// Those below stock syndics that the operator has heard of.
    guests: BTreeSet<NodeId>,
    withdrawals: Vec<NodeId>,
    out: VecDeque<RolloutOutput>,
}

struct Window {
    places: usize,
    taken: usize,
    wait: Duration,
    /// The place in the site order of the minions that hold places.
    stage: usize,
    failures_left: Option<usize>,
}

struct Slot {
    member: Member,
    connected: bool,
    stage: usize,
    state: State,
    release: usize,
    deadline: Moment,
    holds_place: bool,
    has_failed: bool,
    /// Its outcome is certain, and waits only for our own disk.
    is_decided: bool,
    told: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum State {
    Waiting,
    Silent,
    Running,
    Queued,
    Lost,
    Final,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Timer {
    /// A release, and the range of its minions' indexes.
    Silence(usize, usize, usize),
    StockSilence(usize),
    GiveUp(usize),
    Deadline(usize),
    PlaceFree(usize),
}

impl Rollout {
    pub fn new(RolloutPlan { minions, ttl, timeout, batch }: RolloutPlan) -> Self {
        let site_order = batch.as_ref().map_or(&[][..], |batch| &batch.site_order);
        let slot = |(member, connected): (Member, bool)| Slot {
            stage: site_order.iter().take_while(|site| member.site.names().all(|name| name != *site)).count(),
            member,
            connected,
            state: State::Waiting,
            release: 0,
            deadline: Moment::default(),
            holds_place: false,
            has_failed: false,
            is_decided: false,
            told: false,
        };
        let minions: Vec<_> = minions.into_iter().map(slot).collect();
        let mut waiting: Vec<_> = (0..minions.len()).collect();
        waiting.sort_by_key(|&index| (minions[index].stage, !minions[index].connected));
        let window = batch.map(|batch| Window {
            places: batch.size.of(minions.len()),
            taken: 0,
            wait: batch.wait,
            stage: 0,
            failures_left: batch.max_failures.map(|most| most.of(minions.len())),
        });
        Self {
            untold: minions.len(),
            indexes: minions.iter().map(|slot| slot.member.id.clone()).zip(0..).collect(),
            minions,
            waiting: waiting.into(),
            ttl: ttl.unwrap_or(DEFAULT_TTL),
            timeout,
            withdraws: ttl.is_none(),
            window,
            silences: Vec::new(),
            last_news: Moment::default(),
            timers: BTreeSet::new(),
            awaited: 0,
            progress: Vec::new(),
            guests: BTreeSet::new(),
            withdrawals: Vec::new(),
            out: VecDeque::new(),
        }
    }

    /// A batch as the origin finds it after a restart. `released` has each minion whose turn had come, with
    /// its outcome so far and, unless that is final, its deadline.
    pub fn resume(now: Moment, plan: RolloutPlan, released: Vec<(NodeId, Outcome, Moment)>) -> Self {
        let mut rollout = Self::new(plan);
        rollout.detach();
        let released: Vec<_> =
            released.into_iter().filter_map(|it| Some((rollout.index_of(&it.0)?, it))).collect();
        for (index, (_, outcome, deadline)) in &released {
            rollout.minions[*index].state = State::Running;
            rollout.awaited += 1;
            if !outcome.is_final() {
                rollout.take_place(*index, *deadline);
            }
        }
        rollout.waiting.retain(|&index| rollout.minions[index].state == State::Waiting);
        released.into_iter().for_each(|(_, (id, outcome, _))| rollout.observe(now, &id, outcome));
        rollout
    }

    /// Nobody is watching any more, so each minion gets its whole TTL.
    pub fn detach(&mut self) {
        self.withdraws = false;
    }

    /// The job is only now on disk, or not yet. No minion can have been silent so far.
    pub fn start_waiting(&mut self, now: Moment) {
        self.silences.fill(now + self.timeout);
        self.last_news = now;
    }

    /// The minion's withdrawal has succeeded, and will be observed once that is on disk.
    pub fn decided(&mut self, id: &NodeId) {
        self.index_of(id).into_iter().for_each(|index| self.minions[index].is_decided = true);
    }

    /// Cancels the job wherever its turn has not come.
    pub fn halt(&mut self) {
        let skipped = std::mem::take(&mut self.waiting);
        if skipped.is_empty() {
            return;
        }
        skipped.iter().for_each(|&index| self.tell(index, Progress::Skipped));
        // Issued as withdrawn, so that they are recorded as cancelled like any other.
        let terms = Terms { wish: Wish::Withdraw, ..first_terms(Moment::default(), self.ttl) };
        let members = skipped.iter().map(|&index| self.minions[index].member.clone());
        self.out.push_back(RolloutOutput::Issue(terms, members.collect()));
    }

    pub fn observe(&mut self, now: Moment, id: &NodeId, outcome: Outcome) {
        let Some(index) = self.index_of(id) else { return };
        self.last_news = now;
        let slot = &mut self.minions[index];
        match slot.state {
            State::Silent => self.silences[slot.release] = now + self.timeout,
            State::Running => slot.deadline = slot.deadline.max(now + FAILOVER),
            State::Queued | State::Lost => {}
            // It was skipped, or this is the echo of a restart.
            State::Waiting | State::Final => return,
        }
        match outcome {
            Outcome::Running => {
                slot.state = State::Running;
                self.progress.extend((!slot.told).then_some((index as u32, Progress::Running)));
            }
            Outcome::Queued | Outcome::Unknown => {
                slot.state = if outcome == Outcome::Queued { State::Queued } else { State::Lost };
                self.timers.insert((slot.deadline, Timer::Deadline(index)));
                self.timers.insert((now + LAST_WORD.min(self.timeout), Timer::GiveUp(index)));
                match slot.state {
                    State::Queued if self.withdraws => self.withdrawals.push(id.clone()),
                    State::Queued => self.tell(index, Progress::Ended(Outcome::Queued)),
                    _ => {}
                }
            }
            Outcome::Returned(guests) if slot.member.kind == Kind::StockSyndic => {
                slot.state = State::Final;
                for guest in codec::unpack::<Vec<NodeId>>(&guests.data).unwrap_or_default() {
                    self.tell_of_guest(index, guest, Outcome::Unknown);
                }
                self.tell(index, Progress::Dissolved);
            }
            Outcome::Returned(_) | Outcome::Interrupted | Outcome::Expired | Outcome::Cancelled => {
                slot.state = State::Final;
                let ran = matches!(outcome, Outcome::Returned(_) | Outcome::Interrupted);
                let failed = ran && !outcome.is_success();
                self.tell(index, Progress::Ended(outcome));
                self.free_place(now, index, ran);
                if failed {
                    self.count_failure(index);
                }
            }
        }
    }

    /// A minion below a stock syndic has returned.
    pub fn observe_guest(&mut self, syndic: &NodeId, guest: NodeId, outcome: Outcome) {
        self.index_of(syndic)
            .into_iter()
            .for_each(|index| self.tell_of_guest(index, guest.clone(), outcome.clone()));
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
        let is_idle = !self.withdraws && self.awaited == 0 && self.untold > 0;
        if is_idle && self.waiting.iter().all(|&index| !self.minions[index].connected) {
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

    /// Every minion has had its turn, or never will.
    pub fn is_released(&self) -> bool {
        self.waiting.is_empty() && self.out.is_empty()
    }

    /// The minions whose turn has not come.
    pub fn waiting(&self) -> impl Iterator<Item = &NodeId> {
        self.waiting.iter().map(|&index| &self.minions[index].member.id)
    }

    fn index_of(&self, id: &NodeId) -> Option<usize> {
        self.indexes.get(id).copied()
    }

    fn release(&mut self, now: Moment) {
        let Some(stage) = self.waiting.front().map(|&next| self.minions[next].stage) else { return };
        let room = match &self.window {
            None => usize::MAX,
            Some(window) if window.stage != stage && window.taken > 0 => 0,
            Some(window) => window.places.saturating_sub(window.taken),
        };
        let count =
            self.waiting.iter().take(room).take_while(|&&next| self.minions[next].stage == stage).count();
        let indexes: Vec<_> = self.waiting.drain(..count).collect();
        let (Some(&lowest), Some(&highest)) = (indexes.iter().min(), indexes.iter().max()) else { return };
        let (terms, release) = (first_terms(now, self.ttl), self.silences.len());
        self.silences.push(now + self.timeout);
        self.timers.insert((now + self.timeout, Timer::Silence(release, lowest, highest)));
        for &index in &indexes {
            let slot = &mut self.minions[index];
            (slot.state, slot.release) = (State::Silent, release);
            self.awaited += usize::from(!slot.told);
            self.progress
                .extend((self.window.is_some() && !slot.told).then_some((index as u32, Progress::Released)));
            self.take_place(index, terms.deadline);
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
                    match &self.minions[index] {
                        slot if slot.release != release || slot.state != State::Silent => {}
                        slot if slot.member.is_stock() => {
                            let grace = STOCK_SILENCE.saturating_sub(self.timeout);
                            self.timers.insert((now + grace, Timer::StockSilence(index)));
                        }
                        _ => self.give_up(index),
                    }
                }
            }
            Timer::StockSilence(index) if self.minions[index].state == State::Silent => self.give_up(index),
            Timer::GiveUp(index) if self.minions[index].is_decided && now < self.minions[index].deadline => {
                self.timers.insert((self.minions[index].deadline, timer));
            }
            // In a large job, the answer to a withdrawal may be queued behind the others' returns.
            Timer::GiveUp(index)
                if self.minions[index].state == State::Queued && self.last_word_due() > now =>
            {
                self.timers.insert((self.last_word_due(), timer));
            }
            Timer::GiveUp(index) if matches!(self.minions[index].state, State::Queued | State::Lost) => {
                self.give_up(index);
            }
            // Until now it might have started or been running, so it kept its place.
            Timer::Deadline(index) if self.minions[index].deadline <= now => {
                match self.minions[index].state {
                    State::Silent | State::Lost => {
                        self.free_place(now, index, false);
                        self.count_failure(index);
                    }
                    State::Queued => self.free_place(now, index, false),
                    State::Waiting | State::Running | State::Final => {}
                }
            }
            Timer::StockSilence(_) | Timer::GiveUp(_) | Timer::Deadline(_) => {}
            Timer::PlaceFree(_) => self.window.iter_mut().for_each(|window| window.taken -= 1),
        }
    }

    fn last_word_due(&self) -> Moment {
        self.last_news + LAST_WORD.min(self.timeout)
    }

    fn give_up(&mut self, index: usize) {
        if self.minions[index].told {
            return;
        }
        self.tell(index, Progress::Ended(Outcome::Unknown));
        if self.withdraws {
            self.withdrawals.push(self.minions[index].member.id.clone());
            // One that was lost may only be changing relays, so it counts at its deadline.
            if self.minions[index].state == State::Silent {
                self.count_failure(index);
            }
        }
    }

    fn take_place(&mut self, index: usize, deadline: Moment) {
        let slot = &mut self.minions[index];
        slot.deadline = deadline;
        if let Some(window) = &mut self.window {
            (slot.holds_place, window.stage) = (true, slot.stage);
            window.taken += 1;
            self.timers.insert((deadline, Timer::Deadline(index)));
        }
    }

    fn free_place(&mut self, now: Moment, index: usize, ran: bool) {
        if std::mem::take(&mut self.minions[index].holds_place) {
            let wait = self.window.as_ref().filter(|_| ran).map_or(Duration::ZERO, |window| window.wait);
            self.timers.insert((now + wait, Timer::PlaceFree(index)));
        }
    }

    fn count_failure(&mut self, index: usize) {
        if !std::mem::replace(&mut self.minions[index].has_failed, true)
            && let Some(left) = self.window.as_mut().and_then(|window| window.failures_left.as_mut())
        {
            *left = left.saturating_sub(1);
            if *left == 0 {
                self.halt();
            }
        }
    }

    fn tell_of_guest(&mut self, syndic: usize, guest: NodeId, outcome: Outcome) {
        let is_ours = self.index_of(&guest).is_some_and(|index| index != syndic);
        if !self.minions[syndic].told && !is_ours && self.guests.insert(guest.clone()) {
            self.progress.push((syndic as u32, Progress::Guest(guest, outcome)));
        }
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
