//! `network`: arithmetic on addresses.

use std::net::IpAddr;

use brine_render::addresses::parse_network;
use brine_value::{Map, Value, map};
use ipnet::IpNet;

use crate::error::{Error, Result};
use crate::function::{Context, FromValue, functions};

functions!(
    /// Says whether an address, or any in a list, is in a network.
    ///
    /// CLI Example: `salt '*' network.ip_in_subnet 10.1.2.3 10.0.0.0/8`
    #[function("network.ip_in_subnet", Instant)]
    fn ip_in_subnet(_: &mut Context, ip_addr: Vec<Ip>, cidr: Subnet) -> Result<bool> {
        Ok(ip_addr.iter().any(|address| cidr.contains(address.0)))
    }

    /// Gives the network of an address with a netmask or a prefix length.
    ///
    /// CLI Example: `salt '*' network.calc_net 10.1.2.3 255.255.0.0`
    #[function("network.calc_net", Instant)]
    fn calc_net(_: &mut Context, ip_addr: String, netmask: Option<String>) -> Result<String> {
        let text = netmask.map_or_else(|| ip_addr.clone(), |netmask| format!("{ip_addr}/{netmask}"));
        Ok(network(&text)?.trunc().to_string())
    }

    /// Gives a network's first address, netmask and broadcast address.
    ///
    /// CLI Example: `salt '*' network.convert_cidr 10.1.0.0/16`
    #[function("network.convert_cidr", Instant)]
    fn convert_cidr(_: &mut Context, cidr: String) -> Result<Map> {
        let net = network(&cidr)?;
        Ok(map! {
            "network" => net.network().to_string(),
            "netmask" => net.netmask().to_string(),
            "broadcast" => net.broadcast().to_string(),
        })
    }

    /// Says whether an address is in a range that the internet does not route.
    ///
    /// CLI Example: `salt '*' network.is_private 10.1.2.3`
    #[function("network.is_private", Instant)]
    fn is_private(_: &mut Context, ip_addr: Ip) -> Result<bool> {
        Ok(brine_render::addresses::is_private(ip_addr.0.to_canonical()))
    }

    /// Says whether an address is a loopback address.
    ///
    /// CLI Example: `salt '*' network.is_loopback 127.0.0.1`
    #[function("network.is_loopback", Instant)]
    fn is_loopback(_: &mut Context, ip_addr: Ip) -> Result<bool> {
        Ok(ip_addr.0.is_loopback())
    }

    /// Gives the name of an address's PTR record.
    ///
    /// CLI Example: `salt '*' network.reverse_ip 10.1.2.3`
    #[function("network.reverse_ip", Instant)]
    fn reverse_ip(_: &mut Context, ip_addr: Ip) -> Result<String> {
        let (labels, zone): (Vec<_>, _) = match ip_addr.0 {
            IpAddr::V4(address) => (address.octets().iter().rev().map(u8::to_string).collect(), "in-addr"),
            IpAddr::V6(address) => {
                (hex::encode(address.octets()).chars().rev().map(String::from).collect(), "ip6")
            }
        };
        Ok(format!("{}.{zone}.arpa", labels.join(".")))
    }

    /// Gives an address in hex, as PXE names its files.
    ///
    /// CLI Example: `salt '*' network.iphexval 10.1.2.3`
    #[function("network.iphexval", Instant)]
    fn iphexval(_: &mut Context, ip: String) -> Result<String> {
        let octets = ip.split('.').map(str::parse).collect::<std::result::Result<Vec<u8>, _>>();
        octets.map(hex::encode_upper).map_err(|_| Error::Invocation("ip must be an IPv4 address".into()))
    }
);

pub struct Ip(pub IpAddr);

/// As in Salt, one that is malformed or has host bits set contains nothing.
pub struct Subnet {
    net: Option<IpNet>,
    is_blank: bool,
}

impl Subnet {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.net.is_some_and(|net| net.contains(&address))
    }

    /// As a filter, which an empty text turns off.
    pub fn admits(&self, address: IpAddr) -> bool {
        self.is_blank || self.contains(address)
    }
}

pub fn network(text: &str) -> Result<IpNet> {
    parse_network(text)
        .ok_or_else(|| Error::Invocation(format!("'{text}' does not appear to be an IPv4 or IPv6 network")))
}

impl FromValue for Ip {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let text = String::from_value(value)?;
        let without_zone = text.split('%').next().unwrap_or_default();
        without_zone.parse().map(Self).map_err(|_| "an IPv4 or IPv6 address")
    }
}

impl FromValue for Subnet {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let is_blank = !value.is_truthy();
        let net = parse_network(&String::from_value(value)?).filter(|net| *net == net.trunc());
        Ok(Self { net, is_blank })
    }
}
