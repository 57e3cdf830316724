//! The harness: a temporary folder of nodes, each with its own `root_dir` and only loopback addresses.

mod command;
mod jobs;
mod node;
mod port;
mod terminal;
mod wait;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::command::{Ran, Running, binary, program};
pub use self::jobs::{HELD_JOB, MARKING_JOB, is_alive};
pub use self::node::Node;
use self::port::Port;
pub use self::terminal::Terminal;
pub use self::wait::{wait_for, wait_until};

/// Makes nodes. Keep it for as long as they run, since it holds their ports.
pub struct Fleet {
    folder: Arc<TempDir>,
    ports: Mutex<BTreeMap<String, Port>>,
    topology: Value,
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
        let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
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
        Self { folder: Arc::new(folder), ports: Mutex::default(), topology: Value::Null }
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

    /// A relay that is not started yet.
    pub fn relay(&self, id: &str) -> Node {
        let node = Node::new(self.folder.clone(), id, "master");
        node.set("interface", "127.0.0.1").set("quic_port", self.port(id));
        if !self.topology.is_null() {
            self.give_topology(&node);
        }
        node
    }

    /// A minion that is not started yet, whose `master` is the address of `relay`.
    pub fn minion(&self, id: &str, relay: &str) -> Node {
        Node::new(self.folder.clone(), id, "minion").with("master", self.address(relay))
    }

    pub fn give_topology(&self, relay: &Node) {
        relay.write("topology.yaml", &format!("{:#}\n", self.topology));
    }

    /// The UDP port that is reserved under this name.
    pub fn port(&self, name: &str) -> u16 {
        self.ports.lock().unwrap().entry(name.to_owned()).or_insert_with(Port::reserve).number()
    }

    pub fn address(&self, name: &str) -> String {
        format!("127.0.0.1:{}", self.port(name))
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
