//! The value of one grain or one key of pillar, in a form that is small, and quick to rule out.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};

use brine_value::{MAX_DEPTH, Value, msgpack};

use crate::pool::Keyed;
use crate::{Error, packed};

#[derive(Debug)]
pub(crate) struct Fact {
    pub packed: Box<[u8]>,
    /// Of its [`Self::terms`].
    pub signature: Signature,
}

impl Fact {
    pub fn new(packed: &[u8]) -> Self {
        let mut fact = Self { packed: packed.into(), signature: Signature(0) };
        fact.signature = Signature(fact.terms().fold(0, |all, term| all | Signature::of(&term).0));
        fact
    }

    /// The texts of the scalars in it, keys too, as patterns see them.
    pub fn terms(&self) -> impl Iterator<Item = Cow<'_, str>> {
        packed::scalars(&self.packed).map(lowercase)
    }

    /// Fails only for a value that was built in this process, and deeper than any could arrive.
    pub fn unpack(&self) -> Result<Value, Error> {
        let too_deep = Error::TooLarge { limit: MAX_DEPTH, unit: "levels in a grain or in pillar" };
        msgpack::unpack(&self.packed).map_err(|_| too_deep)
    }
}

impl Keyed for Fact {
    fn key(&self) -> &[u8] {
        &self.packed
    }
}

/// A Bloom filter of one word. It suits the values that tell hosts apart, which hold a few terms each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signature(u64);

impl Signature {
    const BITS_PER_TERM: u32 = 5;

    pub fn of(term: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(term.as_bytes());
        let hash = hasher.finish();
        Self((0..Self::BITS_PER_TERM).fold(0, |bits, nth| bits | (1 << ((hash >> (8 * nth)) % 64))))
    }

    pub fn may_hold(self, term: Self) -> bool {
        self.0 & term.0 == term.0
    }
}

pub(crate) fn lowercase(text: Cow<str>) -> Cow<str> {
    let is_lowercase = text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    if is_lowercase { text } else { text.to_lowercase().into() }
}
