//! Reports for origins that we have never heard of.
//!
//! After a failover they may be real, but a minion can also make them up. So they never reach the disk, and
//! the oldest make room for the newest. That loses nothing: their minions keep them, and a real origin asks again.

use std::collections::VecDeque;

use brine_proto::wire::{Batch, Up};
use brine_proto::{Moment, NodeId};

use super::Output;
use super::ledger::Receipt;
use crate::LinkId;

const MAX_BATCHES: usize = 4096;
/// The most that are kept, and the most that are sent without an answer between two prunings.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Strays {
    /// Oldest first.
    batches: VecDeque<Stray>,
    bytes: usize,
    unanswered_bytes: usize,
}

struct Stray {
    batch: Batch,
    bytes: usize,
    receipts: Vec<Receipt>,
    sent_on: Option<LinkId>,
    /// The first pruning that found it here.
    seen_at: Option<Moment>,
}

impl Strays {
    pub fn add(&mut self, batch: Batch, bytes: usize, receipts: Vec<Receipt>) {
        while (self.batches.len() >= MAX_BATCHES || self.bytes + bytes > MAX_BYTES)
            && let Some(oldest) = self.batches.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
        self.bytes += bytes;
        self.batches.push_back(Stray { batch, bytes, receipts, sent_on: None, seen_at: None });
    }

    pub fn send(&mut self, link_for: impl Fn(&NodeId) -> Option<LinkId>, out: &mut VecDeque<Output>) {
        for stray in self.batches.iter_mut().filter(|stray| stray.sent_on.is_none()) {
            if self.unanswered_bytes < MAX_BYTES
                && let Some(link) = link_for(&stray.batch.origin)
            {
                stray.sent_on = Some(link);
                self.unanswered_bytes += stray.bytes;
                out.push_back(Output::Up(link, Up::Batch(stray.batch.clone())));
            }
        }
    }

    pub fn take_back(&mut self, is_stuck: impl Fn(&NodeId, LinkId) -> bool) {
        for stray in &mut self.batches {
            stray.sent_on.take_if(|link| is_stuck(&stray.batch.origin, *link));
        }
    }

    /// Returns the batch's origin, which has thus proved real, and whom to tell.
    pub fn delivered(&mut self, link: LinkId, serial: u64) -> Option<(NodeId, Vec<Receipt>)> {
        let index =
            self.batches.iter().position(|it| it.batch.serial == serial && it.sent_on == Some(link))?;
        let Stray { batch, bytes, receipts, .. } = self.batches.remove(index)?;
        self.bytes -= bytes;
        self.unanswered_bytes = self.unanswered_bytes.saturating_sub(bytes);
        Some((batch.origin, receipts))
    }

    pub fn prune(&mut self, now: Moment, is_too_old: impl Fn(Moment) -> bool) {
        self.batches.retain_mut(|stray| !is_too_old(*stray.seen_at.get_or_insert(now)));
        self.bytes = self.batches.iter().map(|stray| stray.bytes).sum();
        self.unanswered_bytes = 0;
    }
}
