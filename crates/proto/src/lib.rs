//! Ids, jobs, reports, and the versioned wire and disk formats.
//!
//! Decoding checks every name and bound, so code that holds one of these types need not check again.

pub mod codec;
mod id;
mod jid;
mod job;
pub mod local;

pub use id::{Address, Fingerprint, InvalidName, MAX_NAME_BYTES, NodeId, Role, SitePath};
pub use jid::{JobId, ORIGIN_TAGS};
pub use job::{Call, Job, Outcome, Return, TargetKind, TargetSpec, Work};
