//! Typed readings of the host, from `/proc` and system calls. They start no program, and need no job.

pub mod counters;
pub mod filesystems;
pub mod logins;
pub mod processes;
pub mod system;

use std::io;

use nix::unistd::{SysconfVar, sysconf};

/// Names in these files may be any bytes.
pub fn read_proc(name: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs_err::read(format!("/proc/{name}"))?).into_owned())
}

/// The `name: value` lines of such a file.
pub fn fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(':')).map(|(name, value)| (name.trim(), value.trim()))
}

/// The first `N` words, with 0 for each that is missing or no count.
pub fn counts<const N: usize>(text: &str) -> [u64; N] {
    let mut words = text.split_whitespace();
    [(); N].map(|()| words.next().and_then(|word| word.parse().ok()).unwrap_or(0))
}

pub fn ticks_to_seconds(ticks: u64) -> f64 {
    ticks as f64 / sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100) as f64
}

pub fn page_bytes() -> u64 {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as u64
}

fn malformed(name: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("/proc/{name} has an unknown format"))
}
