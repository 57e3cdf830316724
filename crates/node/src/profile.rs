//! The timing profile that SIGUSR2 switches on and off.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

static IS_ON: AtomicBool = AtomicBool::new(false);
static TOTALS: Mutex<BTreeMap<&'static str, Totals>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Totals {
    count: u32,
    sum: Duration,
    longest: Duration,
}

/// Adds the time until it is dropped to the profile, if that is on.
pub struct Timer(&'static str, Option<Instant>);

pub fn time(what: &'static str) -> Timer {
    Timer(what, IS_ON.load(Ordering::Relaxed).then(Instant::now))
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some(elapsed) = self.1.map(|started| started.elapsed()) {
            let mut all = TOTALS.lock().unwrap_or_else(PoisonError::into_inner);
            let totals = all.entry(self.0).or_default();
            totals.count = totals.count.saturating_add(1);
            totals.sum += elapsed;
            totals.longest = totals.longest.max(elapsed);
        }
    }
}

/// Switches the profile, and returns what to log.
pub fn toggle() -> String {
    let totals = std::mem::take(&mut *TOTALS.lock().unwrap_or_else(PoisonError::into_inner));
    if !IS_ON.fetch_not(Ordering::Relaxed) {
        return "timing profile started; send SIGUSR2 again to stop it and log the figures".into();
    }
    let mut report = String::from("timing profile stopped");
    for (what, Totals { count, sum, longest }) in totals {
        let mean = sum / count;
        let _ = write!(
            report,
            "\n  {what}: {count} times, {sum:.2?} in all, mean {mean:.2?}, longest {longest:.2?}"
        );
    }
    report
}
