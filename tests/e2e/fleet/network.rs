//! Hosts on one bridge, each in a namespace of its own, with no way out to any other network.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use super::namespace::Namespace;

/// A host drops what comes from the addresses in the set `cut`. So a sender gets no error, as on a real WAN.
const FIREWALL: &str = "add table ip faults
add set ip faults cut { type ipv4_addr; }
add chain ip faults input { type filter hook input priority 0; }
add rule ip faults input ip saddr @cut drop";

pub struct Network {
    switch: Namespace,
    hosts: Mutex<BTreeMap<String, Host>>,
}

#[derive(Clone)]
pub struct Host {
    pub namespace: Arc<Namespace>,
    pub ip: Ipv4Addr,
}

impl Network {
    pub fn new() -> Self {
        let switch = Namespace::new();
        switch.run("ip link add name switch up type bridge");
        Self { switch, hosts: Mutex::default() }
    }

    /// The host of this name, which is made when first asked for.
    pub fn host(&self, name: &str) -> Host {
        let mut hosts = self.hosts.lock().unwrap();
        let number = hosts.len() as u8 + 1;
        hosts.entry(name.to_owned()).or_insert_with(|| self.plug_in(number)).clone()
    }

    fn plug_in(&self, number: u8) -> Host {
        let (namespace, ip) = (self.switch.sibling(), Ipv4Addr::new(192, 0, 2, number));
        let pid = namespace.pid();
        self.switch.run(&format!(
            "ip link add name port{number} up master switch type veth peer name eth0 netns {pid}"
        ));
        namespace.run(&format!(
            "ip link set lo up; ip address add {ip}/24 dev eth0; ip link set eth0 up; nft '{FIREWALL}'"
        ));
        Host { namespace: namespace.into(), ip }
    }

    /// No packet passes between the two groups.
    pub fn cut(&self, these: &[&str], those: &[&str]) {
        self.cut_one_way(these, those);
        self.cut_one_way(those, these);
    }

    pub fn cut_one_way(&self, from: &[&str], to: &[&str]) {
        let senders: Vec<_> = from.iter().map(|name| self.host(name).ip.to_string()).collect();
        for name in to {
            self.host(name)
                .namespace
                .run(&format!("nft 'add element ip faults cut {{ {} }}'", senders.join(",")));
        }
    }

    pub fn heal(&self) {
        self.hosts
            .lock()
            .unwrap()
            .values()
            .for_each(|host| host.namespace.run("nft flush set ip faults cut"));
    }

    /// Gives the host a new address in place of its old one.
    pub fn renumber(&self, name: &str) {
        let mut hosts = self.hosts.lock().unwrap();
        let Host { namespace, ip } = hosts.get_mut(name).unwrap();
        *ip = Ipv4Addr::from_bits(ip.to_bits() + 100);
        namespace.run(&format!("ip -4 address flush dev eth0; ip address add {ip}/24 dev eth0"));
    }
}
