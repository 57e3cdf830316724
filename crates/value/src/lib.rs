//! Ordered, Python-like data, and its YAML, JSON and MessagePack forms.
//!
//! Every reader bounds nesting, so the recursive code that walks a [`Value`] cannot overflow the stack.

mod map;
pub mod msgpack;
mod serde_impl;
mod value;

pub use map::Map;
pub use value::Value;

/// How deeply containers may nest in data that we read.
pub const MAX_DEPTH: usize = 128;
