//! `network`: this host's interfaces and addresses.

use std::collections::BTreeSet;
use std::net::IpAddr;

use brine_render::addresses::is_private;
use brine_target::Glob;
use brine_value::{Map, Value, map};
use ipnet::IpNet;

use super::addresses::Subnet;
use super::kernel::links::{self, Address, Interface};
use crate::error::Result;
use crate::function::{Context, FromValue, functions};

functions!(
    /// Gives each interface's state and addresses.
    ///
    /// CLI Example: `salt '*' network.interfaces`
    #[function("network.interfaces", Reads)]
    fn interfaces(_: &mut Context) -> Result<Map> {
        Ok(links::interfaces()?.iter().map(|it| (it.name.as_str(), describe(it))).collect())
    }

    /// Gives an interface's IPv4 addresses, with their netmasks.
    ///
    /// CLI Example: `salt '*' network.interface eth0`
    #[function("network.interface", Reads)]
    fn interface(_: &mut Context, iface: String) -> Result<Value> {
        about(&iface, |interface| describe(interface).remove_str("inet"))
    }

    /// Gives an interface's first IPv4 address.
    ///
    /// CLI Example: `salt '*' network.interface_ip eth0`
    #[function("network.interface_ip", Reads)]
    fn interface_ip(_: &mut Context, iface: String) -> Result<Value> {
        about(&iface, |interface| {
            interface.ip_addresses().find(IpAddr::is_ipv4).map(|address| address.to_string().into())
        })
    }

    /// Gives an interface's hardware address.
    ///
    /// CLI Example: `salt '*' network.hw_addr eth0`
    #[function("network.hw_addr" | "network.hwaddr", Reads)]
    fn hw_addr(_: &mut Context, iface: String) -> Result<Value> {
        about(&iface, |interface| interface.hardware_address.clone().map(Value::from))
    }

    /// Lists this host's IPv4 addresses. `interface` is one or more globs, and `type` is public or private.
    ///
    /// CLI Example: `salt '*' network.ip_addrs 'eth*' cidr=10.0.0.0/8`
    #[function("network.ip_addrs" | "network.ipaddrs", Reads)]
    fn ip_addrs(
        _: &mut Context,
        interface: Option<Globs>,
        #[default_to(false)] include_loopback: bool,
        cidr: Option<Subnet>,
        _type: Option<Reach>,
    ) -> Result<Value> {
        let is_wanted = |address: &IpAddr| {
            address.is_ipv4() && _type.is_none_or(|reach| reach.is_private == is_private(*address))
        };
        list(interface, include_loopback, cidr, is_wanted)
    }

    /// Lists this host's IPv6 addresses. `interface` is one or more globs.
    ///
    /// CLI Example: `salt '*' network.ip_addrs6 cidr=2001:db8::/32`
    #[function("network.ip_addrs6" | "network.ipaddrs6", Reads)]
    fn ip_addrs6(
        _: &mut Context,
        interface: Option<Globs>,
        #[default_to(false)] include_loopback: bool,
        cidr: Option<Subnet>,
    ) -> Result<Value> {
        list(interface, include_loopback, cidr, IpAddr::is_ipv6)
    }

    /// Lists the IPv4 networks that this host is in. With `verbose`, gives each one's netmask and size.
    ///
    /// CLI Example: `salt '*' network.ip_networks eth0 verbose=True`
    #[function("network.ip_networks", Reads)]
    fn ip_networks(
        _: &mut Context,
        interface: Option<Globs>,
        #[default_to(false)] include_loopback: bool,
        #[default_to(false)] verbose: bool,
    ) -> Result<Value> {
        networks(interface, include_loopback, verbose, IpAddr::is_ipv4)
    }

    /// Like `network.ip_networks`, for IPv6.
    ///
    /// CLI Example: `salt '*' network.ip_networks6`
    #[function("network.ip_networks6", Reads)]
    fn ip_networks6(
        _: &mut Context,
        interface: Option<Globs>,
        #[default_to(false)] include_loopback: bool,
        #[default_to(false)] verbose: bool,
    ) -> Result<Value> {
        networks(interface, include_loopback, verbose, IpAddr::is_ipv6)
    }

    /// Lists the IPv4 networks that this host is in, apart from loopback.
    ///
    /// CLI Example: `salt '*' network.subnets eth0`
    #[function("network.subnets", Reads)]
    fn subnets(_: &mut Context, interfaces: Option<Globs>) -> Result<Value> {
        networks(interfaces, false, false, IpAddr::is_ipv4)
    }

    /// Lists the IPv6 networks that this host is in, apart from loopback.
    ///
    /// CLI Example: `salt '*' network.subnets6`
    #[function("network.subnets6", Reads)]
    fn subnets6(_: &mut Context) -> Result<Value> {
        networks(None, false, false, IpAddr::is_ipv6)
    }

    /// Says whether this host has an address in a network, apart from loopback.
    ///
    /// CLI Example: `salt '*' network.in_subnet 10.0.0.0/8`
    #[function("network.in_subnet", Reads)]
    fn in_subnet(_: &mut Context, cidr: Subnet) -> Result<bool> {
        Ok(own_addresses(None, false)?.iter().any(|own| cidr.contains(own.addr())))
    }

    /// Lists the interfaces, or their aliases, with an IPv4 address that starts with a text.
    ///
    /// CLI Example: `salt '*' network.ifacestartswith 192.168.`
    #[function("network.ifacestartswith", Reads)]
    fn ifacestartswith(_: &mut Context, cidr: String) -> Result<Value> {
        let addresses = links::interfaces()?.into_iter().flat_map(|interface| interface.addresses);
        let found = addresses.filter(|it| !it.is_secondary && it.net.addr().to_string().starts_with(&cidr));
        Ok(found.filter_map(|address| address.label).collect())
    }
);

