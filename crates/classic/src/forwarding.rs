//! A job that a stock syndic passes on to *guests*: minions that we do not know. No I/O.
//!
//! A syndic says nothing when no guest matches, so only a timer can end the wait.

use std::collections::BTreeSet;
use std::time::Duration;

use brine_proto::NodeId;
use brine_proto::wire::SaltTarget;
use tokio::time::Instant;

use crate::watches::FIRST_QUESTION;

/// Of one job.
pub(crate) const MAX_GUESTS: usize = 100_000;

pub(crate) struct Forwarding {
    pub origin: NodeId,
    pub target: SaltTarget,
    /// We published it, so we have heard of all its guests.
    pub is_heard_in_full: bool,
    pub guests: BTreeSet<NodeId>,
    awaited: BTreeSet<NodeId>,
    earliest_end: Instant,
    ask_at: Instant,
    /// Some guest has shown life since we last asked.
    is_lively: bool,
}

#[derive(Debug, Eq, PartialEq)]
pub(crate) enum Step {
    Wait,
    Ask,
    End,
}

impl Forwarding {
    pub fn new(
        now: Instant,
        origin: NodeId,
        target: SaltTarget,
        is_new: bool,
        syndic_wait: Duration,
    ) -> Self {
        Self {
            origin,
            target,
            is_heard_in_full: is_new,
            guests: BTreeSet::new(),
            awaited: BTreeSet::new(),
            earliest_end: now + syndic_wait,
            ask_at: if is_new { now + FIRST_QUESTION } else { now },
            is_lively: true,
        }
    }

    /// The guest was sent the job, or is running it.
    pub fn expect(&mut self, guest: NodeId) {
        self.is_lively = true;
        if self.guests.len() < MAX_GUESTS && self.guests.insert(guest.clone()) {
            self.awaited.insert(guest);
        }
    }

    pub fn returned(&mut self, guest: &NodeId) {
        if !self.awaited.remove(guest) && self.guests.len() < MAX_GUESTS {
            self.guests.insert(guest.clone());
        }
    }

    pub fn step(&mut self, now: Instant, interval: Duration) -> Step {
        let may_end = self.earliest_end <= now;
        if self.is_heard_in_full && self.awaited.is_empty() {
            return if may_end { Step::End } else { Step::Wait };
        }
        if now < self.ask_at {
            return Step::Wait;
        }
        if std::mem::take(&mut self.is_lively) {
            self.ask_at = now + interval;
            return Step::Ask;
        }
        if may_end { Step::End } else { Step::Wait }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which it asks, and at which it ends, with one guest that runs for so long.
    fn follow(guest: Option<(u64, bool)>) -> Vec<u64> {
        let (start, id, second): (_, NodeId, _) =
            (Instant::now(), "a".parse().unwrap(), Duration::from_secs(1));
        let mut forwarding = Forwarding::new(start, id.clone(), SaltTarget::everyone(), true, 5 * second);
        guest.inspect(|_| forwarding.expect(id.clone()));
        let mut times = Vec::new();
        for time in 0.. {
            if guest == Some((time, true)) {
                forwarding.returned(&id);
            }
            match forwarding.step(start + second * time as u32, 10 * second) {
                Step::Wait => continue,
                Step::Ask if guest.is_some_and(|(until, _)| time < until) => forwarding.expect(id.clone()),
                Step::Ask => {}
                Step::End => return [times, vec![time]].concat(),
            }
            times.push(time);
        }
        times
    }

    #[test]
    fn it_ends_after_the_wait_unless_a_guest_still_runs() {
        assert_eq!(follow(None), [5]);
        assert_eq!(follow(Some((1, true))), [5]);
        assert_eq!(follow(Some((17, true))), [3, 13, 17]);
        assert_eq!(follow(Some((0, false))), [3, 13]);
        assert_eq!(follow(Some((17, false))), [3, 13, 23, 33]);
    }
}
