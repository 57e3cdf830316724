//! Time on one host's own clock.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Microseconds on a clock that never goes back and keeps counting while the host sleeps.
///
/// Two hosts' moments cannot be compared; [`PeerClock`] converts. Arithmetic saturates, since peers send these.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Moment(pub u64);

impl Moment {
    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)))
    }
}

/// NTP slews a clock by at most one part in 2,000, and may do so at both ends.
const MAX_DRIFT_DIVISOR: u32 = 1000;

/// A reading of a peer's clock, and our own when it arrived.
#[derive(Clone, Copy, Debug)]
pub struct PeerClock {
    pub theirs: Moment,
    pub ours: Moment,
}

impl PeerClock {
    /// Combines this with a later reading, which may have been held up on its way and so lag. Each is a lower
    /// bound on the peer's clock, the earlier one less the most that the two clocks can have drifted since.
    pub fn refined_by(self, later: Self) -> Self {
        let elapsed = later.ours.since(self.ours);
        let carried = self.theirs + (elapsed - elapsed / MAX_DRIFT_DIVISOR);
        Self { theirs: later.theirs.max(carried), ours: later.ours }
    }

    /// Our `deadline` on the peer's clock. The reading aged on its way here, so the result is never late,
    /// however long the message that carries it waits in a buffer.
    pub fn restate(self, deadline: Moment) -> Moment {
        let restated = i128::from(deadline.0) + i128::from(self.theirs.0) - i128::from(self.ours.0);
        Moment(restated.clamp(0, u64::MAX.into()) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_that_was_held_up_does_not_shorten_deadlines() {
        let reading =
            |theirs: u64, ours: u64| PeerClock { theirs: Moment(theirs * 1000), ours: Moment(ours * 1000) };
        let first = reading(500_000, 1_000);
        assert_eq!(first.refined_by(reading(502_000, 11_000)).theirs, Moment(509_990_000));
        assert_eq!(first.refined_by(reading(510_200, 11_000)).theirs, Moment(510_200_000));
    }
}
