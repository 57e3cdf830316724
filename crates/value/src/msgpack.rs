//! MessagePack, the form in which values travel and are stored.

use serde::Serialize;

use crate::Value;

pub use rmp_serde::decode::Error;

/// Packs a [`Value`] or a [`Map`](crate::Map).
pub fn pack(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec(value).expect("plain data can always be written to memory")
}

pub fn unpack(bytes: &[u8]) -> Result<Value, Error> {
    rmp_serde::from_slice(bytes)
}
