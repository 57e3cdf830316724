//! IP addresses as Python reads and classifies them, for filters and functions alike.

use std::net::IpAddr;

use ipnet::IpNet;

const PRIVATE: &str = "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
    192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 \
    ::/127 ::ffff:0:0/96 100::/64 2001::/23 2001:db8::/32 fc00::/7 fe80::/10";

/// `192.0.2.1`, `192.0.2.1/24` or `192.0.2.1/255.255.255.0`.
pub fn parse_network(text: &str) -> Option<IpNet> {
    let Some((address, prefix)) = text.split_once('/') else {
        return Some(text.parse::<IpAddr>().ok()?.into());
    };
    let length = prefix.parse().ok().or_else(|| ipnet::ipv4_mask_to_prefix(prefix.parse().ok()?).ok())?;
    IpNet::new(address.parse().ok()?, length).ok()
}

pub fn is_private(address: IpAddr) -> bool {
    is_within(address, PRIVATE)
}

pub(crate) fn is_within(address: IpAddr, networks: &str) -> bool {
    networks.split_whitespace().flat_map(str::parse::<IpNet>).any(|net| net.contains(&address))
}
