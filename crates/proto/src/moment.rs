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

/// A reading of a peer's clock, and our own when it arrived.
#[derive(Clone, Copy, Debug)]
pub struct PeerClock {
    pub theirs: Moment,
    pub ours: Moment,
}

impl PeerClock {
    /// Our `deadline` on the peer's clock. The reading aged on its way here, so the result is never late,
    /// however long the message that carries it waits in a buffer.
    pub fn restate(self, deadline: Moment) -> Moment {
        let restated = i128::from(deadline.0) + i128::from(self.theirs.0) - i128::from(self.ours.0);
        Moment(restated.clamp(0, u64::MAX.into()) as u64)
    }
}
