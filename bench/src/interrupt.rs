//! Waiting that Ctrl-C turns into an error, so that children and folders are cleaned up on the way out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{SigHandler, Signal, signal};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn catch() -> Result<()> {
    extern "C" fn note(_: libc::c_int) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for kind in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { signal(kind, SigHandler::Handler(note)) }?;
    }
    Ok(())
}

pub fn has_come() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub fn sleep(duration: Duration) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < duration && !has_come() {
        std::thread::sleep(duration.saturating_sub(start.elapsed()).min(CHECK_INTERVAL));
    }
    ensure!(!has_come(), "interrupted");
    Ok(())
}
