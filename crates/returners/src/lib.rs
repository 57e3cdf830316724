//! Returns and events in other systems: databases, logs and webhooks.
//!
//! - Every call blocks, for a bounded time. Whoever calls keeps what has failed, and tries again.
//! - Nothing connects, and no thread starts, until there is something to store.
//! - No error holds a password.

mod options;
pub mod postgres;

use anyhow::{Result, bail};
use brine_value::{Map, Value};

pub use self::options::Options;

pub trait Returner: Send {
    /// Each has Salt's fields: `id`, `jid`, `fun`, `fun_args`, `return`, `retcode` and `success`.
    fn store_returns(&mut self, returns: &[Map]) -> Result<()>;

    /// Called only on those for which [`takes_events`] holds.
    fn store_events(&mut self, _events: &[Event]) -> Result<()> {
        bail!("this returner stores no events")
    }
}

pub struct Event {
    pub tag: String,
    pub data: Value,
    /// When it was fired.
    pub unix_micros: u64,
    /// The relay that stores it.
    pub master_id: String,
}

/// Checks the settings, and does not connect. `None` if there is no built-in returner of that name.
pub fn open(name: &str, options: &Options) -> Result<Option<Box<dyn Returner>>> {
    Ok(Some(match name {
        "pgjsonb" => Box::new(postgres::Database::new(options)?),
        _ => return Ok(None),
    }))
}

/// Whether `event_return` may name it.
pub fn takes_events(name: &str) -> bool {
    name == "pgjsonb"
}
