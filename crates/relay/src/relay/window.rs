//! How many orders may be unanswered at a time.
//!
//! Sent all at once, their replies overflow the socket's buffer, and the lost packets stall the job for seconds.
//! Minions that are far away need a wider window than near ones. But a queue that they share looks like distance,
//! and more orders would only lengthen it. So the window widens only while answers come no later for it.

use std::collections::VecDeque;
use std::time::Duration;

use brine_proto::{JobId, Moment};
use foldhash::HashMap;

use crate::LinkId;

/// Fits Linux's default receive buffer, and keeps the links in play within the CPU's cache.
const LEAST_SLOTS: usize = 128;
/// Fits the 4 MiB buffer that we ask for.
const MOST_SLOTS: usize = 1024;
/// There may be a slot for each of these in the mean round trip, to keep a long path full.
const ROUND_TRIP_PER_SLOT: Duration = Duration::from_micros(100);
/// A large job takes one more slot for each of these.
const BYTES_PER_SLOT: usize = 16 << 10;
/// An unanswered order holds its slot for twice the mean delay, within these bounds, so that dead minions delay
/// the rest only briefly.
const LEAST_HOLD: Duration = Duration::from_millis(100);
const LONGEST_HOLD: Duration = Duration::from_secs(1);
/// The mean delay follows about this many answers.
const DELAY_SAMPLES: u32 = 32;
/// The delay after this many answers is what a wider window must keep to, within a quarter.
const ANSWERS_BEFORE_WIDENING: usize = 2 * LEAST_SLOTS;

type Order = (LinkId, JobId);

#[derive(Default)]
pub(super) struct Window {
    /// When each was sent, and the slots that it still takes.
    unanswered: HashMap<Order, (Moment, usize)>,
    /// The orders that hold slots, and those whose slots have lapsed, oldest first. Answered ones are skipped when
    /// they reach the front.
    holding: VecDeque<(Moment, Order)>,
    lapsed: VecDeque<(Moment, Order)>,
    slots_taken: usize,
    links: u32,
    round_trip_sum: Duration,
    pace: Pace,
}

/// What the answers have shown since the relay was last idle. One job says little of the next.
#[derive(Default)]
struct Pace {
    answers: usize,
    mean_delay: Duration,
    tolerated_delay: Duration,
    extra_slots: usize,
}

impl Window {
    pub fn add_link(&mut self, round_trip: Duration) {
        self.links += 1;
        self.round_trip_sum += round_trip;
    }

    pub fn remove_link(&mut self, round_trip: Duration) {
        self.links -= 1;
        self.round_trip_sum -= round_trip;
    }

    pub fn links(&self) -> usize {
        self.links as usize
    }

    pub fn free_slots(&self) -> usize {
        (LEAST_SLOTS + self.pace.extra_slots).saturating_sub(self.slots_taken)
    }

    /// Orders that leave together share a system call, and so do their answers.
    pub fn is_worth_filling(&self, waiting: usize) -> bool {
        self.free_slots() >= waiting.min(LEAST_SLOTS / 2)
    }

    pub fn sent(&mut self, now: Moment, order: Order, bytes: usize) {
        let slots = 1 + bytes / BYTES_PER_SLOT;
        let (sent_at, taken) = self.unanswered.entry(order).or_default();
        (*sent_at, *taken) = (now, *taken + slots);
        self.slots_taken += slots;
        self.holding.push_back((now, order));
    }

    pub fn answered(&mut self, now: Moment, order: Order) {
        let Some((sent_at, slots)) = self.unanswered.remove(&order) else { return };
        self.slots_taken -= slots;
        let round_trip = self.round_trip_sum.checked_div(self.links).unwrap_or_default();
        let useful_slots = (round_trip.as_micros() / ROUND_TRIP_PER_SLOT.as_micros()) as usize;
        self.pace.learn(now.since(sent_at), useful_slots.clamp(LEAST_SLOTS, MOST_SLOTS) - LEAST_SLOTS);
    }

    pub fn next_lapse(&self) -> Option<Moment> {
        self.holding.front().map(|(sent_at, _)| *sent_at + self.pace.hold())
    }

    pub fn free_lapsed(&mut self, now: Moment, has_orders_waiting: bool) {
        while let Some(&(sent_at, order)) = self.holding.front() {
            if let Some((_, slots)) = self.unanswered.get_mut(&order).filter(|it| it.0 == sent_at) {
                if sent_at + self.pace.hold() > now {
                    break;
                }
                self.slots_taken -= std::mem::take(slots);
                self.lapsed.push_back((sent_at, order));
            }
            self.holding.pop_front();
        }
        while let Some((sent_at, order)) = self.lapsed.pop_front_if(|it| it.0 + LONGEST_HOLD <= now) {
            if self.unanswered.get(&order).is_some_and(|it| it.0 == sent_at) {
                self.unanswered.remove(&order);
            }
        }
        if self.unanswered.is_empty() && !has_orders_waiting {
            self.pace = Pace::default();
        }
    }
}

impl Pace {
    fn learn(&mut self, delay: Duration, most_extra_slots: usize) {
        self.answers += 1;
        let samples = self.answers.min(DELAY_SAMPLES as usize) as u32;
        self.mean_delay = (self.mean_delay * (samples - 1) + delay.min(LONGEST_HOLD)) / samples;
        if self.answers <= ANSWERS_BEFORE_WIDENING {
            self.tolerated_delay = (self.mean_delay + self.mean_delay / 4).min(LONGEST_HOLD / 2);
        } else if self.mean_delay <= self.tolerated_delay {
            self.extra_slots = most_extra_slots.min(self.extra_slots + 1);
        } else {
            self.extra_slots = self.extra_slots.saturating_sub(1);
        }
    }

    fn hold(&self) -> Duration {
        (2 * self.mean_delay).clamp(LEAST_HOLD, LONGEST_HOLD)
    }
}
