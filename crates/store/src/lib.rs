//! What a node keeps on disk: a relay's job cache and key logs, and a minion's journal and spool.
//!
//! - A write is reported as done only after the device has been told to sync it.
//! - Every record carries a format version. A newer store is refused, and a damaged job cache set aside.
//! - Nothing outside this crate knows that the job cache is sled.

mod cache;
mod damage;
mod journal;
mod log;
mod segments;
mod spool;
mod table;
mod writer;

pub use cache::{
    Cache, CachedJob, EventChange, EventLog, ExportChange, Exports, JOBS_QUEUE, JobExport, NoteLog,
    OpenRollout, Page,
};
pub use journal::Journal;
pub use spool::Spool;
pub use writer::{Change, Contents, Sealed, Store};
