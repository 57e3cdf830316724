//! Ids, jobs, reports, and the versioned wire and disk formats.
//!
//! Decoding checks every name, so code that holds one of these types need not check again.

pub mod codec;
pub mod custody;
pub mod event;
pub mod file;
pub mod files;
pub mod frame;
mod id;
mod jid;
mod job;
pub mod keys;
pub mod local;
pub mod mine;
mod moment;
pub mod numbering;
pub mod record;
pub mod wire;

pub use id::{Address, Fingerprint, InvalidName, MAX_NAME_BYTES, NodeId, Role, SitePath};
pub use jid::{JobId, ORIGIN_TAGS};
pub use job::{Call, Job, Outcome, Return, TargetKind, TargetSpec, Work};
pub use moment::{Moment, PeerClock};
