//! Where a node listens, whom it dials, and how it knows them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use brine_proto::{Address, Fingerprint, NodeId, Role};

use super::folder::Folder;
use super::settings::Settings;
use crate::problem::Report;

/// Where Salt's minions dial. Config written for Salt means the same master by it.
const SALT_PORT: u16 = 4506;
const MIN_KEEPALIVE_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Links {
    pub listen: SocketAddr,
    pub masters: Vec<Address>,
    pub master_finger: Option<Fingerprint>,
    pub join_token: Option<String>,
    pub keepalive_interval: Duration,
    pub link_timeout: Duration,
}

impl Links {
    pub fn read(folder: &Folder, id: &NodeId, role: Role, report: &mut Report) -> Self {
        // Salt's syndic joins its master with the minion's settings, so they may stand in that file.
        let (fallback_finger, fallback_token) = match role {
            Role::Syndic => credentials(&mut Settings::new(&folder.minion, report)),
            Role::Master | Role::Minion => (None, None),
        };
        let mut settings = Settings::new(folder.options_for(role), report);
        let (master_finger, join_token) = credentials(&mut settings);

        let quic_port = settings.integer("quic_port", 1..=u16::MAX).unwrap_or(Address::DEFAULT_PORT);
        let own_address = folder.topology.as_ref().and_then(|tree| tree.site_of_relay(id)?.address_of(id));
        let masters = match (role, &folder.topology) {
            (Role::Minion, _) => addresses(&mut settings, "master", quic_port)
                .unwrap_or_else(|| vec![Address { host: "salt".to_owned(), port: quic_port }]),
            (_, Some(topology)) => topology.parents_of(id),
            (_, None) => addresses(&mut settings, "syndic_master", quic_port).unwrap_or_default(),
        };
        let (keepalive_interval, link_timeout) = timing(&mut settings);
        Self {
            listen: SocketAddr::new(interface(&mut settings), own_address.map_or(quic_port, |own| own.port)),
            masters,
            master_finger: master_finger.or(fallback_finger),
            join_token: join_token.or(fallback_token),
            keepalive_interval,
            link_timeout,
        }
    }
}

fn credentials(settings: &mut Settings) -> (Option<Fingerprint>, Option<String>) {
    let hint = "copy the fingerprint that `brine key -F` prints at the master";
    let finger = settings.parsed("syndic_finger", hint).or(settings.parsed("master_finger", hint));
    (finger, settings.text("join_token"))
}

fn interface(settings: &mut Settings) -> IpAddr {
    let address = settings.text("interface").and_then(|text| match text.trim_matches(['[', ']']) {
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        text => text.parse().ok().or_else(|| {
            let hint =
                "give an address of this host, 0.0.0.0 for all, or '::' for IPv6; the port is `quic_port`";
            settings.refuse("interface", format!("must be an IP address, and `{text}` is not one"), hint)
        }),
    });
    address.unwrap_or(Ipv4Addr::UNSPECIFIED.into())
}

fn timing(settings: &mut Settings) -> (Duration, Duration) {
    let interval =
        settings.period("keepalive_interval", MIN_KEEPALIVE_INTERVAL).unwrap_or(Duration::from_secs(4));
    let timeout = settings.period("link_timeout", Duration::ZERO).unwrap_or(Duration::from_secs(9));
    if timeout <= 2 * interval {
        let key =
            if settings.value("link_timeout").is_some() { "link_timeout" } else { "keepalive_interval" };
        let complaint = "would let one lost keep-alive close a link";
        let hint =
            format!("`link_timeout` ({timeout:?}) must exceed twice `keepalive_interval` ({interval:?})");
        settings.refuse::<()>(key, complaint, hint);
    }
    (interval, timeout)
}

/// Reads a host, hosts separated by commas, or a list of either.
fn addresses(settings: &mut Settings, key: &str, quic_port: u16) -> Option<Vec<Address>> {
    let hint = "give HOST or HOST:PORT, or a list of them";
    let value = settings.value(key)?;
    let mut addresses = Vec::new();
    for item in value.one_or_many() {
        let hosts = item.as_str().or_else(|| settings.wrong_type(key, item, "a host", hint))?;
        for text in hosts.split(',').map(str::trim).filter(|text| !text.is_empty()) {
            match text.parse::<Address>() {
                Ok(Address { host, port }) => {
                    let port = if names_port(text) && port != SALT_PORT { port } else { quic_port };
                    let address = Address { host, port };
                    if !addresses.contains(&address) {
                        addresses.push(address);
                    }
                }
                Err(error) => return settings.refuse(key, format!("is wrong: {error}"), hint),
            }
        }
    }
    // An empty `syndic_master` is how Salt's config says that there is none.
    if addresses.is_empty() && (key == "master" || value.is_truthy()) {
        return settings.refuse(key, "names no host", hint);
    }
    Some(addresses)
}

fn names_port(address: &str) -> bool {
    address.contains(':') && !address.ends_with(']') && address.parse::<Ipv6Addr>().is_err()
}
