//! One deadline for each connection, which moves with nearly every packet.

use std::collections::BTreeSet;
use std::time::Instant;

/// A deadline that moves later stays where it is in the order, and is put back when that place comes up.
#[derive(Default)]
pub(super) struct Timers {
    order: BTreeSet<(Instant, usize)>,
    by_slot: Vec<Option<Timer>>,
}

#[derive(Clone, Copy)]
struct Timer {
    due: Instant,
    listed_at: Instant,
}

impl Timers {
    pub fn set(&mut self, slot: usize, due: Option<Instant>) {
        if self.by_slot.len() <= slot {
            self.by_slot.resize(slot + 1, None);
        }
        match (&mut self.by_slot[slot], due) {
            (Some(timer), Some(due)) if timer.listed_at <= due => timer.due = due,
            (timer, due) => {
                timer.inspect(|timer| _ = self.order.remove(&(timer.listed_at, slot)));
                self.order.extend(due.map(|due| (due, slot)));
                *timer = due.map(|due| Timer { due, listed_at: due });
            }
        }
    }

    /// A slot whose deadline has come. It then has none.
    pub fn pop_due(&mut self, now: Instant) -> Option<usize> {
        loop {
            let &(listed_at, slot) = self.order.first()?;
            let due = self.by_slot[slot]?.due;
            if listed_at == due && due > now {
                return None;
            }
            self.set(slot, None);
            if due <= now {
                return Some(slot);
            }
            self.set(slot, Some(due));
        }
    }

    /// No deadline is earlier.
    pub fn next(&self) -> Option<Instant> {
        self.order.first().map(|(listed_at, _)| *listed_at)
    }
}
