//! Tells one minion's new requests from copies of old ones, by its own clock alone, which may be wrong.

use std::collections::VecDeque;

/// How much older than a minion's latest request another may be. Its processes send at the same time.
const WINDOW_SECONDS: i64 = 120;
const MAX_REMEMBERED: usize = 4096;

pub(crate) struct Replays {
    /// Time and nonce, sorted.
    seen: VecDeque<(i64, [u8; 32])>,
    /// Nothing is known of requests before this time.
    floor: i64,
}

#[derive(Debug, Eq, PartialEq)]
pub(crate) enum Freshness {
    New,
    Repeated,
    /// Either a copy, or the minion's clock went back. Only a new session key settles it.
    TooOld,
}

impl Replays {
    pub fn new(floor: i64) -> Self {
        Self { seen: VecDeque::new(), floor }
    }

    pub fn check(&mut self, time: i64, nonce: [u8; 32]) -> Freshness {
        if time < self.floor {
            return Freshness::TooOld;
        }
        let Err(place) = self.seen.binary_search(&(time, nonce)) else { return Freshness::Repeated };
        self.seen.insert(place, (time, nonce));
        self.floor = self.floor.max(time.saturating_sub(WINDOW_SECONDS));
        if self.seen.len() > MAX_REMEMBERED {
            self.floor = self.floor.max(self.seen[0].0.saturating_add(1));
        }
        while self.seen.len() > MAX_REMEMBERED || self.seen.front().is_some_and(|(it, _)| *it < self.floor) {
            self.seen.pop_front();
        }
        Freshness::New
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_request_is_new_twice_and_an_honest_one_always_is() {
        for seed in 0..20 {
            let (mut random, mut replays) = (fastrand::Rng::with_seed(seed), Replays::new(0));
            let (mut now, mut sent) = (1000, Vec::new());
            for count in 0..6000u32 {
                now += i64::from(random.u64(..=seed * 4) == 0);
                let mut nonce = [0; 32];
                nonce[..4].copy_from_slice(&count.to_le_bytes());
                sent.push((now - random.i64(0..3), nonce));
                assert_eq!(replays.check(sent[count as usize].0, nonce), Freshness::New, "seed {seed}");
                let (time, nonce) = sent[random.usize(..sent.len())];
                assert_ne!(replays.check(time, nonce), Freshness::New, "seed {seed}");
                assert!(replays.seen.len() <= MAX_REMEMBERED);
            }
        }
    }
}
