//! The harness: a temporary folder of nodes, each with its own `root_dir`, on loopback or on a private network.

mod cas;
mod command;
mod http;
mod jobs;
mod mariadb;
mod namespace;
mod network;
mod node;
mod port;
mod postgres;
mod redis;
mod servers;
mod stock;
mod terminal;
mod wait;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::command::{Ran, Running, binary, in_repository, program};
pub use self::http::{Answer, Http};
pub use self::jobs::{HELD_JOB, MARKING_JOB, is_alive};
pub use self::mariadb::MariaDb;
use self::network::Network;
pub use self::node::Node;
use self::port::{TcpPort, UdpPort};
pub use self::postgres::Postgres;
pub use self::redis::Redis;
pub use self::stock::{RELEASES, Stock};
pub use self::terminal::Terminal;
pub use self::wait::{wait_for, wait_until};

const DEFAULT_QUIC_PORT: u16 = 4507;

/// Makes nodes. Keep it for as long as they run, since it holds their ports.
pub struct Fleet {
    folder: Arc<TempDir>,
    ports: Mutex<BTreeMap<String, UdpPort>>,
    stock_ports: Mutex<BTreeMap<String, [TcpPort; 2]>>,
    http_ports: Mutex<BTreeMap<String, TcpPort>>,
    network: Option<Network>,
    has_default_ports: bool,
    topology: Value,
    /// Config for every node.
    settings: Vec<(&'static str, Value)>,
}

/// A running master `top`, with the syndic `eu-1` of site `eu` under it and minions under that.
pub struct Region<const N: usize> {
    pub minions: [Node; N],
    pub syndic: Node,
    pub top: Node,
    pub fleet: Fleet,
}

impl<const N: usize> Region<N> {
    pub fn start(minions: [&str; N]) -> Self {
        Self::start_in(Fleet::new(), minions)
    }

    pub fn start_in(fleet: Fleet, minions: [&str; N]) -> Self {
        let fleet = fleet.site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
        let (top, syndic) = (fleet.relay("top").started(), fleet.relay("eu-1").started());
        top.accept(&["eu-1"]);
        let nodes = minions.map(|id| fleet.minion(id, "eu-1").started());
        top.admit(&minions);
        Self { minions: nodes, syndic, top, fleet }
    }
}

impl Fleet {
    /// Until a site is added, relays get no `topology.yaml`.
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("brine-e2e-").tempdir().unwrap();
        // Some tests run a node or a command as another user.
        fs_err::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
        Self {
            folder: Arc::new(folder),
            ports: Mutex::default(),
            stock_ports: Mutex::default(),
            http_ports: Mutex::default(),
            network: None,
            has_default_ports: false,
            topology: Value::Null,
            settings: Vec::new(),
        }
    }

    /// Each node gets a host of its own, on a network that nothing else can see.
    pub fn networked() -> Self {
        Self { network: Some(Network::new()), ..Self::new() }
    }

    /// Networked, with every port at its default, so that an address is all that a minion needs.
    pub fn with_default_ports() -> Self {
        Self { has_default_ports: true, ..Self::networked() }
    }

    /// Sets a key on every node that is made from now on.
    pub fn with(mut self, key: &'static str, value: impl Into<Value>) -> Self {
        self.settings.push((key, value.into()));
        self
    }

    /// A dead link is noticed soon.
    pub fn impatient(self) -> Self {
        self.with("keepalive_interval", 0.3).with("link_timeout", 3)
    }

    /// No link times out, nor is probed, before a test gives up.
    pub fn patient(self) -> Self {
        self.with("keepalive_interval", 250).with("link_timeout", 600)
    }

    pub fn network(&self) -> &Network {
        self.network.as_ref().expect("the fleet is on loopback")
    }

    pub fn site(mut self, name: &str, parent: Option<&str>, relays: &[&str]) -> Self {
        let relays: Value = relays.iter().map(|id| (*id, self.address(id))).collect();
        self.topology["sites"][name] = json!({ "relays": relays });
        if let Some(parent) = parent {
            self.topology["sites"][name]["parent"] = parent.into();
        }
        self
    }

    /// Sets a site's `minions`.
    pub fn claiming(mut self, site: &str, globs: &[&str]) -> Self {
        self.topology["sites"][site]["minions"] = globs.into();
        self
    }

    /// Sets a site's `stock_minions`.
    pub fn serving_stock(mut self, site: &str) -> Self {
        self.topology["sites"][site]["stock_minions"] = true.into();
        self
    }

