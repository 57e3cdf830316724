//! Paces messages to attached minions.

use std::collections::VecDeque;
use std::time::Duration;

use brine_proto::wire::Down;
use brine_proto::{JobId, Moment};

use super::pipes::Pipes;
use super::window::Window;
use super::{Output, Relay};
use crate::LinkId;

/// How long word of a settled job waits for an order to travel with.
const SETTLE_DELAY: Duration = Duration::from_secs(5);
/// The same while orders are waiting their turn, which it would only hold up.
const SETTLE_DELAY_DURING_FANOUT: Duration = Duration::from_secs(30);
/// After that wait it goes alone, to this many minions at each interval, as nothing answers it.
const SETTLE_BURST: usize = 32;
const SETTLE_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Fanout {
    /// Each with the commit that it must not go before.
    waiting: VecDeque<(u64, LinkId, JobId)>,
    pub window: Window,
    pipes: Pipes,
    /// Each link's oldest settled job, and since when. Most go with an order before they are due.
    settling: VecDeque<(Moment, LinkId, JobId)>,
    next_burst: Moment,
}

impl Fanout {
    pub fn remove_link(&mut self, link: LinkId, round_trip: Duration) {
        self.pipes.remove(link);
        self.window.remove_link(round_trip);
    }

    pub fn enqueue(&mut self, after_commit: u64, link: LinkId, jid: JobId) {
        self.waiting.push_back((after_commit, link, jid));
    }

    pub fn answered(&mut self, now: Moment, link: LinkId, jid: JobId) {
        self.window.answered(now, (link, jid));
        let held_up = self.pipes.answered(link, jid);
        self.retry_first(link, held_up);
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        let lapse = self.window.next_lapse().filter(|_| !self.waiting.is_empty());
        let drained = self.pipes.next_drained().map(|(drained, _)| drained);
        [
            lapse,
            drained,
            self.settling.front().map(|(since, ..)| self.next_burst.max(*since + self.settle_delay())),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn settle_delay(&self) -> Duration {
        if self.waiting.is_empty() { SETTLE_DELAY } else { SETTLE_DELAY_DURING_FANOUT }
    }

    fn retry_first(&mut self, link: LinkId, jids: Vec<JobId>) {
        jids.into_iter().rev().for_each(|jid| self.waiting.push_front((0, link, jid)));
    }

    fn free_lapsed(&mut self, now: Moment) {
        while let Some((_, link)) = self.pipes.next_drained().filter(|(drained, _)| *drained <= now) {
            let held_up = self.pipes.remove(link);
            self.retry_first(link, held_up);
        }
        self.window.free_lapsed(now, !self.waiting.is_empty());
    }
}

impl Relay {
    pub(super) fn send_orders(&mut self, now: Moment) {
        self.fanout.free_lapsed(now);
        let is_worth_filling = self.fanout.window.is_worth_filling(self.fanout.waiting());
        while is_worth_filling
            && self.fanout.window.free_slots() > 0
            && let Some((_, link, jid)) =
                self.fanout.waiting.pop_front_if(|(commit, ..)| *commit <= self.ledger.synced())
        {
            let Some((parcel, terms)) = self.order_for(link, jid) else { continue };
            if !self.fanout.pipes.admit(now, link, jid, parcel.body.len()) {
                continue;
            }
            self.order_sent(link, jid);
            self.fanout.window.sent(now, (link, jid), parcel.body.len());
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
                self.fanout.settling.push_back((now, link, jid));
            }
            downlink.settled.push(jid);
        }
    }

    fn send_overdue_settled(&mut self, now: Moment) {
        let (mut sent, delay) = (0, self.fanout.settle_delay());
        while sent < SETTLE_BURST
            && let Some((_, link, jid)) =
                self.fanout.settling.pop_front_if(|(since, ..)| *since + delay <= now)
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
