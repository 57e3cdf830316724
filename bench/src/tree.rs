//! A master and its syndics, as processes of the real binary.

pub mod lines;
pub mod regions;
pub mod simulated;

use std::net::{SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::process::{self, Finished};
use crate::salt::Ports;
use crate::sandbox::{self, LOOPBACK, START_TIMEOUT, Sandbox};

pub const MASTER: &str = "master";
pub const MINION: &str = "minion";

/// Counting a fleet takes the master time in proportion.
const POLL_PER_MINION: Duration = Duration::from_micros(15);

pub struct Tree {
    pub sandbox: Sandbox,
    /// By the index of the site.
    pub syndics: Vec<SocketAddr>,
    brine: PathBuf,
    binaries: Binaries,
}

#[derive(Clone, Copy)]
pub enum Binaries {
    Shared,
    /// Each node runs its own copy, so that none shares its code's pages with another.
    Copied,
}

/// The domain of a site's minions.
pub fn domain(site: usize) -> String {
    format!("dc{}.example.com", site + 1)
}

impl Tree {
    /// Returns once every syndic is linked. Settings are the defaults, but for paths, ports and `auto_accept`.
    pub fn start(brine: &Path, syndics: usize, binaries: Binaries) -> Result<Self> {
        // All are held until all are chosen, so that they differ.
        let sockets = (0..=syndics).map(|_| UdpSocket::bind((LOOPBACK, 0))).collect::<Result<Vec<_>, _>>()?;
        let mut addresses = sockets.iter().map(UdpSocket::local_addr).collect::<Result<Vec<_>, _>>()?;
        drop(sockets);
        let ids: Vec<_> = (1..=syndics).map(|number| format!("syndic-{number}")).collect();
        let mut topology = json!({"sites": {"global": {"relays": {MASTER: addresses.remove(0)}}}});
        for (site, (id, address)) in ids.iter().zip(&addresses).enumerate() {
            topology["sites"][format!("dc{}", site + 1)] = json!({"parent": "global", "relays": {id: address}, "minions": [format!("*.{}", domain(site))]});
        }

        let mut tree =
            Self { sandbox: Sandbox::new()?, syndics: addresses, brine: brine.to_owned(), binaries };
        tree.start_relay(MASTER, &topology)?;
        tree.sandbox.wait_for(START_TIMEOUT, || tree.sites().map(drop))?;
        for id in &ids {
            tree.start_relay(id, &topology)?;
            tree.accept(id)?;
        }
        tree.wait_for_links(&ids)?;
        Ok(tree)
    }

    /// A master, one syndic, and behind it one minion process, which is connected.
    pub fn with_one_minion(brine: &Path, id: &str, binaries: Binaries) -> Result<Self> {
        let mut tree = Self::start(brine, 1, binaries)?;
        let dir = tree.sandbox.configure(MINION, "minion", json!({"id": id, "master": tree.syndics[0]}))?;
        tree.start_node(MINION, &dir)?;
        tree.wait_for_minions(1, START_TIMEOUT)?;
        Ok(tree)
    }

    /// A master with no topology, which listens for stock minions.
    pub fn for_stock_minions(brine: &Path, ports: Ports) -> Result<Self> {
        let (sandbox, brine) = (Sandbox::new()?, brine.to_owned());
        let mut tree = Self { sandbox, syndics: Vec::new(), brine, binaries: Binaries::Copied };
        let quic_port = UdpSocket::bind((LOOPBACK, 0))?.local_addr()?.port();
        let settings = json!({
            "id": MASTER, "interface": LOOPBACK, "auto_accept": true,
            "quic_port": quic_port, "publish_port": ports.publish, "ret_port": ports.ret,
        });
        let dir = tree.sandbox.configure(MASTER, "master", settings)?;
        tree.start_node(MASTER, &dir)?;
        tree.sandbox.wait_for(START_TIMEOUT, || ports.check_listening())?;
        Ok(tree)
    }

    /// Runs the command line at the master.
    pub fn run(&self, args: &[&str]) -> Result<Finished> {
        Finished::run(process::command(&self.brine).args(args).arg("-c").arg(self.sandbox.dir(MASTER)))
    }

    /// The master and the syndics.
    pub fn relays(&self) -> Vec<(String, Pid)> {
        let is_relay = |(name, _): &(String, Pid)| self.sandbox.dir(name).join("master").exists();
        crate::rounds::watched(&self.sandbox).into_iter().filter(is_relay).collect()
    }

    /// `kill -9` for all at once, and a new start.
    pub fn restart_relays(&mut self) -> Result<()> {
        let relays = self.relays();
        relays.iter().try_for_each(|(_, pid)| kill(*pid, Signal::SIGKILL))?;
        self.sandbox.daemons.retain(|daemon| relays.iter().all(|(name, _)| *name != daemon.name));
        relays.iter().try_for_each(|(name, _)| self.start_node(name, &self.sandbox.dir(name)))
    }

    pub fn wait_for_minions(&self, count: usize, timeout: Duration) -> Result<()> {
        self.sandbox.wait_for(timeout, || {
            crate::interrupt::sleep(POLL_PER_MINION * count.try_into()?)?;
            let connected: u64 =
                self.sites()?.iter().filter_map(|site| site["minions_connected"].as_u64()).sum();
            ensure!(connected == count as u64, "{connected} of {count} minions are connected");
            Ok(())
        })
    }

    fn wait_for_links(&mut self, ids: &[String]) -> Result<()> {
        self.sandbox.wait_for(START_TIMEOUT, || {
            let sites = self.sites()?;
            let is_linked = |id: &String| sites.iter().any(|site| site["relays"][id]["reachable"] == true);
            ensure!(ids.iter().all(is_linked), "not every syndic is linked");
            Ok(())
        })?;
        // That the syndics waited to be accepted is no news.
        self.sandbox.daemons.iter_mut().for_each(|daemon| drop(daemon.read_log()));
        Ok(())
    }

    fn sites(&self) -> Result<Vec<Value>> {
        let tree = self.run(&["tree", "--out=json"])?.json()?;
        tree["sites"].as_array().cloned().context("`brine tree` lists no sites")
    }

    fn accept(&self, id: &str) -> Result<()> {
        self.sandbox.wait_for(START_TIMEOUT, || {
            let keys = self.run(&["key", "-L", "--out=json"])?.json()?;
            let is_pending = keys["minions_pre"].as_array().is_some_and(|ids| ids.contains(&id.into()));
            ensure!(is_pending, "{id} has not applied for a certificate");
            Ok(())
        })?;
        self.run(&["key", "-y", "-a", id])?.text().map(drop).with_context(|| format!("cannot accept {id}"))
    }

    fn start_relay(&mut self, id: &str, topology: &Value) -> Result<()> {
        let settings = json!({"id": id, "interface": LOOPBACK, "auto_accept": id == MASTER});
        let dir = self.sandbox.configure(id, "master", settings)?;
        sandbox::write_yaml(&dir.join("topology.yaml"), topology)?;
        self.start_node(id, &dir)
    }

    fn start_node(&mut self, name: &str, dir: &Path) -> Result<()> {
        let program = match self.binaries {
            Binaries::Shared => self.brine.clone(),
            Binaries::Copied => {
                let copy = dir.join("brine");
                fs_err::copy(&self.brine, &copy)?;
                copy
            }
        };
        self.sandbox.start(name, process::command(program).args(["node", "-c"]).arg(dir)).map(drop)
    }
}
