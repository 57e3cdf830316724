//! Workers that wait for a relay's next runner or pillar, since Python is slow to start.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Worker;

const MAX_IDLE_WORKERS: usize = 32;
const MAX_IDLE_TIME: Duration = Duration::from_secs(30);

struct Pool {
    /// The longest idle first.
    idle: Vec<(Instant, Worker)>,
    has_reaper: bool,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), has_reaper: false });

pub fn take_warm(interpreter: &Path) -> Option<Worker> {
    let idle = &mut pool().idle;
    let index = idle.iter().rposition(|(_, it)| it.interpreter() == interpreter && it.is_alive())?;
    Some(idle.remove(index).1)
}

/// Ends the worker instead if it is spent, or if enough are waiting.
pub fn keep_warm(worker: Worker) {
    let mut pool = pool();
    if !worker.is_reusable() || pool.idle.len() >= MAX_IDLE_WORKERS {
        return;
    }
    pool.has_reaper =
        pool.has_reaper || std::thread::Builder::new().name("python".into()).spawn(reap).is_ok();
    if pool.has_reaper {
        pool.idle.push((Instant::now(), worker));
    }
}

/// Returns when no worker is left.
fn reap() {
    loop {
        let mut pool = pool();
        let count = pool.idle.partition_point(|(since, _)| since.elapsed() >= MAX_IDLE_TIME);
        let expired: Vec<_> = pool.idle.drain(..count).collect();
        let oldest = pool.idle.first().map(|(since, _)| *since);
        pool.has_reaper = oldest.is_some();
        drop(pool);
        drop(expired);
        let Some(since) = oldest else { return };
        std::thread::sleep(MAX_IDLE_TIME.saturating_sub(since.elapsed()));
    }
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}