    /// A relay that is not started yet.
    pub fn relay(&self, id: &str) -> Node {
        let node = self.node(id, "master");
        node.set("interface", self.ip(id).to_string()).set("quic_port", self.port(id));
        if !self.topology.is_null() {
            self.give_topology(&node);
        } else if self.network.is_none() {
            // Or else they would all want Salt's two ports on loopback.
            node.set("stock_minions", false);
        }
        node
    }

    /// A relay that is not started yet, and serves stock minions at [`Self::stock_addresses`].
    pub fn stock_relay(&self, id: &str) -> Node {
        let (requests, publications) = self.stock_addresses(id);
        let node = self.relay(id).with("stock_minions", true);
        node.with("ret_port", requests.port()).with("publish_port", publications.port())
    }

    /// Where the relay of this name takes requests, and where it publishes.
    pub fn stock_addresses(&self, name: &str) -> (SocketAddr, SocketAddr) {
        let mut ports = self.stock_ports.lock().unwrap();
        let ports = ports.entry(name.to_owned()).or_insert_with(|| [(); 2].map(|()| TcpPort::reserve()));
        ports.each_ref().map(|port| (self.ip(name), port.number()).into()).into()
    }

    /// A minion that is not started yet, whose `master` is the address of `relay`.
    pub fn minion(&self, id: &str, relay: &str) -> Node {
        self.node(id, "minion").with("master", self.address(relay))
    }

    /// A `salt-minion` that is not started yet, whose `master` is the address of `relay`.
    pub fn stock_minion(&self, id: &str, release: &'static str, relay: &str) -> Stock {
        let node = self.stock_node(id, "minion").with("master", self.ip(relay).to_string());
        Stock::new(node, release, &["salt-minion"])
    }

    /// A `salt-master` that is not started yet.
    pub fn stock_master(&self, id: &str, release: &'static str) -> Stock {
        Stock::new(self.stock_node(id, "master"), release, &["salt-master"])
    }

    /// A `salt-syndic` below `relay`, with the `salt-master` that it needs, neither started yet.
    pub fn stock_syndic(&self, id: &str, release: &'static str, relay: &str) -> Stock {
        let node = self.stock_node(id, "master").with("syndic_master", self.ip(relay).to_string());
        // Salt takes a syndic's id and keys from the minion's config.
        node.write("minion", &json!({"id": id, "root_dir": node.dir()}).to_string());
        Stock::new(node, release, &["salt-master", "salt-syndic"])
    }

    fn stock_node(&self, id: &str, config_file: &'static str) -> Node {
        assert!(self.has_default_ports, "stock Salt needs `Fleet::with_default_ports`");
        // Each attempt costs Salt far more than it costs a native node.
        Node::new(self.folder.clone(), id, config_file, Some(self.network().host(id).namespace))
            .with("acceptance_wait_time", 1)
    }

    fn node(&self, id: &str, config_file: &'static str) -> Node {
        let host = self.network.as_ref().map(|network| network.host(id).namespace);
        let node = Node::new(self.folder.clone(), id, config_file, host);
        self.settings.iter().fold(node, |node, (key, value)| node.with(key, value.clone()))
    }

    pub fn give_topology(&self, relay: &Node) {
        relay.write("topology.yaml", &format!("{:#}\n", self.topology));
    }

    /// The UDP port that is reserved under this name.
    pub fn port(&self, name: &str) -> u16 {
        if self.has_default_ports {
            return DEFAULT_QUIC_PORT;
        }
        self.ports.lock().unwrap().entry(name.to_owned()).or_insert_with(UdpPort::reserve).number()
    }

    pub fn address(&self, name: &str) -> String {
        format!("{}:{}", self.ip(name), self.port(name))
    }

    pub fn ip(&self, name: &str) -> Ipv4Addr {
        self.network.as_ref().map_or(Ipv4Addr::LOCALHOST, |network| network.host(name).ip)
    }

    /// A place for the test's own files.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

/// The items of a JSON list, or the keys of an object, in order of name.
#[track_caller]
pub fn names(value: &Value) -> Vec<String> {
    let mut names: Vec<_> = match value {
        Value::Array(items) => items.iter().map(|item| item.as_str().unwrap().to_owned()).collect(),
        Value::Object(entries) => entries.keys().cloned().collect(),
        other => panic!("expected a list or an object: {other}"),
    };
    names.sort();
    names
}
