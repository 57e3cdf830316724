//! MessagePack for our own types.
//!
//! Structs are arrays, so a field is only ever appended, with a default. Enum variants on the wire and on
//! disk carry explicit numbers, which are never reused.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The deepest value, inside our deepest message. A value bounds itself, but an unknown field that is
/// skipped does not, and rmp-serde's own limit can overflow a thread's stack.
const MAX_NESTING_LEVELS: usize = brine_value::MAX_DEPTH + 32;

#[derive(Debug, thiserror::Error)]
#[error("malformed message: {0}")]
pub struct Malformed(pub(crate) String);

pub fn pack(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    pack_into(&mut bytes, message);
    bytes
}

pub fn pack_into(bytes: &mut Vec<u8>, message: &impl Serialize) {
    rmp_serde::encode::write(bytes, message).expect("our types can always be written to memory");
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    // The text may quote the peer's bytes, and ends up in logs.
    let describe = |error: rmp_serde::decode::Error| error.to_string().escape_debug().take(200).collect();
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_NESTING_LEVELS);
    T::deserialize(&mut reader).map_err(|error| Malformed(describe(error)))
}
