//! Limits the bytes on their way to each minion, since a link whose send queue overflows is closed.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use brine_proto::{JobId, Moment};

use crate::LinkId;

/// With this much unanswered, further orders wait. With the largest job on top, it is still well below what
/// a link may queue.
const WINDOW_BYTES: usize = 8 << 20;
/// Smaller orders are not counted, which keeps the usual job free of bookkeeping.
const COUNTED_FROM_BYTES: usize = 1 << 10;
/// A minion does not answer for a job that it has settled, so an order counts as gone once even a link this
/// slow would have carried it.
const SLOWEST_BYTES_PER_SECOND: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Pipes {
    by_link: HashMap<LinkId, Pipe>,
    /// When each pipe that holds up orders counts as drained.
    blocked: BTreeSet<(Moment, LinkId)>,
}

#[derive(Default)]
struct Pipe {
    unanswered: Vec<(JobId, usize)>,
    drained_at: Moment,
    held_up: Vec<JobId>,
}

impl Pipes {
    /// Whether the order may be sent now. If not, it is held up until the pipe drains.
    pub fn admit(&mut self, now: Moment, link: LinkId, jid: JobId, bytes: usize) -> bool {
        if bytes < COUNTED_FROM_BYTES && !self.by_link.contains_key(&link) {
            return true;
        }
        let pipe = self.by_link.entry(link).or_default();
        if pipe.drained_at <= now {
            pipe.unanswered.clear();
        }
        let unanswered: usize = pipe.unanswered.iter().map(|(_, bytes)| bytes).sum();
        if unanswered >= WINDOW_BYTES {
            pipe.held_up.push(jid);
            self.blocked.insert((pipe.drained_at, link));
            return false;
        }
        if bytes >= COUNTED_FROM_BYTES {
            pipe.unanswered.push((jid, bytes));
            let seconds = (unanswered + bytes).div_ceil(SLOWEST_BYTES_PER_SECOND);
            pipe.drained_at = now + Duration::from_secs(seconds as u64);
        }
        true
    }

    /// Returns the orders to try again, oldest first.
    pub fn answered(&mut self, link: LinkId, jid: JobId) -> Vec<JobId> {
        let Some(pipe) = self.by_link.get_mut(&link) else { return Vec::new() };
        if let Some(index) = pipe.unanswered.iter().position(|(sent, _)| *sent == jid) {
            pipe.unanswered.remove(index);
        }
        if pipe.unanswered.is_empty() {
            return self.remove(link);
        }
        self.blocked.remove(&(pipe.drained_at, link));
        std::mem::take(&mut pipe.held_up)
    }

    /// Returns the orders that were held up, oldest first.
    pub fn remove(&mut self, link: LinkId) -> Vec<JobId> {
        let Some(pipe) = self.by_link.remove(&link) else { return Vec::new() };
        self.blocked.remove(&(pipe.drained_at, link));
        pipe.held_up
    }

    pub fn next_drained(&self) -> Option<(Moment, LinkId)> {
        self.blocked.first().copied()
    }
}