/// A list, or a text with commas.
pub struct Globs(Vec<Glob>);

#[derive(Clone, Copy)]
struct Reach {
    is_private: bool,
}

pub fn own_addresses(names: Option<Globs>, include_loopback: bool) -> Result<Vec<IpNet>> {
    let is_named = |name| names.as_ref().is_none_or(|globs| globs.0.iter().any(|glob| glob.matches(name)));
    let interfaces = links::interfaces()?;
    let addresses = interfaces.iter().filter(|it| is_named(&it.name)).flat_map(|it| &it.addresses);
    Ok(addresses.map(|it| it.net).filter(|net| include_loopback || !net.addr().is_loopback()).collect())
}

fn list(
    names: Option<Globs>,
    include_loopback: bool,
    subnet: Option<Subnet>,
    is_wanted: impl Fn(&IpAddr) -> bool,
) -> Result<Value> {
    let mut addresses: BTreeSet<_> =
        own_addresses(names, include_loopback)?.iter().map(IpNet::addr).collect();
    addresses.retain(|it| is_wanted(it) && subnet.as_ref().is_none_or(|subnet| subnet.admits(*it)));
    Ok(addresses.iter().map(IpAddr::to_string).collect())
}

fn networks(
    names: Option<Globs>,
    include_loopback: bool,
    verbose: bool,
    is_wanted: fn(&IpAddr) -> bool,
) -> Result<Value> {
    let own = own_addresses(names, include_loopback)?;
    let networks: BTreeSet<_> = own.iter().filter(|net| is_wanted(&net.addr())).map(IpNet::trunc).collect();
    if !verbose {
        return Ok(networks.iter().map(IpNet::to_string).collect());
    }
    let details = |net: &IpNet| {
        map! {
            "address" => net.addr().to_string(),
            "netmask" => net.netmask().to_string(),
            "num_addresses" => 2_i128.saturating_pow((net.max_prefix_len() - net.prefix_len()).into()),
            "prefixlen" => u32::from(net.prefix_len()),
        }
    };
    Ok(networks.iter().map(|net| (net.to_string(), details(net))).collect::<Map>().into())
}

/// Salt returns its complaint about an unknown interface, and templates look for that text.
fn about(name: &str, fact: impl Fn(&Interface) -> Option<Value>) -> Result<Value> {
    let interfaces = links::interfaces()?;
    if let Some(interface) = interfaces.iter().find(|interface| interface.name == name) {
        return Ok(fact(interface).unwrap_or("".into()));
    }
    let names: Vec<_> = interfaces.iter().map(|interface| interface.name.as_str()).collect();
    Ok(format!("Interface \"{name}\" not in available interfaces: \"{}\"", names.join("\", \"")).into())
}

fn describe(interface: &Interface) -> Map {
    let mut described = map! { "up" => interface.is_up };
    for (key, text) in [("parent", &interface.parent), ("hwaddr", &interface.hardware_address)] {
        text.iter().for_each(|text| described.set(key, text.as_str()));
    }
    let group = |address: &Address| match address.net {
        _ if address.is_secondary => "secondary",
        IpNet::V4(_) => "inet",
        IpNet::V6(_) => "inet6",
    };
    for key in ["inet", "secondary", "inet6"] {
        let members: Value = interface.addresses.iter().filter(|it| group(it) == key).map(entry).collect();
        if members.is_truthy() {
            described.set(key, members);
        }
    }
    described
}

fn entry(Address { net, broadcast, label, scope, is_secondary }: &Address) -> Map {
    let mut entry = if *is_secondary {
        map! { "type" => "inet" }
    } else {
        Map::new()
    };
    entry.set("address", net.addr().to_string());
    if net.addr().is_ipv4() {
        entry.set("netmask", net.netmask().to_string());
        entry.set("broadcast", broadcast.map(|address| address.to_string()));
        entry.set("label", label.as_deref());
    } else {
        let scope = match *scope {
            libc::RT_SCOPE_HOST => "host",
            libc::RT_SCOPE_LINK => "link",
            libc::RT_SCOPE_SITE => "site",
            _ => "global",
        };
        entry.set("prefixlen", net.prefix_len().to_string());
        entry.set("scope", scope);
    }
    entry
}

impl FromValue for Globs {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let texts = Vec::<String>::from_value(value)?;
        Ok(Self(texts.iter().flat_map(|text| text.split(',')).map(|glob| Glob::new(glob.trim())).collect()))
    }
}

impl FromValue for Reach {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value.as_str() {
            Some(word @ ("public" | "private")) => Ok(Self { is_private: word == "private" }),
            _ => Err("public or private"),
        }
    }
}
