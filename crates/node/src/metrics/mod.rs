//! A relay's metrics, health and readiness.
//!
//! - Anyone may ask, so no answer names a minion, a user or a function, and asking costs the hub a bounded share
//!   of its time: counters and health never reach it, and those who scrape share one [`Census`].
//! - The hub counts once for each batch of outcomes, never for each minion.

mod census;
mod meters;
mod page;
mod process;
mod pulse;

pub use self::census::Census;
pub use self::meters::{FileSource, METERS};
use self::page::Scrape;
pub use self::pulse::PULSE;
use crate::Gate;

impl Gate {
    /// The page for Prometheus, and its content type. Without a hub that answers, it lacks what only the hub knows.
    pub async fn metrics(&self) -> (&'static str, String) {
        let census = match self.0.serving_hub() {
            Ok(hub) if self.health().is_ok() => census::recent(&hub).await,
            _ => None,
        };
        Scrape { census, is_healthy: self.health().is_ok(), is_ready: self.readiness().is_ok() }.render()
    }

    /// Fails only where a restart would help.
    pub fn health(&self) -> Result<(), String> {
        PULSE.health()
    }

    /// Whether a job that is issued here now would be taken. A syndic that is cut off takes them.
    pub fn readiness(&self) -> Result<(), String> {
        self.0.serving_hub()?;
        PULSE.health().and(PULSE.readiness())
    }
}
