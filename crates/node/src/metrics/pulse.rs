//! The hub's sign of life, which other threads can read without its help.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The hub's loop turns at least twice a second.
const MAX_SILENCE: Duration = Duration::from_secs(10);

pub static PULSE: Pulse = Pulse(Mutex::new(None));

/// Empty while no hub runs. Loading a large job cache takes long, and must not look like a reason to restart.
pub struct Pulse(Mutex<Option<Beat>>);

struct Beat {
    at: Instant,
    /// Why the hub takes no jobs.
    refusal: Option<String>,
}

impl Pulse {
    pub fn beat(&self, refusal: Option<String>) {
        *self.last() = Some(Beat { at: Instant::now(), refusal });
    }

    pub fn end(&self) {
        *self.last() = None;
    }

    pub(super) fn health(&self) -> Result<(), String> {
        match self.last().as_ref().map(|beat| beat.at.elapsed()) {
            Some(silence) if silence > MAX_SILENCE => {
                Err(format!("the relay has been stuck for {} s", silence.as_secs()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn readiness(&self) -> Result<(), String> {
        self.last().as_ref().ok_or("the node is starting or stopping")?.refusal.clone().map_or(Ok(()), Err)
    }

    fn last(&self) -> MutexGuard<'_, Option<Beat>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
