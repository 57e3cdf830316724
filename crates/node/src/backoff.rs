//! Waiting between attempts, with jitter so that a fleet does not retry in step.

use std::time::{Duration, Instant};

const FIRST_WAIT: Duration = Duration::from_millis(100);

/// The longest time from one dial to the next.
pub const MAX_REDIAL_WAIT: Duration = Duration::from_secs(5);

/// A link that ends sooner counts as a failed attempt, or a peer that drops us at once would be hammered.
pub const STEADY_LINK: Duration = Duration::from_secs(5);

/// How often the same failure is logged again.
const REPEAT_LOG_EVERY: u32 = 60;

#[derive(Default)]
pub struct Backoff {
    attempts: u32,
    last_failure: String,
    attempt_began: Option<Instant>,
}

impl Backoff {
    pub fn reset(&mut self) {
        *self = Self::default();
    }

    /// Logs the failure unless it only repeats the last one, and waits.
    pub async fn after(&mut self, failure: String, longest: Duration) {
        if failure != self.last_failure || self.attempts.is_multiple_of(REPEAT_LOG_EVERY) {
            log::warn!("{failure}");
        }
        let wait = FIRST_WAIT.mul_f64(1.5f64.powi(self.attempts.min(32) as i32)).min(longest);
        (self.attempts, self.last_failure) = (self.attempts.wrapping_add(1), failure);
        // An attempt that timed out has waited already.
        let took = self.attempt_began.map_or(Duration::ZERO, |began| began.elapsed());
        tokio::time::sleep(jittered(wait).saturating_sub(took)).await;
        self.attempt_began = Some(Instant::now());
    }
}

/// The wait after one more failure in a row: `first` if there was none before, and twice as long for each.
pub fn doubled(first: Duration, earlier_failures: u32, longest: Duration) -> Duration {
    jittered(first.saturating_mul(2u32.saturating_pow(earlier_failures)).min(longest))
}

/// Between half of `wait` and all of it.
pub fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(0.5 + fastrand::f64() / 2.0)
}
