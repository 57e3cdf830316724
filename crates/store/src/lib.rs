//! What a node keeps on disk: a relay's job cache and key logs, and a minion's journal.
//!
//! - A write is reported as done only after the device has been told to sync it.
//! - Every record carries a format version. A newer store is refused, and a damaged job cache set aside.
//! - Nothing outside this crate knows that the job cache is sled.

mod cache;
mod damage;
mod journal;
mod log;
mod segments;
mod table;
mod writer;

pub use cache::{Cache, CachedJob, NoteLog, OpenRollout};
pub use journal::Journal;
pub use writer::{Change, Contents, Store};
