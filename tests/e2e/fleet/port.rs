//! Ports that stay free while their node is stopped.
//!
//! Holding the same number in the other protocol keeps other tests off it, even those of another process.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

/// Both are below the ports that Linux gives to sockets that dial out.
const UDP_CANDIDATES: Range<u16> = 10_000..26_000;
const TCP_CANDIDATES: Range<u16> = 26_000..32_000;

pub struct UdpPort(TcpListener);

pub struct TcpPort(UdpSocket);

impl UdpPort {
    pub fn reserve() -> Self {
        Self(reserve("udp", UDP_CANDIDATES, TcpListener::bind))
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }
}

impl TcpPort {
    pub fn reserve() -> Self {
        Self(reserve("tcp", TCP_CANDIDATES, UdpSocket::bind))
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }
}

fn reserve<T>(protocol: &str, candidates: Range<u16>, hold: fn(SocketAddr) -> std::io::Result<T>) -> T {
    // Not probed by binding: a child that another test forks meanwhile would keep the probe open.
    let in_use = ["", "6"].map(|version| std::fs::read_to_string(format!("/proc/net/{protocol}{version}")));
    let in_use: String = in_use.into_iter().flatten().collect();
    candidates
        .clone()
        .map(|_| fastrand::u16(candidates.clone()))
        .filter(|number| !in_use.contains(&format!(":{number:04X} ")))
        .find_map(|number| hold((Ipv4Addr::LOCALHOST, number).into()).ok())
        .expect("no port is free on loopback")
}
