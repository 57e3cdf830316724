//! Routes.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::netlink::ask;

/// The size of `rtmsg`.
const ROUTE_BYTES: usize = 12;

pub const REJECT: u32 = 0x0200;

pub struct Route {
    pub destination: IpNet,
    /// Unspecified if the route leads straight to a device.
    pub gateway: IpAddr,
    pub flags: u32,
    pub interface: String,
}

/// The way that a packet would take.
pub struct Way {
    pub gateway: Option<IpAddr>,
    pub interface_index: Option<u32>,
    pub source: Option<IpAddr>,
}

impl Route {
    /// A line of `/proc/net/route` or `/proc/net/ipv6_route`.
    pub fn parse(line: &str) -> Option<Self> {
        let hex = |digits| u32::from_str_radix(digits, 16).ok();
        let ipv4 = |digits| Some(IpAddr::from(Ipv4Addr::from(hex(digits)?.to_ne_bytes())));
        let ipv6 = |digits| Some(IpAddr::from(Ipv6Addr::from(u128::from_str_radix(digits, 16).ok()?)));
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [interface, destination, gateway, flags, _, _, _, mask, _, _, _] => Some(Self {
                destination: IpNet::with_netmask(ipv4(destination)?, ipv4(mask)?).ok()?,
                gateway: ipv4(gateway)?,
                flags: hex(flags)?,
                interface: interface.into(),
            }),
            [destination, length, _, _, gateway, _, _, _, flags, interface] => Some(Self {
                destination: IpNet::new(ipv6(destination)?, hex(length)?.try_into().ok()?).ok()?,
                gateway: ipv6(gateway)?,
                flags: hex(flags)?,
                interface: interface.into(),
            }),
            _ => None,
        }
    }

    /// IPv6 always has one to everywhere, which rejects.
    pub fn is_default(&self) -> bool {
        self.destination.prefix_len() == 0 && self.flags & REJECT == 0
    }
}

/// Sends no packet.
pub fn way_to(destination: IpAddr) -> io::Result<Way> {
    let (family, octets) = match destination {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };
    let mut question = [0; ROUTE_BYTES];
    (question[0], question[1]) = (family as u8, octets.len() as u8 * 8);
    let answer = ask(libc::RTM_GETROUTE, &question, libc::RTA_DST, &octets)?;
    Ok(Way {
        gateway: answer.address(libc::RTA_GATEWAY),
        interface_index: answer.number(&[libc::RTA_OIF]),
        source: answer.address(libc::RTA_PREFSRC),
    })
}
