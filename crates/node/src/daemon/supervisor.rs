//! What a node tells systemd, in the protocol of sd_notify(3).
//!
//! The libraries for it read the socket's address from the environment at each message. Here it must leave the
//! environment at the start, or else every job would inherit it.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::{ClockId, clock_gettime};

const ADDRESS_VARIABLE: &str = "NOTIFY_SOCKET";
/// The node's one thread does the sending.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// Beyond the wait for jobs: ending them, closing links, and syncing the store.
const STOP_MARGIN: Duration = Duration::from_secs(60);

/// It says nothing if no supervisor listens.
pub struct Supervisor(Option<SocketAddr>);

impl Supervisor {
    /// # Safety
    /// The process must have no other thread.
    pub unsafe fn take_from_environment() -> Result<Self> {
        let name = std::env::var_os(ADDRESS_VARIABLE).filter(|name| !name.is_empty());
        // SAFETY: nothing else reads the environment.
        unsafe { std::env::remove_var(ADDRESS_VARIABLE) };
        let address = name.as_deref().map(parse_address).transpose();
        address.map(Self).with_context(|| format!("{ADDRESS_VARIABLE} is not the address of a Unix socket"))
    }

    pub fn is_present(&self) -> bool {
        self.0.is_some()
    }

    /// Also ends a reload.
    pub fn ready(&self, status: &str) {
        self.send("READY=1\n", status);
    }

    pub fn status(&self, status: &str) {
        self.send("", status);
    }

    pub fn reloading(&self) {
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from);
        self.send(&format!("RELOADING=1\nMONOTONIC_USEC={}\n", now.as_micros()), "reloading");
    }

    /// Asks for as much time as the jobs are given, so that the unit need not repeat `drain_timeout`.
    pub fn stopping(&self, grace: Duration) {
        let time = grace.saturating_add(STOP_MARGIN).as_micros();
        self.send(&format!("STOPPING=1\nEXTEND_TIMEOUT_USEC={time}\n"), "stopping");
    }

    fn send(&self, fields: &str, status: &str) {
        let Some(address) = &self.0 else { return };
        // A second line would be read as a field.
        let message = format!("{fields}STATUS={}\n", status.lines().next().unwrap_or_default());
        let sent = UnixDatagram::unbound().and_then(|socket| {
            socket.set_write_timeout(Some(SEND_TIMEOUT))?;
            socket.send_to_addr(message.as_bytes(), address)
        });
        let _ = sent.inspect_err(|error| log::warn!("cannot notify systemd at {address:?}: {error}"));
    }
}

fn parse_address(name: &OsStr) -> io::Result<SocketAddr> {
    match name.as_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
        _ => SocketAddr::from_pathname(name),
    }
}
