//! A tree to do harm to: its nodes can be killed and started again, and its sites cut off from the master.

use std::net::{SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{Binaries, MASTER, Tree, domain};
use crate::process::{self, Finished};
use crate::sandbox::{self, LOOPBACK, START_TIMEOUT, Sandbox};
use crate::wan::Wan;

pub struct Regions {
    pub tree: Tree,
    /// Site by site.
    pub syndic_ids: Vec<String>,
    /// By site: its way to the master.
    wans: Vec<(Wan, Arc<Mutex<Way>>)>,
    settings: Value,
}

#[derive(Clone, Copy)]
enum Way {
    Cut,
    Open { first_packet: Option<Instant> },
}

impl Regions {
    /// Returns once every syndic is linked. Every node gets `settings`.
    pub fn start(brine: &Path, sites: usize, syndics_per_site: usize, settings: Value) -> Result<Self> {
        // All are held until the forwarders have their ports too, so that all differ.
        let sockets = (0..=sites * syndics_per_site).map(|_| UdpSocket::bind((LOOPBACK, 0)));
        let sockets = sockets.collect::<Result<Vec<_>, _>>()?;
        let mut addresses = sockets.iter().map(UdpSocket::local_addr).collect::<Result<Vec<_>, _>>()?;
        let master = addresses.remove(0);
        let wans = (0..sites).map(|_| lay_wan(master)).collect::<Result<_>>()?;
        drop(sockets);

        let mut topology = json!({"sites": {"global": {"relays": {MASTER: master}}}});
        let mut syndic_ids = Vec::new();
        for (site, addresses) in addresses.chunks(syndics_per_site).enumerate() {
            let name = format!("dc{}", site + 1);
            topology["sites"][&name] =
                json!({"parent": "global", "minions": [format!("*.{}", domain(site))]});
            for (number, address) in (1..).zip(addresses) {
                let id = syndic_ids.push_mut(format!("{name}-{number}"));
                topology["sites"][&name]["relays"][id.as_str()] = json!(address);
            }
        }
        let syndics = addresses.into_iter().step_by(syndics_per_site).collect();
        let tree =
            Tree { sandbox: Sandbox::new()?, syndics, brine: brine.into(), binaries: Binaries::Shared };
        let mut regions = Self { tree, syndic_ids, wans, settings };

        regions.add_relay(MASTER, &topology)?;
        regions.tree.sandbox.wait_for(START_TIMEOUT, || regions.tree.sites().map(drop))?;
        for (index, id) in regions.syndic_ids.clone().iter().enumerate() {
            topology["sites"]["global"]["relays"][MASTER] =
                json!(regions.wans[index / syndics_per_site].0.address);
            regions.add_relay(id, &topology)?;
            regions.tree.accept(id)?;
        }
        regions.tree.sandbox.wait_for(START_TIMEOUT, || regions.check_linked(true))?;
        regions.discard_logs();
        Ok(regions)
    }

    /// Fails unless the master's link to every syndic is up, or else down.
    pub fn check_linked(&self, wanted: bool) -> Result<()> {
        let sites = self.tree.sites()?;
        for id in &self.syndic_ids {
            let is_linked = sites.iter().any(|site| site["relays"][id]["reachable"] == true);
            ensure!(is_linked == wanted, "{id} is {} linked", if is_linked { "still" } else { "not" });
        }
        Ok(())
    }

    pub fn set_cut(&self, site: usize, is_cut: bool) {
        *lock(&self.wans[site].1) = if is_cut { Way::Cut } else { Way::Open { first_packet: None } };
    }

    /// When the first packet passed since the site was healed.
    pub fn first_packet(&self, site: usize) -> Option<Instant> {
        match *lock(&self.wans[site].1) {
            Way::Cut => None,
            Way::Open { first_packet } => first_packet,
        }
    }

    pub fn start_relay(&mut self, id: &str) -> Result<()> {
        self.tree.start_node(id, &self.tree.sandbox.dir(id))
    }

    /// A load generator for the sandbox to start. Its minions keep their keys and journals under `name`.
    pub fn load_generator(&self, name: &str, minions: usize) -> Result<Command> {
        let dir = self.configure(name, "minion", json!({"id": name, "master": LOOPBACK}))?;
        let mut generator = process::worker("load")?;
        generator.arg(dir).arg(minions.to_string()).args(self.tree.syndics.iter().map(ToString::to_string));
        Ok(generator)
    }

    /// `kill -9`. Fails if the process had stopped by itself.
    pub fn kill(&mut self, name: &str) -> Result<()> {
        self.tree.sandbox.check_running()?;
        kill(self.pid(name)?, Signal::SIGKILL)?;
        self.tree.sandbox.daemons.retain(|daemon| daemon.name != name);
        Ok(())
    }

    pub fn pid(&self, name: &str) -> Result<Pid> {
        self.tree.sandbox.pid(name)
    }

    pub fn cache_dir(&self, id: &str) -> PathBuf {
        self.tree.sandbox.dir(id).join("var/cache/brine")
    }

    /// Runs the command line at any relay.
    pub fn run_at(&self, id: &str, args: &[&str]) -> Result<Finished> {
        Finished::run(process::command(&self.tree.brine).args(args).arg("-c").arg(self.tree.sandbox.dir(id)))
    }

    /// Issues a job at the master, and returns its id.
    pub fn issue(&self, ttl_seconds: u64, job: &[&str]) -> Result<String> {
        let finished =
            self.tree.run(&[&["exec", "--async", "--ttl", &ttl_seconds.to_string()], job].concat())?;
        let jid = finished.text()?.trim_end().strip_prefix("Executed command with job ID: ");
        Ok(jid.context("`exec --async` gave no job id")?.to_owned())
    }

    /// What a `jobs` runner at the master says of a job.
    pub fn ask(&self, runner: &str, jid: &str) -> Result<Value> {
        self.tree.run(&["run", runner, jid, "--out=json"])?.json()
    }

    /// Lost links are no news here.
    pub fn discard_logs(&mut self) {
        self.tree.sandbox.daemons.iter_mut().for_each(|daemon| drop(daemon.read_log()));
    }

    fn add_relay(&mut self, id: &str, topology: &Value) -> Result<()> {
        let own = json!({"id": id, "interface": LOOPBACK, "auto_accept": id == MASTER});
        sandbox::write_yaml(&self.configure(id, "master", own)?.join("topology.yaml"), topology)?;
        self.start_relay(id)
    }

    fn configure(&self, name: &str, file: &str, mut own: Value) -> Result<PathBuf> {
        self.settings.as_object().into_iter().flatten().for_each(|(key, value)| own[key] = value.clone());
        self.tree.sandbox.configure(name, file, own)
    }
}

fn lay_wan(master: SocketAddr) -> Result<(Wan, Arc<Mutex<Way>>)> {
    let way = Arc::new(Mutex::new(Way::Open { first_packet: None }));
    let shared = way.clone();
    let is_cut = move || match &mut *lock(&shared) {
        Way::Cut => true,
        Way::Open { first_packet } => {
            first_packet.get_or_insert_with(Instant::now);
            false
        }
    };
    Ok((Wan::to(master, is_cut)?, way))
}

fn lock(way: &Mutex<Way>) -> MutexGuard<'_, Way> {
    way.lock().unwrap_or_else(PoisonError::into_inner)
}
