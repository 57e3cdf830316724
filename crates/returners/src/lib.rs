//! Returns and events in other systems: databases, logs and webhooks.
//!
//! - Every call blocks, for a bounded time. Whoever calls keeps what has failed, and tries again.
//! - Nothing connects, and no thread starts, until there is something to store.
//! - No error holds a password.

mod document;
mod mysql;
mod options;
pub mod postgres;
mod rawfile;
mod redis;
mod runtime;
mod syslog;
mod webhook;

use anyhow::{Result, bail};
use brine_value::{Map, Value};

pub use self::options::Options;

/// Each with the section of its settings, and those of them that say where it writes.
const BUILT_IN: [(&str, &str, &[&str]); 6] = [
    ("mysql", "mysql", &["host"]),
    ("pgjsonb", postgres::SECTION, &["host"]),
    ("rawfile_json", "rawfile_json", &["filename"]),
    ("redis", "redis", &["host", "unix_socket_path"]),
    ("syslog", "syslog", &[]),
    ("webhook", "webhook", &["url"]),
];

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
    /// When it was fired, or else when it arrived.
    pub unix_micros: u64,
    /// The two are more than [`Self::MAX_SKEW_MICROS`] apart, so it has the latter.
    pub is_redated: bool,
    /// The relay that stores it.
    pub master_id: String,
}

/// The destination works, and will never take this return.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Event {
    /// A sender's wrong clock must not make retention remove its event at once, or never.
    pub const MAX_SKEW_MICROS: u64 = 3_600_000_000;

    /// An event that is refused must not hold up the others.
    fn unless_refused(&self, stored: Result<()>) -> Result<()> {
        match stored {
            Err(error) if error.is::<Refused>() => {
                log::error!("the event {:?} is given up: {error}", self.tag)
            }
            stored => stored?,
        }
        Ok(())
    }
}

/// `None` if there is no such built-in returner. Salt knows two of them by their files' names too.
pub fn main_name(name: &str) -> Option<&'static str> {
    let name = if matches!(name, "redis_return" | "syslog_return") {
        name.trim_end_matches("_return")
    } else {
        name
    };
    BUILT_IN.iter().map(|(name, ..)| *name).find(|known| *known == name)
}

/// Whether further sources could not send the returns elsewhere.
pub fn has_place(name: &str, options: &Options) -> bool {
    let Some((_, section, keys)) = BUILT_IN.iter().find(|(known, ..)| *known == name) else { return false };
    let section =
        options.alternative.iter().fold(section.to_string(), |section, it| format!("{it}.{section}"));
    keys.is_empty() || keys.iter().any(|key| options.get(&section, key).is_some())
}

/// Checks the settings, and does not connect. `None` if there is no built-in returner of that name.
pub fn open(name: &str, options: &Options) -> Result<Option<Box<dyn Returner>>> {
    Ok(Some(match name {
        "pgjsonb" => Box::new(postgres::Database::new(options)?),
        "mysql" => Box::new(mysql::Database::new(options)?),
        "rawfile_json" => Box::new(rawfile::RawFile::new(options)),
        "redis" => Box::new(redis::Redis::new(options)?),
        "syslog" => Box::new(syslog::Syslog::new(options)?),
        "webhook" => Box::new(webhook::Webhook::new(options)?),
        _ => return Ok(None),
    }))
}

/// Whether `event_return` may name it.
pub fn takes_events(name: &str) -> bool {
    matches!(name, "mysql" | "pgjsonb" | "rawfile_json" | "webhook")
}
