//! When to write. A large job's returns come in waves, and should have the processors to themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// A write waits for this long a pause in the news, so that more share it.
const PAUSE: Duration = Duration::from_millis(10);
/// The same while a flood of outcomes is due. It is longer than the time between two waves.
const PAUSE_IN_FLOOD: Duration = Duration::from_secs(1);
const FLOOD: usize = 1000;
/// A write waits no longer for a pause.
pub const MAX_DELAY: Duration = Duration::from_secs(5);

/// About how many outcomes are due. The hub counts them, for all its couriers.
#[derive(Clone, Default)]
pub struct Pace(Arc<AtomicUsize>);

impl Pace {
    pub fn expect(&self, outcomes: usize) {
        self.0.fetch_add(outcomes, Relaxed);
    }

    pub fn receive(&self, outcomes: usize) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |due| Some(due.saturating_sub(outcomes)));
    }

    /// `last` is the pause that the same write has waited for so far. It waits out a flood's last wave too.
    pub fn pause(&self, last: Duration) -> Duration {
        let least = if last < PAUSE_IN_FLOOD { FLOOD } else { 1 };
        if self.0.load(Relaxed) < least { PAUSE } else { PAUSE_IN_FLOOD }
    }

    /// Those that have kept silent for so long are busy or out of reach, and nothing waits for them any more.
    pub fn note_silence(&self, length: Duration) {
        if length >= PAUSE_IN_FLOOD {
            self.0.store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_waits_longer_until_a_large_job_is_over_or_silent() {
        let pace = Pace::default();
        pace.receive(7);
        pace.expect(FLOOD);
        pace.note_silence(PAUSE);
        assert_eq!(pace.pause(Duration::ZERO), PAUSE_IN_FLOOD);
        pace.receive(FLOOD - 1);
        assert_eq!([PAUSE, PAUSE_IN_FLOOD].map(|last| pace.pause(last)), [PAUSE, PAUSE_IN_FLOOD]);
        pace.receive(1);
        assert_eq!(pace.pause(PAUSE_IN_FLOOD), PAUSE);

        pace.expect(FLOOD);
        pace.note_silence(PAUSE_IN_FLOOD);
        assert_eq!(pace.pause(PAUSE_IN_FLOOD), PAUSE);
    }
}
