//! What a node keeps on disk: a relay's job cache and key logs, and a minion's journal.
//!
//! - A write is reported as done only after the device has been told to sync it.
//! - Every record carries a format version. A newer or damaged store is refused, never reset.
//! - Nothing outside this crate knows that the job cache is sled.

mod cache;
mod journal;
mod log;
mod table;
mod writer;

pub use cache::{Cache, OpenJob};
pub use journal::Journal;
pub use writer::{Change, Contents, Store};
