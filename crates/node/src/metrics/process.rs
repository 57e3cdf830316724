//! The process's use of its host, from `/proc`.

use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{SysconfVar, sysconf};

/// In seconds since the epoch. It is read once, so that a step of the clock does not look like a restart.
static BOOTED: LazyLock<Option<f64>> = LazyLock::new(|| {
    let stat = std::fs::read_to_string("/proc/stat").ok()?;
    stat.lines().find_map(|line| line.strip_prefix("btime "))?.parse().ok()
});

pub(super) struct Process {
    pub cpu_seconds: f64,
    /// Since the epoch.
    pub start_seconds: f64,
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
    pub threads: u64,
    pub open_files: u64,
    pub max_open_files: u64,
}

impl Process {
    /// `None` where `/proc` is not mounted.
    pub fn measure() -> Option<Self> {
        let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
        // By proc(5)'s numbers. The second field is the program's name, which may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let [ticks, page_bytes] =
            [SysconfVar::CLK_TCK, SysconfVar::PAGE_SIZE].map(|it| sysconf(it).ok().flatten());
        let ticks = ticks? as f64;
        Some(Self {
            cpu_seconds: (field(14)? + field(15)?) as f64 / ticks,
            start_seconds: (*BOOTED)? + field(22)? as f64 / ticks,
            resident_bytes: field(24)? * page_bytes? as u64,
            virtual_bytes: field(23)?,
            threads: field(20)?,
            open_files: count_open_files()?,
            max_open_files: getrlimit(Resource::RLIMIT_NOFILE).ok()?.0,
        })
    }
}

fn count_open_files() -> Option<u64> {
    const FOLDER: &str = "/proc/self/fd";
    // From Linux 6.2 the folder's size is the count, which spares a walk over every stock minion's sockets.
    match std::fs::metadata(FOLDER).ok()?.len() {
        0 => Some(std::fs::read_dir(FOLDER).ok()?.count() as u64),
        count => Some(count),
    }
}
