//! The host's clocks.

use std::time::{Duration, SystemTime};

use brine_proto::Moment;
use nix::time::{ClockId, clock_gettime};

/// Unlike `Instant`, this counts the time that the host is suspended, so a job cannot outlive its TTL that way.
pub fn now() -> Moment {
    let since_boot = clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had this clock since 2.6.39");
    Moment::default() + Duration::from(since_boot)
}

/// Wall time, for job ids and certificates' dates. It may jump.
pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Waits for ever if there is no deadline.
pub async fn sleep_until(deadline: Option<Moment>) {
    match deadline {
        Some(deadline) => tokio::time::sleep(deadline.since(now())).await,
        None => std::future::pending().await,
    }
}
