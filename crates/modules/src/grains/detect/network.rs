//! Interfaces, addresses and gateways.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use brine_value::{Map, Value};
use nix::ifaddrs::getifaddrs;

use super::Root;

#[derive(Default)]
struct Interface {
    hardware_address: Option<String>,
    addresses: Vec<IpAddr>,
}

pub fn detect(root: &Root, grains: &mut Map) {
    let interfaces = interfaces();
    let by_interface = |keep: fn(&IpAddr) -> bool| -> Map {
        let listed = |interface: &Interface| texts(interface.addresses.iter().copied().filter(keep));
        interfaces.iter().map(|(name, interface)| (name.as_str(), listed(interface))).collect()
    };
    grains.set("ip_interfaces", by_interface(|_| true));
    grains.set("ip4_interfaces", by_interface(IpAddr::is_ipv4));
    grains.set("ip6_interfaces", by_interface(IpAddr::is_ipv6));
    let hardware = interfaces
        .iter()
        .filter_map(|(name, interface)| Some((name.as_str(), interface.hardware_address.clone()?)));
    grains.set("hwaddr_interfaces", hardware.collect::<Map>());

    let all: BTreeSet<_> =
        interfaces.values().flat_map(|interface| interface.addresses.iter().copied()).collect();
    grains.set("ipv4", texts(all.iter().copied().filter(IpAddr::is_ipv4)));
    grains.set("ipv6", texts(all.iter().copied().filter(IpAddr::is_ipv6)));

    let gateways = [("ip4_gw", ipv4_gateway(root)), ("ip6_gw", ipv6_gateway(root))];
    grains.set("ip_gw", gateways.iter().any(|(_, gateway)| gateway.is_some()));
    for (name, gateway) in gateways {
        match gateway {
            Some(address) if !address.is_unspecified() => grains.set(name, address.to_string()),
            // A default route may lead straight to a device.
            route => grains.set(name, route.is_some()),
        }
    }
}

pub fn texts(addresses: impl Iterator<Item = IpAddr>) -> Value {
    addresses.map(|address| address.to_string()).collect()
}

fn interfaces() -> BTreeMap<String, Interface> {
    let mut interfaces = BTreeMap::<_, Interface>::new();
    for entry in getifaddrs().into_iter().flatten() {
        // An alias such as `eth0:1` counts as its interface.
        let name = entry.interface_name.split(':').next().unwrap_or_default();
        let interface = interfaces.entry(name.to_owned()).or_default();
        let Some(address) = entry.address else { continue };
        interface.addresses.extend(address.as_sockaddr_in().map(|address| IpAddr::from(address.ip())));
        interface.addresses.extend(address.as_sockaddr_in6().map(|address| IpAddr::from(address.ip())));
        if let Some(bytes) = address.as_link_addr().and_then(|link| link.addr()) {
            interface.hardware_address = Some(bytes.map(|byte| format!("{byte:02x}")).join(":"));
        }
    }
    interfaces
}

fn ipv4_gateway(root: &Root) -> Option<IpAddr> {
    root.read("proc/net/route")?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "00000000", gateway, _, _, _, _, "00000000", ..] => {
                Some(Ipv4Addr::from(u32::from_str_radix(gateway, 16).ok()?.to_ne_bytes()).into())
            }
            _ => None,
        }
    })
}

fn ipv6_gateway(root: &Root) -> Option<IpAddr> {
    root.read("proc/net/ipv6_route")?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            // The kernel lists its "unreachable" route as a default route on the loopback device.
            [_, "00", _, _, gateway, .., device] if device != "lo" => {
                Some(Ipv6Addr::from(u128::from_str_radix(gateway, 16).ok()?).into())
            }
            _ => None,
        }
    })
}
