//! The host's clocks.

use std::pin::Pin;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use brine_proto::Moment;
use brine_proto::custody::Anchor;
use nix::time::{ClockId, clock_gettime};
use tokio::time::Sleep;

/// Unlike `Instant`, this counts the time that the host is suspended, so a job cannot outlive its TTL that way.
pub fn now() -> Moment {
    let since_boot = clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had this clock since 2.6.39");
    Moment::default() + Duration::from(since_boot)
}

/// Wall time, for job ids and certificates' dates. It may jump.
pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Both clocks, for storing beside a deadline.
pub fn anchor() -> Anchor {
    // Where the kernel's id cannot be read, each process counts as a new boot, which is the cautious guess.
    static BOOT: LazyLock<u64> = LazyLock::new(|| {
        let id =
            std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().replace('-', "");
        u128::from_str_radix(id.trim(), 16).map_or_else(|_| fastrand::u64(..), |id| id as u64)
    });
    Anchor { boot: *BOOT, moment: now(), since_epoch: since_epoch() }
}

/// Waits for ever if there is no deadline.
pub async fn sleep_until(deadline: Option<Moment>) {
    match deadline {
        Some(deadline) => tokio::time::sleep(deadline.since(now())).await,
        None => std::future::pending().await,
    }
}

/// For a loop that waits for the same deadline many times: the timer is set only when that changes.
#[derive(Default)]
pub struct Alarm(Option<(Moment, Pin<Box<Sleep>>)>);

impl Alarm {
    pub async fn at(&mut self, deadline: Option<Moment>) {
        let Some(deadline) = deadline else { return std::future::pending().await };
        self.0.take_if(|(set_for, _)| *set_for != deadline);
        let set = || (deadline, Box::pin(tokio::time::sleep(deadline.since(now()))));
        self.0.get_or_insert_with(set).1.as_mut().await;
        self.0 = None;
    }
}
