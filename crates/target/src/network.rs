use std::net::{IpAddr, Ipv4Addr};

use brine_value::Value;
use ipnet::IpNet;

use crate::Error;
use crate::error::quote;
use crate::fact::Fact;
use crate::facts::Test;

/// An address or subnet, looked for in the `ipv4` or `ipv6` grain.
#[derive(Debug)]
pub(crate) struct Network(IpNet);

impl Network {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let invalid = |reason| Error::Network { text: quote(text), reason };
        let network = parse_network(text)
            .ok_or_else(|| invalid("expected a form like 192.0.2.7, 192.0.2.0/24 or 2001:db8::/32".into()))?;
        if network != network.trunc() {
            return Err(invalid(format!("it has host bits set; did you mean {}?", network.trunc())));
        }
        Ok(Self(network))
    }

    pub fn grain_name(&self) -> &'static str {
        if self.0.addr().is_ipv4() { "ipv4" } else { "ipv6" }
    }

    pub fn contains_any(&self, grain: &Value) -> bool {
        let items = grain.one_or_many();
        items.iter().filter_map(|item| parse_address(item.as_str()?)).any(|address| self.0.contains(&address))
    }
}

impl Test for Network {
    fn concerns(&self, name: &Value) -> bool {
        name.as_str() == Some(self.grain_name())
    }

    fn passes(&self, _: &Value, fact: &Fact) -> Result<bool, Error> {
        Ok(self.contains_any(&fact.unpack()?))
    }
}

/// Like Python, takes a prefix length, a netmask or a host mask after the slash.
fn parse_network(text: &str) -> Option<IpNet> {
    let Some((address, mask)) = text.split_once('/') else { return parse_address(text).map(IpNet::from) };
    let address = parse_address(address)?;
    match mask.parse::<Ipv4Addr>() {
        Ok(mask) if address.is_ipv4() => {
            [mask, !mask].into_iter().find_map(|mask| IpNet::with_netmask(address, mask.into()).ok())
        }
        _ => IpNet::new(address, mask.parse().ok()?).ok(),
    }
}

/// Drops an IPv6 zone, as in `fe80::1%eth0`.
fn parse_address(text: &str) -> Option<IpAddr> {
    match text.split_once('%') {
        Some((address, _zone)) => address.parse().ok().map(IpAddr::V6),
        None => text.parse().ok(),
    }
}
