//! Interfaces, addresses and gateways.

use std::collections::BTreeSet;
use std::net::IpAddr;

use brine_value::{Map, Value};

use super::Root;
use crate::network::kernel::links::{Interface, interfaces};
use crate::network::kernel::routes::Route;

pub fn detect(root: &Root, grains: &mut Map) {
    let mut interfaces = interfaces().unwrap_or_default();
    interfaces.sort_by(|a, b| a.name.cmp(&b.name));
    let by_interface = |keep: fn(&IpAddr) -> bool| -> Map {
        interfaces.iter().map(|it| (it.name.as_str(), texts(it.ip_addresses().filter(keep)))).collect()
    };
    grains.set("ip_interfaces", by_interface(|_| true));
    grains.set("ip4_interfaces", by_interface(IpAddr::is_ipv4));
    grains.set("ip6_interfaces", by_interface(IpAddr::is_ipv6));
    let hardware = interfaces.iter().filter_map(|it| Some((it.name.as_str(), it.hardware_address.clone()?)));
    grains.set("hwaddr_interfaces", hardware.collect::<Map>());

    let all: BTreeSet<_> = interfaces.iter().flat_map(Interface::ip_addresses).collect();
    grains.set("ipv4", texts(all.iter().copied().filter(IpAddr::is_ipv4)));
    grains.set("ipv6", texts(all.iter().copied().filter(IpAddr::is_ipv6)));

    let gateways =
        [("ip4_gw", gateway(root, "proc/net/route")), ("ip6_gw", gateway(root, "proc/net/ipv6_route"))];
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

fn gateway(root: &Root, table: &str) -> Option<IpAddr> {
    Some(root.read(table)?.lines().filter_map(Route::parse).find(Route::is_default)?.gateway)
}
