//! An answer that is reused for longer, the more it cost.

use std::time::{Duration, Instant};

/// However many ask, finding one answer anew takes about one part in this many of the time.
const REST_FACTOR: u32 = 200;
/// A cost is measured by the clock, so a busy host overstates it.
pub const MAX_REST: Duration = Duration::from_secs(5);

pub struct Recent<T> {
    pub value: T,
    stale_at: Instant,
}

impl<T> Recent<T> {
    pub fn new(value: T, cost: Duration) -> Self {
        Self::for_at_most(MAX_REST, value, cost)
    }

    pub fn for_at_most(max_rest: Duration, value: T, cost: Duration) -> Self {
        Self { value, stale_at: Instant::now() + cost.saturating_mul(REST_FACTOR).min(max_rest) }
    }

    pub fn is_fresh(&self) -> bool {
        Instant::now() < self.stale_at
    }
}
