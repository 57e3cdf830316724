//! Interfaces, routes, bridges, the firewall and DNS.

mod addresses;
mod bridge;
mod dig;
mod dnsutil;
mod hostname;
mod hosts_line;
mod interfaces;
mod iptables;
pub mod kernel;
mod probes;
mod routes;
mod sockets;
mod zone;

use brine_value::Value;

use crate::function::{FromValue, Subject};

pub const SUBJECT: Subject = Subject {
    title: "Network",
    functions: &[
        interfaces::FUNCTIONS,
        addresses::FUNCTIONS,
        routes::FUNCTIONS,
        sockets::FUNCTIONS,
        probes::FUNCTIONS,
        hostname::FUNCTIONS,
        bridge::FUNCTIONS,
        iptables::FUNCTIONS,
        dig::FUNCTIONS,
        dnsutil::FUNCTIONS,
        zone::FUNCTIONS,
    ],
    states: &[iptables::states::STATES],
};

/// A name or an address that no program takes for an option. Those of `dig` start with `+` and `@` too.
struct HostName(String);

impl FromValue for HostName {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        let is_valid = |name: &String| {
            !name.is_empty()
                && !name.starts_with(['-', '%'])
                && name.chars().all(|c| c.is_alphanumeric() || "-_.:%*/".contains(c))
        };
        Option::<String>::from_value(value)?.filter(is_valid).map(Self).ok_or("a host name or an address")
    }
}
