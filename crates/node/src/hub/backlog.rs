//! What waits because a link is cut: the contents of our outbox, and since when each relay below is lost.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use brine_proto::wire::{Batch, MAX_LIST_ITEMS, OutboxStatus};
use brine_proto::{Moment, NodeId};
use brine_store::Sealed;

use crate::clock;

pub(super) struct Backlog {
    /// The batches that their origins have yet to acknowledge, by serial, and so oldest first.
    outbox: BTreeMap<u64, Sealed>,
    /// Summed over `outbox`.
    outcomes: usize,
    /// When a link last stopped speaking for each relay.
    last_heard: HashMap<NodeId, Moment>,
    started: Moment,
}

impl Backlog {
    pub fn new(outbox: Vec<Sealed>) -> Self {
        Self {
            outcomes: outbox.iter().map(|sealed| sealed.outcomes).sum(),
            outbox: outbox.into_iter().map(|sealed| (sealed.serial, sealed)).collect(),
            last_heard: HashMap::new(),
            started: clock::now(),
        }
    }

    pub fn seal(&mut self, batch: &Batch) -> Sealed {
        let outcomes = batch.reports.iter().filter(|report| report.outcome.is_final()).count();
        let sealed = Sealed { serial: batch.serial, outcomes, since_epoch: clock::since_epoch() };
        self.outbox.insert(batch.serial, sealed);
        self.outcomes += outcomes;
        sealed
    }

    pub fn delivered(&mut self, serial: u64) {
        self.outcomes -= self.outbox.remove(&serial).map_or(0, |sealed| sealed.outcomes);
    }

    /// `None` while it is empty.
    pub fn outbox(&self) -> Option<OutboxStatus> {
        let age = clock::since_epoch().saturating_sub(self.outbox.values().next()?.since_epoch);
        Some(OutboxStatus { outcomes: self.outcomes, age })
    }

    pub fn heard_last<'a>(&mut self, relays: impl IntoIterator<Item = &'a NodeId>) {
        let now = clock::now();
        for id in relays {
            // A syndic may invent names.
            if self.last_heard.len() < MAX_LIST_ITEMS || self.last_heard.contains_key(id) {
                self.last_heard.insert(id.clone(), now);
            }
        }
    }

    /// Of a relay that is out of reach. If we never heard from it, that is as long as we have run.
    pub fn cut_for(&self, id: &NodeId) -> Duration {
        clock::now().since(*self.last_heard.get(id).unwrap_or(&self.started))
    }
}
