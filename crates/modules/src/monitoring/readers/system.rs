//! Load, memory, processor time and the time of boot.

use std::io;

use super::{counts, fields, malformed, read_proc};

/// The averages over 1, 5 and 15 minutes.
pub fn load() -> io::Result<[f64; 3]> {
    let averages: Vec<_> = read_proc("loadavg")?.split_whitespace().take(3).flat_map(str::parse).collect();
    averages.try_into().map_err(|_| malformed("loadavg"))
}

pub fn uptime_seconds() -> io::Result<f64> {
    let seconds = read_proc("uptime")?.split_whitespace().next().and_then(|word| word.parse().ok());
    seconds.ok_or_else(|| malformed("uptime"))
}

/// In seconds since 1970.
pub fn boot_time() -> io::Result<i64> {
    let seconds = read_proc("stat")?.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok());
    seconds.ok_or_else(|| malformed("stat"))
}

/// In bytes.
pub struct Memory {
    pub total: u64,
    pub available: u64,
    pub free: u64,
    pub active: u64,
    pub inactive: u64,
    pub buffers: u64,
    pub cached: u64,
    pub shared: u64,
    pub slab: u64,
    pub swap_total: u64,
    pub swap_free: u64,
}

impl Memory {
    pub fn read() -> io::Result<Self> {
        let text = read_proc("meminfo")?;
        let bytes = |wanted| {
            let value = fields(&text).find(|(name, _)| *name == wanted);
            value.map_or(0, |(_, value)| counts::<1>(value)[0].saturating_mul(1024))
        };
        Ok(Self {
            total: bytes("MemTotal"),
            available: bytes("MemAvailable"),
            free: bytes("MemFree"),
            active: bytes("Active"),
            inactive: bytes("Inactive"),
            buffers: bytes("Buffers"),
            cached: bytes("Cached").saturating_add(bytes("SReclaimable")),
            shared: bytes("Shmem"),
            slab: bytes("Slab"),
            swap_total: bytes("SwapTotal"),
            swap_free: bytes("SwapFree"),
        })
    }

    pub fn used(&self) -> u64 {
        self.total.saturating_sub(self.available)
    }

    pub fn swap_used(&self) -> u64 {
        self.swap_total.saturating_sub(self.swap_free)
    }
}

/// Clock ticks since boot, in the order of [`Self::NAMES`].
pub struct ProcessorTime(pub [u64; 10]);

impl ProcessorTime {
    pub const NAMES: &str = "user nice system idle iowait irq softirq steal guest guest_nice";

    /// One for each processor that is online, or else one for all.
    pub fn read(is_for_each: bool) -> io::Result<Vec<Self>> {
        let text = read_proc("stat")?;
        let lines = text.lines().filter_map(|line| line.strip_prefix("cpu")?.split_once(' '));
        Ok(lines
            .filter(|(number, _)| number.is_empty() != is_for_each)
            .map(|it| Self(counts(it.1)))
            .collect())
    }

    /// That of guests is in `user` and `nice` too.
    pub fn busy(&self) -> u64 {
        let [user, nice, system, _, _, irq, softirq, steal, _, _] = self.0;
        user + nice + system + irq + softirq + steal
    }

    pub fn total(&self) -> u64 {
        let [_, _, _, idle, iowait, ..] = self.0;
        self.busy() + idle + iowait
    }
}
