//! Python's `random`, number for number, since trees derive each host's settings from a seed. Not for secrets.

use std::collections::HashSet;

use sha2::{Digest, Sha512};

const WORDS: usize = 624;
const MIDDLE: usize = 397;

/// The Mersenne Twister MT19937.
pub struct Random {
    state: [u32; WORDS],
    next: usize,
}

impl Random {
    pub fn unseeded() -> Self {
        Self::from_number(fastrand::u128(..))
    }

    pub fn from_number(seed: u128) -> Self {
        Self::from_big_endian(&seed.to_be_bytes())
    }

    pub fn from_text(seed: &[u8]) -> Self {
        Self::from_big_endian(&[seed, &Sha512::digest(seed)].concat())
    }

    /// As Salt seeds a sample or a shuffle.
    pub fn from_hash_of(seed: &[u8]) -> Self {
        Self::from_text(hex::encode(Sha512::digest(seed)).as_bytes())
    }

    /// A number from 0 to `last`.
    pub fn up_to(&mut self, last: u64) -> u64 {
        let bits = (u128::from(last) + 1).ilog2() + 1;
        loop {
            let shifts = (0..bits).step_by(32);
            let parts = shifts.map(|at| u128::from(self.word() >> 32_u32.saturating_sub(bits - at)) << at);
            if let Some(number) = u64::try_from(parts.sum::<u128>()).ok().filter(|number| *number <= last) {
                return number;
            }
        }
    }

    /// `None` if there are fewer items than `size`.
    pub fn sample<T: Clone>(&mut self, items: &[T], size: usize) -> Option<Vec<T>> {
        let count = Some(items.len()).filter(|count| size <= *count)?;
        // Python has two methods, and takes the one that needs less of its memory.
        let set_size = 21 + if size > 5 { 4_usize.pow((size * 3).ilog(4) + 1) } else { 0 };
        let (mut pool, mut taken) = (Vec::from_iter(0..count), HashSet::new());
        let mut pick = || loop {
            let index = self.up_to(pool.len() as u64 - 1) as usize;
            if count <= set_size {
                return pool.swap_remove(index);
            } else if taken.insert(index) {
                return index;
            }
        };
        Some((0..size).map(|_| items[pick()].clone()).collect())
    }

    fn from_big_endian(seed: &[u8]) -> Self {
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| word << 8 | u32::from(*byte));
        let mut key: Vec<_> = seed.rchunks(4).map(word).collect();
        key.truncate(key.iter().rposition(|word| *word != 0).unwrap_or(0) + 1);

        let spread = |word: u32, factor: u32| (word ^ word >> 30).wrapping_mul(factor);
        let mut state = [19_650_218; WORDS];
        for at in 1..WORDS {
            state[at] = spread(state[at - 1], 1_812_433_253).wrapping_add(at as u32);
        }
        let keyed_rounds = WORDS.max(key.len());
        for (round, at) in (1..WORDS).cycle().take(keyed_rounds + WORDS - 1).enumerate() {
            let part = round % key.len();
            let (factor, addend) = if round < keyed_rounds {
                (1_664_525, key[part].wrapping_add(part as u32))
            } else {
                (1_566_083_941, (at as u32).wrapping_neg())
            };
            state[at] = (state[at] ^ spread(state[at - 1], factor)).wrapping_add(addend);
            if at == WORDS - 1 {
                state[0] = state[at];
            }
        }
        state[0] = 1 << 31;
        Self { state, next: 0 }
    }

    fn word(&mut self) -> u32 {
        let (state, at) = (&mut self.state, self.next);
        self.next = (at + 1) % WORDS;
        let joined = state[at] & 0x8000_0000 | state[self.next] & 0x7fff_ffff;
        state[at] = state[(at + MIDDLE) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        let mut word = state[at] ^ state[at] >> 11;
        word ^= word << 7 & 0x9d2c_5680;
        word ^= word << 15 & 0xefc6_0000;
        word ^ word >> 18
    }
}
