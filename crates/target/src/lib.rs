//! The targeting language, and the inventory it runs on.
//!
//! A minion matches a target if stock Salt's own matchers, run on that minion, would say so. A target that
//! is empty, unparsable or too costly to decide is an error: never a match, and never a silent miss.
//! Nothing here does I/O.

mod compound;
mod error;
mod expression;
mod fact;
mod facts;
mod forwarding;
mod glob;
mod grain;
mod inventory;
mod network;
mod nodegroups;
mod packed;
mod pool;
mod regex;
mod target;

pub use error::Error;
pub use glob::Glob;
pub use inventory::Inventory;
pub use nodegroups::Nodegroups;
pub use packed::{MalformedMap, PackedMap};
pub use target::Target;

/// The size of a target, with its nodegroups expanded. It holds a list of 100,000 ids of any length.
pub const MAX_TARGET_BYTES: usize = 32 << 20;
/// The size of one glob, regular expression or grain test.
pub const MAX_PATTERN_BYTES: usize = 256 << 10;
/// The words of a compound target, with its nodegroups expanded. A list of ids is one word.
pub const MAX_WORDS: usize = 20_000;
/// How deeply parentheses and nodegroups may nest.
pub const MAX_NESTING: usize = 64;
/// The delimiters in one grain test.
pub const MAX_GRAIN_LEVELS: usize = 64;
/// The backtracking of one pattern on one id or grain.
pub const MAX_BACKTRACK_STEPS: usize = 1_000_000;
