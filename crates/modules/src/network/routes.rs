//! `network`: routes and neighbours.

use std::net::IpAddr;

use brine_value::{Map, Value, map};

use super::addresses::network;
use super::kernel::links::{interfaces, neighbours};
use super::kernel::routes::{REJECT, Route, way_to};
use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::{Context, functions};

/// The letters that `netstat -r` has for a route's flags.
const IPV4_FLAGS: [(u32, char); 6] = [(1, 'U'), (2, 'G'), (4, 'H'), (8, 'R'), (0x10, 'D'), (0x20, 'M')];
const IPV6_FLAGS: [(u32, char); 10] = [
    (1, 'U'),
    (REJECT, '!'),
    (2, 'G'),
    (4, 'H'),
    (0x1_0000, 'D'),
    (0x4_0000, 'A'),
    (0x100_0000, 'C'),
    (0x2_0000, 'a'),
    (0x40_0000, 'e'),
    (0x20_0000, 'n'),
];

functions!(
    /// Lists the routes, or those of one family: inet or inet6.
    ///
    /// CLI Example: `salt '*' network.routes`
    #[function("network.routes", Reads)]
    fn routes(_: &mut Context, family: Option<String>) -> Result<Value> {
        Ok(read(family)?.iter().map(describe).collect())
    }

    /// Lists the default routes, or those of one family: inet or inet6.
    ///
    /// CLI Example: `salt '*' network.default_route inet`
    #[function("network.default_route", Reads)]
    fn default_route(_: &mut Context, family: Option<String>) -> Result<Value> {
        Ok(read(family)?.iter().filter(|route| route.is_default()).map(describe).collect())
    }

    /// Gives the gateway, interface and source address that a packet to an address would use.
    ///
    /// CLI Example: `salt '*' network.get_route 10.1.2.3`
    #[function("network.get_route", Reads)]
    fn get_route(_: &mut Context, ip: String) -> Result<Map> {
        let way = way_to(network(&ip)?.addr())
            .map_err(|error| Error::Execution(format!("There is no route to {ip}: {error}")))?;
        let interface = interfaces()?.into_iter().find(|it| Some(it.index) == way.interface_index);
        Ok(map! {
            "destination" => ip,
            "gateway" => way.gateway.map(|address| address.to_string()),
            "interface" => interface.map(|interface| interface.name),
            "source" => way.source.map(|address| address.to_string()),
        })
    }

    /// Gives the IPv4 address of each neighbour, by its hardware address.
    ///
    /// CLI Example: `salt '*' network.ip_neighs`
    #[function("network.ip_neighs" | "network.ipneighs" | "network.arp", Reads)]
    fn ip_neighs(_: &mut Context) -> Result<Map> {
        by_hardware_address(IpAddr::is_ipv4)
    }

    /// Gives the IPv6 address of each neighbour, by its hardware address.
    ///
    /// CLI Example: `salt '*' network.ip_neighs6`
    #[function("network.ip_neighs6" | "network.ipneighs6", Reads)]
    fn ip_neighs6(_: &mut Context) -> Result<Map> {
        by_hardware_address(IpAddr::is_ipv6)
    }
);

fn read(family: Option<String>) -> Result<Vec<Route>> {
    let files: &[&str] = match family.as_deref() {
        None => &["route", "ipv6_route"],
        Some("inet") => &["route"],
        Some("inet6") => &["ipv6_route"],
        Some(other) => return Err(Error::Execution(format!("Invalid address family {other}"))),
    };
    let mut routes = Vec::new();
    for file in files {
        let table = shared::read(format!("/proc/net/{file}"))?.unwrap_or_default();
        routes.extend(String::from_utf8_lossy(&table).lines().filter_map(Route::parse));
    }
    Ok(routes)
}

fn describe(Route { destination, gateway, flags, interface }: &Route) -> Map {
    let letters = |known: &[(u32, char)]| -> String {
        known.iter().filter(|(bit, _)| flags & bit != 0).map(|(_, letter)| letter).collect()
    };
    let (family, shown, netmask, flags) = if gateway.is_ipv4() {
        let flags = if flags & REJECT == 0 { letters(&IPV4_FLAGS) } else { "!".into() };
        ("inet", destination.addr().to_string(), destination.netmask().to_string(), flags)
    } else {
        ("inet6", destination.to_string(), String::new(), letters(&IPV6_FLAGS))
    };
    map! {
        "addr_family" => family,
        "destination" => shown,
        "gateway" => gateway.to_string(),
        "netmask" => netmask,
        "flags" => flags,
        "interface" => interface.as_str(),
    }
}

fn by_hardware_address(is_wanted: fn(&IpAddr) -> bool) -> Result<Map> {
    let wanted = neighbours()?.into_iter().filter(|neighbour| is_wanted(&neighbour.address));
    Ok(wanted.map(|neighbour| (neighbour.hardware_address, neighbour.address.to_string())).collect())
}
