//! Trees with a [`Line`] to the master, to count or delay what crosses it.

use std::net::{SocketAddr, UdpSocket};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Binaries, MASTER, Tree, domain};
use crate::line::Line;
use crate::process;
use crate::sandbox::{LOOPBACK, START_TIMEOUT, Sandbox};

pub const SYNDIC: &str = "syndic";
const LOAD: &str = "load";

impl Tree {
    /// A master with no topology. Minions dial its address, or else the line.
    pub fn lone_master(brine: &Path, mut settings: Value) -> Result<(Self, SocketAddr, Line)> {
        let ([address], line) = lay_line()?;
        let mut tree = Self::without_nodes(brine)?;
        settings["id"] = MASTER.into();
        settings["interface"] = LOOPBACK.into();
        settings["quic_port"] = address.port().into();
        settings["auto_accept"] = true.into();
        settings["stock_minions"] = false.into();
        let dir = tree.sandbox.configure(MASTER, "master", settings)?;
        tree.start_node(MASTER, &dir)?;
        tree.sandbox.wait_for(START_TIMEOUT, || tree.sites().map(drop))?;
        Ok((tree, address, line))
    }

    /// A master, and one syndic that is linked to it through the line.
    pub fn with_syndic_on_line(brine: &Path) -> Result<(Self, Line)> {
        let ([master, syndic], line) = lay_line()?;
        let topology = |master: SocketAddr| {
            json!({"sites": {
                "global": {"relays": {MASTER: master}},
                "dc1": {"parent": "global", "relays": {SYNDIC: syndic}, "minions": [format!("*.{}", domain(0))]},
            }})
        };
        let mut tree = Self { syndics: vec![syndic], ..Self::without_nodes(brine)? };
        tree.start_relay(MASTER, &topology(master))?;
        tree.sandbox.wait_for(START_TIMEOUT, || tree.sites().map(drop))?;
        tree.start_relay(SYNDIC, &topology(line.address))?;
        tree.accept(SYNDIC)?;
        tree.wait_for_links(&[SYNDIC.into()])?;
        Ok((tree, line))
    }

    /// Starts a minion process, whose folder is named by its id.
    pub fn add_minion(&mut self, id: &str, parent: SocketAddr) -> Result<()> {
        let dir = self.sandbox.configure(id, "minion", json!({"id": id, "master": parent}))?;
        self.start_node(id, &dir)
    }

    /// Starts a load generator. Its minions' files are in the folder returned, which is in memory.
    pub fn add_load(&mut self, minions: usize) -> Result<TempDir> {
        let dir = self.sandbox.configure(LOAD, "minion", json!({"id": LOAD, "master": LOOPBACK}))?;
        let files = tempfile::Builder::new().prefix("brine-bench-").tempdir_in("/dev/shm")?;
        fs_err::os::unix::fs::symlink(files.path(), dir.join("minions"))?;
        let mut generator = process::worker("load")?;
        generator.arg(dir).arg(minions.to_string()).args(self.syndics.iter().map(ToString::to_string));
        self.sandbox.start(LOAD, &mut generator)?;
        Ok(files)
    }

    pub fn empty_file_cache(&self, id: &str) -> Result<()> {
        Ok(fs_err::remove_dir_all(self.sandbox.dir(id).join("var/cache/brine/files"))?)
    }

    fn without_nodes(brine: &Path) -> Result<Self> {
        let (sandbox, brine) = (Sandbox::new()?, brine.to_owned());
        Ok(Self { sandbox, syndics: Vec::new(), brine, binaries: Binaries::Shared })
    }
}

/// Free addresses, and a line to the first. All are held until the line has its port, so that all differ.
fn lay_line<const N: usize>() -> Result<([SocketAddr; N], Line)> {
    let sockets = (0..N).map(|_| UdpSocket::bind((LOOPBACK, 0))).collect::<Result<Vec<_>, _>>()?;
    let addresses = sockets.iter().map(UdpSocket::local_addr).collect::<Result<Vec<_>, _>>()?;
    Ok((std::array::from_fn(|index| addresses[index]), Line::to(addresses[0])?))
}
