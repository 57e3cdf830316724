//! Paces messages to attached minions.
//!
//! Sent all at once, their replies overflow the socket's buffer, and the lost packets stall the job for
//! seconds. So only a window of orders is unanswered at a time.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use brine_proto::wire::Down;
use brine_proto::{JobId, Moment};

use super::pipes::Pipes;
use super::{Output, Relay};
use crate::LinkId;

/// Fits Linux's default receive buffer, and keeps the links in play within the CPU's cache.
const BASE_WINDOW: usize = 128;
/// Fits the 4 MiB buffer that we ask for.
const MAX_WINDOW: usize = 1024;
/// The window grows by one for each of these in the mean round trip, to keep a long path full.
const ROUND_TRIP_PER_SLOT: Duration = Duration::from_micros(100);
/// How long an unanswered order holds its slot, so that dead minions delay the rest only briefly.
const SLOT_TIMEOUT: Duration = Duration::from_millis(100);
/// A large job takes one more slot for each of these.
const BYTES_PER_SLOT: usize = 16 << 10;

/// How long word of a settled job waits for an order to travel with.
const SETTLE_DELAY: Duration = Duration::from_secs(5);
/// After that wait it goes alone, to this many minions at each interval, as nothing answers it.
const SETTLE_BURST: usize = 64;
const SETTLE_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Fanout {
    /// Each with the commit that it must not go before.
    waiting: VecDeque<(u64, LinkId, JobId)>,
    /// Slots taken by each unanswered order.
    unanswered: HashMap<(LinkId, JobId), usize>,
    /// When each order's slots lapse, oldest first. Answered orders are skipped when they reach the front.
    lapses: VecDeque<(Moment, LinkId, JobId)>,
    slots_taken: usize,
    pipes: Pipes,
    links: u32,
    round_trip_sum: Duration,
    /// When each link's oldest settled job is to be sent alone. Most have gone with an order by then.
    settling: VecDeque<(Moment, LinkId, JobId)>,
    next_burst: Moment,
}

impl Fanout {
    pub fn add_link(&mut self, round_trip: Duration) {
        self.links += 1;
        self.round_trip_sum += round_trip;
    }

    pub fn remove_link(&mut self, link: LinkId, round_trip: Duration) {
        self.pipes.remove(link);
        self.links -= 1;
        self.round_trip_sum -= round_trip;
    }

    pub fn enqueue(&mut self, after_commit: u64, link: LinkId, jid: JobId) {
        self.waiting.push_back((after_commit, link, jid));
    }

    pub fn answered(&mut self, link: LinkId, jid: JobId) {
        self.free_slots(link, jid);
        let held_up = self.pipes.answered(link, jid);
        self.retry_first(link, held_up);
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        let lapse = self.lapses.front().filter(|_| !self.waiting.is_empty()).map(|(lapse, ..)| *lapse);
        let drained = self.pipes.next_drained().map(|(drained, _)| drained);
        [lapse, drained, self.settling.front().map(|(due, ..)| self.next_burst.max(*due))]
            .into_iter()
            .flatten()
            .min()
    }

    fn window(&self) -> usize {
        let round_trip = self.round_trip_sum.checked_div(self.links).unwrap_or_default();
        ((round_trip.as_micros() / ROUND_TRIP_PER_SLOT.as_micros()) as usize).clamp(BASE_WINDOW, MAX_WINDOW)
    }

    fn free_slots(&mut self, link: LinkId, jid: JobId) {
        self.slots_taken -= self.unanswered.remove(&(link, jid)).unwrap_or(0);
    }

    fn retry_first(&mut self, link: LinkId, jids: Vec<JobId>) {
        jids.into_iter().rev().for_each(|jid| self.waiting.push_front((0, link, jid)));
    }

    fn free_lapsed(&mut self, now: Moment) {
        while let Some((_, link)) = self.pipes.next_drained().filter(|(drained, _)| *drained <= now) {
            let held_up = self.pipes.remove(link);
            self.retry_first(link, held_up);
        }
        while let Some(&(lapse, link, jid)) = self.lapses.front() {
            if lapse > now && self.unanswered.contains_key(&(link, jid)) {
                break;
            }
            self.lapses.pop_front();
            self.free_slots(link, jid);
        }
    }
}

impl Relay {
    pub(super) fn send_orders(&mut self, now: Moment) {
        self.fanout.free_lapsed(now);
        let window = self.fanout.window();
        while self.fanout.slots_taken < window
            && let Some((_, link, jid)) =
                self.fanout.waiting.pop_front_if(|(commit, ..)| *commit <= self.ledger.synced())
        {
            let Some((parcel, terms)) = self.order_for(link, jid) else { continue };
            if !self.fanout.pipes.admit(now, link, jid, parcel.body.len()) {
                continue;
            }
            self.order_sent(link, jid);
            let slots = 1 + parcel.body.len() / BYTES_PER_SLOT;
            self.fanout.slots_taken += slots;
            *self.fanout.unanswered.entry((link, jid)).or_default() += slots;
            self.fanout.lapses.push_back((now + SLOT_TIMEOUT, link, jid));
            self.send_settled(link);
            self.out.push_back(Output::Down(link, Down::Order { parcel, terms }));
        }
        if self.fanout.next_burst <= now {
            self.send_overdue_settled(now);
        }
    }

    /// Notes that the origin has the outcome that the minion on `link` sent for `jid`.
    pub(super) fn settle(&mut self, now: Moment, link: LinkId, jid: JobId) {
        if let Some(downlink) = self.children.get_mut(&link) {
            if downlink.settled.is_empty() {
                self.fanout.settling.push_back((now + SETTLE_DELAY, link, jid));
            }
            downlink.settled.push(jid);
        }
    }

    fn send_overdue_settled(&mut self, now: Moment) {
        let mut sent = 0;
        while sent < SETTLE_BURST
            && let Some((_, link, jid)) = self.fanout.settling.pop_front_if(|(due, ..)| *due <= now)
        {
            if self.children.get(&link).is_some_and(|downlink| downlink.settled.first() == Some(&jid)) {
                self.send_settled(link);
                sent += 1;
            }
            self.fanout.next_burst = now + SETTLE_INTERVAL;
        }
    }

    fn send_settled(&mut self, link: LinkId) {
        if let Some(downlink) = self.children.get_mut(&link).filter(|downlink| !downlink.settled.is_empty()) {
            self.out.push_back(Output::Down(link, Down::Settled(std::mem::take(&mut downlink.settled))));
        }
    }
}
