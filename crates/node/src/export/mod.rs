//! `master_job_cache` and `event_return`: copies of a relay's jobs and events in other systems.
//!
//! - The job cache is the spool. What is to be copied is queued there in the commit that records it.
//! - Each destination has its own queue and thread, so one that is down holds up no job and no other destination.
//! - An entry leaves its queue once the destination has it. A crash in between sends it again, which PostgreSQL's
//!   writer notices.

mod courier;
mod pace;
mod plan;
mod rows;

pub use self::courier::Courier;
pub use self::pace::Pace;
pub use self::plan::{Plan, Tags, job_database};
