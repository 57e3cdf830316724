//! What a node keeps on disk survives a restart, and damage is refused or set aside, never reset.

mod cache;
mod damage;
mod exports;
mod format;
mod history;
mod journal;
mod log;
mod support;
