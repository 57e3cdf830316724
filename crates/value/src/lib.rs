//! Ordered, Python-like data, and its YAML, JSON and MessagePack forms.
//!
//! Every reader bounds nesting, so the recursive code that walks a [`Value`] cannot overflow the stack.

pub mod args;
pub mod json;
mod map;
pub mod msgpack;
mod order;
mod repr;
mod serde_impl;
pub mod text;
mod value;
pub mod yaml;

pub use map::Map;
pub use value::Value;

/// How deeply containers may nest in data that we read.
pub const MAX_DEPTH: usize = 128;
