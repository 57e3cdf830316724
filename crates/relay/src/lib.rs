//! Routing and custody of jobs and returns, for relay and minion.
//!
//! Nothing here owns a socket, file, task, clock or source of randomness: each machine takes the time and
//! an event, and queues outputs for a driver to perform. Maps that are iterated are ordered, so a seeded
//! run replays exactly.
//!
//! - A job starts at most once: the [`Minion`] journals it first, and answers any later copy from the journal.
//!   A stock minion has no journal, so only the relay with the only copy sends it a job.
//! - `Expired` and `Cancelled` need proof: the minion's word, or that the only copy was never passed on.
//! - An outcome is acknowledged only when its origin has it on disk. Every hop keeps it until then.
//! - A link speaks only for its own subtree.

pub mod marks;
mod minion;
mod relay;
mod rollout;

use std::time::Duration;

use brine_proto::Moment;
use brine_proto::wire::{Precedent, Terms, Wish};

pub use brine_proto::custody::Source;
pub use minion::{Minion, MinionOutput};
pub use relay::{Below, Child, Load, Output, Parent, Relay, Violation, Write};
pub use rollout::{Rollout, RolloutOutput, RolloutPlan};

/// Names one connection for as long as the process lives. A reconnection gets a new one.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct LinkId(pub u64);

/// How long a job may wait to start, unless the operator says otherwise.
pub const DEFAULT_TTL: Duration = Duration::from_secs(60);

/// A job with a TTL of zero is never queued, but it still has to travel.
const TRANSIT_ALLOWANCE: Duration = Duration::from_secs(10);

/// The terms for a job that is released now.
pub fn first_terms(now: Moment, ttl: Duration) -> Terms {
    let deadline = now + if ttl.is_zero() { TRANSIT_ALLOWANCE } else { ttl };
    Terms { deadline, may_queue: !ttl.is_zero(), wish: Wish::Start, precedent: Precedent::None }
}
