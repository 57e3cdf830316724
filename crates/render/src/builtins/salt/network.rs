//! The filters for IP addresses.

use ipnet::IpNet;

use crate::addresses::{is_private, is_within, parse_network};
use crate::builtins::{Args, Builtin};
use crate::error::{Result, fault};
use crate::limits::{MAX_ITEMS, check_items};
use crate::object::arithmetic::Operator;
use crate::object::{Dict, Obj};

const RESERVED: &str = "240.0.0.0/4 ::/3 4000::/2 8000::/2 c000::/3 e000::/4 f000::/5 f800::/6 fe00::/9";

pub const FILTERS: &[Builtin] = &[
    Builtin("is_ip", "options", |_, value, args| Ok(accepted(value, None, args)?.is_some().into())),
    Builtin("is_ipv4", "options", |_, value, args| Ok(accepted(value, Some(4), args)?.is_some().into())),
    Builtin("is_ipv6", "options", |_, value, args| Ok(accepted(value, Some(6), args)?.is_some().into())),
    Builtin("ipaddr", "options", |_, value, args| each(value, None, args, Address::text)),
    Builtin("ipv4", "options", |_, value, args| each(value, Some(4), args, Address::text)),
    Builtin("ipv6", "options", |_, value, args| each(value, Some(6), args, Address::text)),
    Builtin("ip_host", "options version", |_, value, args| {
        describe(value, args, |address| Ok(address.net.to_string().into()))
    }),
    Builtin("network_size", "options version", |_, value, args| {
        describe(value, args, |Address { net, .. }| {
            Operator::Power.apply(&Obj::Int(2), &Obj::Int((net.max_prefix_len() - net.prefix_len()).into()))
        })
    }),
    Builtin("network_hosts", "options version", |_, value, args| {
        describe(value, args, |Address { net, .. }| {
            // In IPv6, the first address is the routers'.
            let hosts = || net.hosts().skip((net.addr().is_ipv6() && net.prefix_len() < 127).into());
            check_items(hosts().take(MAX_ITEMS + 1).count())?;
            Ok(hosts().map(|host| host.to_string()).collect())
        })
    }),
    Builtin("ipwrap", "", |_, value, _| {
        let wrap = |item: &Obj| match item
            .as_str()
            .filter(|text| Address::parse(text).is_some_and(|address| address.version() == 6))
        {
            Some(text) => format!("[{text}]").into(),
            None => item.clone(),
        };
        Ok(if let Obj::Seq(seq) = value { seq.to_vec().iter().map(wrap).collect() } else { wrap(value) })
    }),
    Builtin("filter_by_networks", "networks", |_, values, args| {
        let Some(networks) = args.given("networks") else { return Ok(values.clone()) };
        let Obj::Dict(interfaces) = values else { return within(values, networks) };
        let entries = interfaces
            .to_vec()
            .into_iter()
            .map(|(name, addresses)| Ok((name, within(&addresses, networks)?)));
        Ok(Dict::of(entries.collect::<Result<Vec<_>>>()?).into())
    }),
    Builtin("mac_str_to_bytes", "", |_, mac, _| {
        let bytes =
            hex::decode(mac.expect_str()?.replace([':', '-'], "")).ok().filter(|bytes| bytes.len() == 6);
        Ok(Obj::Bytes(bytes.ok_or_else(|| fault!("Invalid MAC address"))?.into()))
    }),
];

struct Address {
    net: IpNet,
    has_prefix: bool,
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        Some(Self { net: parse_network(text)?, has_prefix: text.contains('/') })
    }

    fn version(&self) -> i128 {
        if self.net.addr().is_ipv4() { 4 } else { 6 }
    }

    fn text(self) -> Result<Obj> {
        Ok(if self.has_prefix { self.net.to_string() } else { self.net.addr().to_string() }.into())
    }

    fn is(&self, option: &str) -> bool {
        let address = self.net.addr();
        let is_in = |networks| is_within(address, networks);
        match option.trim() {
            "global" | "public" => !is_private(address),
            "private" => is_private(address),
            "reserved" => is_in(RESERVED),
            "link-local" | "linklocal" | "link_local" | "ll" => is_in("169.254.0.0/16 fe80::/10"),
            "site-local" | "site_local" | "sl" => is_in("fec0::/10"),
            "loopback" | "lo" => address.is_loopback(),
            "multicast" => address.is_multicast(),
            "unspecified" => address.is_unspecified(),
            _ => true,
        }
    }
}

fn accepted(value: &Obj, version: Option<i128>, args: &Args) -> Result<Option<Address>> {
    let (address, options) =
        (value.defined()?.as_str().and_then(Address::parse), args.str_or("options", "")?);
    Ok(address.filter(|address| {
        version.is_none_or(|version| version == address.version())
            && options.split(',').all(|option| address.is(option))
    }))
}

/// Converts an address, or those in a list with IPv4 first.
fn each(value: &Obj, version: Option<i128>, args: &Args, convert: fn(Address) -> Result<Obj>) -> Result<Obj> {
    let Obj::Seq(seq) = value else { return accepted(value, version, args)?.map_or(Ok(Obj::None), convert) };
    let addresses = seq.to_vec().into_iter().filter_map(|item| accepted(&item, version, args).transpose());
    let mut addresses = addresses.collect::<Result<Vec<_>>>()?;
    addresses.sort_by_key(Address::version);
    let mut total = 0;
    let bounded = |address| {
        let converted = convert(address)?;
        total += converted.as_list().map_or(1, |list| list.len());
        check_items(total).map(|()| converted)
    };
    addresses.into_iter().map(bounded).collect()
}

fn describe(value: &Obj, args: &Args, convert: fn(Address) -> Result<Obj>) -> Result<Obj> {
    let described = each(value, args.given("version").and_then(Obj::as_int), args, convert)?;
    Ok(if described.is_true()? { described } else { Obj::None })
}

fn within(addresses: &Obj, networks: &Obj) -> Result<Obj> {
    let parse = |value: &Obj| {
        let text = value.expect_str()?;
        Ok(Address::parse(text)
            .ok_or_else(|| fault!("'{text}' does not appear to be an IPv4 or IPv6 address"))?
            .net)
    };
    let (networks, mut kept) =
        (networks.items()?.iter().map(parse).collect::<Result<Vec<IpNet>>>()?, Vec::new());
    for address in addresses.items()? {
        let parsed = parse(&address)?;
        kept.extend(networks.iter().filter(|network| network.contains(&parsed)).map(|_| address.clone()));
        check_items(kept.len())?;
    }
    Ok(Obj::list(kept))
}
