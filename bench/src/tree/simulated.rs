//! A master whose syndics are not processes of their own.

use std::net::UdpSocket;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{Binaries, MASTER, Tree, domain};
use crate::sandbox::{self, LOOPBACK, START_TIMEOUT, Sandbox};

pub fn site_name(site: usize) -> String {
    format!("dc{}", site + 1)
}

pub fn syndic_id(site: usize) -> String {
    format!("syndic-{}", site + 1)
}

impl Tree {
    /// Only writes the master's config, so that its keys can be prepared.
    pub fn for_simulated_syndics(brine: &Path, syndics: usize) -> Result<Self> {
        let address = UdpSocket::bind((LOOPBACK, 0))?.local_addr()?;
        let mut sites = json!({"global": {"relays": {MASTER: address}}});
        for site in 0..syndics {
            // Nobody dials these.
            let relays = json!({syndic_id(site): format!("{}.invalid", syndic_id(site))});
            sites[site_name(site)] =
                json!({"parent": "global", "relays": relays, "minions": [format!("*.{}", domain(site))]});
        }
        let sandbox = Sandbox::new()?;
        let dir = sandbox.configure(MASTER, "master", json!({"id": MASTER, "interface": LOOPBACK}))?;
        sandbox::write_yaml(&dir.join("topology.yaml"), &json!({"sites": sites}))?;
        Ok(Self { sandbox, syndics: Vec::new(), brine: brine.to_owned(), binaries: Binaries::Shared })
    }

    /// Returns once it serves.
    pub fn start_master(&mut self) -> Result<()> {
        self.start_node(MASTER, &self.sandbox.dir(MASTER))?;
        self.sandbox.wait_for(START_TIMEOUT, || self.sites().map(drop))
    }
}
