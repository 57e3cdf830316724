//! A host's two clocks, each up to a day from any other host's.

use std::time::Duration;

use brine_proto::Moment;
use brine_proto::custody::Anchor;

use super::SECOND;

const DAY: u64 = 86_400 * SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    boot: u64,
    /// How far each clock is ahead of true time.
    steady: u64,
    wall: u64,
}

impl Clock {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self { boot: 0, steady: rng.u64(..DAY), wall: 1000 * DAY + rng.u64(..DAY) }
    }

    pub fn reboot(&mut self, rng: &mut fastrand::Rng) {
        (self.boot, self.steady) = (self.boot + 1, rng.u64(..DAY));
    }

    /// Sets the wall clock forward or back, by anything from a moment to a day.
    pub fn jump(&mut self, rng: &mut fastrand::Rng) {
        let step = rng.u64(..DAY) >> rng.u32(..18);
        self.wall = if rng.bool() { self.wall + step } else { self.wall - step };
    }

    pub fn read(self, true_time: u64) -> Moment {
        Moment(true_time + self.steady)
    }

    pub fn anchor(self, true_time: u64) -> Anchor {
        let since_epoch = Duration::from_micros(true_time + self.wall);
        Anchor { boot: self.boot, moment: self.read(true_time), since_epoch }
    }

    pub fn true_time(self, moment: Moment) -> u64 {
        moment.0.saturating_sub(self.steady)
    }

    /// How much time the wall clock hides since `then`, if nothing else can tell because of a reboot.
    pub fn hidden_since(self, then: Self) -> u64 {
        if self.boot == then.boot { 0 } else { then.wall.saturating_sub(self.wall) }
    }
}
