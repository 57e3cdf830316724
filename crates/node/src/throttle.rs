//! A limit on how often something may happen.

use std::time::Duration;

use brine_proto::Moment;

#[derive(Clone, Copy, Debug)]
pub struct Throttle {
    interval: Duration,
    burst: u32,
    /// When everything allowed so far will have been paid for, at one for each interval.
    paid_until: Moment,
}

impl Throttle {
    pub const fn new(per_second: u32, burst: u32) -> Self {
        Self::every(Duration::from_micros(1_000_000 / per_second as u64), burst)
    }

    pub const fn every(interval: Duration, burst: u32) -> Self {
        Self { interval, burst, paid_until: Moment(0) }
    }

    pub fn allow(&mut self, now: Moment) -> bool {
        let paid_until = self.paid_until.max(now) + self.interval;
        let is_allowed = paid_until <= now + self.interval * self.burst;
        if is_allowed {
            self.paid_until = paid_until;
        }
        is_allowed
    }

    /// Allows anything while some of the burst is left, and then makes the next wait until all of it is paid for.
    pub fn allow_many(&mut self, now: Moment, count: u32) -> bool {
        let is_allowed = self.allow(now);
        if is_allowed {
            self.paid_until = self.paid_until + self.interval * count.saturating_sub(1);
        }
        is_allowed
    }

    /// Whether it is as good as new, and so need not be kept.
    pub fn is_rested(&self, now: Moment) -> bool {
        self.paid_until <= now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_a_burst_and_then_the_rate() {
        let mut throttle = Throttle::new(10, 3);
        let mut allowed_at = |micros| (0..100).filter(|_| throttle.allow(Moment(micros))).count();
        assert_eq!([1_000_000, 1_050_000, 1_200_000, 9_000_000].map(&mut allowed_at), [3, 0, 2, 3]);
    }
}
