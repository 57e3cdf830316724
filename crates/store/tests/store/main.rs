//! What a node keeps on disk survives a restart, and damage is refused, never reset.

mod cache;
mod journal;
mod log;
mod support;
