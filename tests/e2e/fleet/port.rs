//! UDP ports that stay free while their node is stopped.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

/// Below the ports that Linux gives to sockets that dial out.
const CANDIDATES: Range<u16> = 10_000..32_000;

/// Holding the TCP port of the same number keeps other tests off it, even those of another process.
pub struct Port(TcpListener);

impl Port {
    pub fn reserve() -> Self {
        // Not probed by binding: a child that another test forks meanwhile would keep the probe open.
        let in_use = ["/proc/net/udp", "/proc/net/udp6"].map(std::fs::read_to_string);
        let in_use: String = in_use.into_iter().flatten().collect();
        let listener = CANDIDATES
            .map(|_| fastrand::u16(CANDIDATES))
            .filter(|number| !in_use.contains(&format!(":{number:04X} ")))
            .find_map(|number| TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok());
        Self(listener.expect("no port is free on loopback"))
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }
}
