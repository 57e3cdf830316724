//! Interfaces, their addresses and their neighbours.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::IpAddr;

use ipnet::IpNet;

use super::netlink::{Message, dump, ip_address};

/// The sizes of `ifinfomsg`, `ifaddrmsg` and `ndmsg`.
const LINK_BYTES: usize = 16;
const ADDRESS_BYTES: usize = 8;
const NEIGHBOUR_BYTES: usize = 12;

const IFLA_BR_STP_STATE: u16 = 5;
const IFLA_BR_BRIDGE_ID: u16 = 11;

pub struct Interface {
    pub index: u32,
    pub name: String,
    pub is_up: bool,
    pub hardware_address: Option<String>,
    /// What `ip link` prints after the `@`: a VLAN's device, or the other end of a veth pair.
    pub parent: Option<String>,
    /// The index of the bridge or bond that it is a port of.
    pub master: Option<u32>,
    pub bridge: Option<Bridge>,
    /// IPv4 first.
    pub addresses: Vec<Address>,
}

pub struct Bridge {
    pub id: String,
    pub has_stp: bool,
}

pub struct Address {
    pub net: IpNet,
    pub broadcast: Option<IpAddr>,
    pub label: Option<String>,
    pub scope: u8,
    /// An IPv4 address in the subnet of an earlier one.
    pub is_secondary: bool,
}

pub struct Neighbour {
    pub address: IpAddr,
    pub hardware_address: String,
}

impl Interface {
    pub fn ip_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().map(|address| address.net.addr())
    }
}

/// In the order of their indexes.
pub fn interfaces() -> io::Result<Vec<Interface>> {
    let links = dump(libc::RTM_GETLINK, LINK_BYTES)?;
    let names: HashMap<_, _> =
        links.iter().filter_map(|link| Some((link.word(4), link.text(&[libc::IFLA_IFNAME])?))).collect();
    let mut interfaces: BTreeMap<_, _> =
        links.iter().filter_map(|link| interface(link, &names)).map(|it| (it.index, it)).collect();
    for message in dump(libc::RTM_GETADDR, ADDRESS_BYTES)? {
        if let Some(interface) = interfaces.get_mut(&message.word(4)) {
            interface.addresses.extend(address(&message));
        }
    }
    Ok(interfaces.into_values().collect())
}

/// Those whose hardware address is known.
pub fn neighbours() -> io::Result<Vec<Neighbour>> {
    let neighbour = |message: &Message| {
        let address =
            message.address(libc::NDA_DST).filter(|_| message.half_word(8) & !libc::NUD_NOARP != 0)?;
        Some(Neighbour {
            address,
            hardware_address: hardware_address(message.attribute(&[libc::NDA_LLADDR])?),
        })
    };
    Ok(dump(libc::RTM_GETNEIGH, NEIGHBOUR_BYTES)?.iter().filter_map(neighbour).collect())
}

fn interface(link: &Message, names: &HashMap<u32, String>) -> Option<Interface> {
    let is_parent_here = link.attribute(&[libc::IFLA_LINK_NETNSID]).is_none();
    let parent = |index| match names.get(&index).filter(|_| is_parent_here) {
        Some(name) => name.clone(),
        None if index == 0 => "NONE".into(),
        None => format!("if{index}"),
    };
    let is_bridge = link.text(&[libc::IFLA_LINKINFO, libc::IFLA_INFO_KIND]).is_some_and(|it| it == "bridge");
    Some(Interface {
        index: link.word(4),
        name: link.text(&[libc::IFLA_IFNAME])?,
        is_up: link.word(8) & libc::IFF_UP as u32 != 0,
        hardware_address: link.attribute(&[libc::IFLA_ADDRESS]).map(hardware_address),
        parent: link.number(&[libc::IFLA_LINK]).map(parent),
        master: link.number(&[libc::IFLA_MASTER]),
        bridge: is_bridge.then(|| bridge(link)),
        addresses: Vec::new(),
    })
}

fn bridge(link: &Message) -> Bridge {
    let path = |kind| [libc::IFLA_LINKINFO, libc::IFLA_INFO_DATA, kind];
    let id = link.attribute(&path(IFLA_BR_BRIDGE_ID)).and_then(|id| id.split_at_checked(2));
    let (priority, address) = id.unwrap_or_default();
    Bridge {
        id: format!("{}.{}", hex::encode(priority), hex::encode(address)),
        has_stp: link.number(&path(IFLA_BR_STP_STATE)).is_some_and(|state| state != 0),
    }
}

fn address(message: &Message) -> Option<Address> {
    // On a point-to-point link, `IFA_ADDRESS` is the peer's, and the prefix length is about that.
    let (local, peer) = (message.address(libc::IFA_LOCAL), message.address(libc::IFA_ADDRESS));
    let own = local.or(peer)?;
    let has_peer = peer.is_some_and(|peer| peer != own);
    Some(Address {
        net: if has_peer { own.into() } else { IpNet::new(own, message.byte(1)).ok()? },
        broadcast: message.address(libc::IFA_BROADCAST),
        label: message.text(&[libc::IFA_LABEL]),
        scope: message.byte(3),
        is_secondary: own.is_ipv4() && u32::from(message.byte(2)) & libc::IFA_F_SECONDARY != 0,
    })
}

/// That of a tunnel is an IP address.
fn hardware_address(bytes: &[u8]) -> String {
    let octets = || bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":");
    ip_address(bytes).map_or_else(octets, |address| address.to_string())
}
