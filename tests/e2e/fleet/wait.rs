//! Waiting for a condition.

use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can be generous to a loaded machine.
const DEADLINE: Duration = Duration::from_secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Tries until `attempt` succeeds. Its error says what it saw instead, and the last one is shown.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}\n{seen}"),
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()).ok_or_else(String::new));
}
