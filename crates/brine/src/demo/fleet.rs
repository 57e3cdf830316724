//! The demo's nodes: real processes in a temporary folder, which do not outlive it.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use brine_output::{Format, Options};
use brine_value::{Map, map};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid, getppid};
use tempfile::TempDir;

pub struct Site {
    pub name: &'static str,
    pub relays: &'static [&'static str],
    pub minions: &'static [&'static str],
}

pub const MASTER: &str = "master";

/// The first is the parent of the others.
pub const SITES: [Site; 3] = [
    Site { name: "global", relays: &[MASTER], minions: &[] },
    Site { name: "eu", relays: &["eu-1"], minions: &["web1.eu", "web2.eu", "db1.eu"] },
    Site { name: "us", relays: &["us-1"], minions: &["web1.us", "db1.us"] },
];

const LOG_FILE: &str = "node.log";
const LOG_LINES_SHOWN: usize = 10;
const STOP_GRACE: Duration = Duration::from_secs(3);
const STOP_POLL: Duration = Duration::from_millis(10);

pub struct Fleet {
    nodes: Vec<(&'static str, Child)>,
    folder: TempDir,
}

impl Fleet {
    /// Writes every node's config folder.
    pub fn prepare() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("brine-demo-").tempdir()?;
        let fleet = Self { nodes: Vec::new(), folder };
        // All are held until all are chosen, so that they differ.
        let mut sockets = Vec::new();
        let mut free_address = || -> Result<SocketAddr> {
            let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot find a free UDP port")?;
            Ok(sockets.push_mut(socket).local_addr()?)
        };
        let mut sites = Map::new();
        for site in &SITES {
            let addresses = site.relays.iter().map(|_| Ok(free_address()?.to_string()));
            let addresses: Vec<_> = addresses.collect::<Result<_>>()?;
            let relays: Map = site.relays.iter().copied().zip(addresses.clone()).collect();
            let mut entry = map! { "relays" => relays };
            if site.name != SITES[0].name {
                entry.set("parent", SITES[0].name);
                entry.set("minions", vec![format!("*.{}", site.name)]);
            }
            sites.set(site.name, entry);
            for id in site.minions {
                let grains = map! { "role" => id.split(char::is_numeric).next() };
                fleet.configure(
                    id,
                    "minion",
                    map! { "master" => addresses[0].as_str(), "grains" => grains },
                )?;
            }
        }
        let topology = map! { "sites" => sites };
        for id in SITES.iter().flat_map(|site| site.relays) {
            fleet.configure(id, "master", map! { "interface" => Ipv4Addr::LOCALHOST.to_string() })?;
            write_yaml(&fleet.config_dir(id).join("topology.yaml"), topology.clone())?;
        }
        Ok(fleet)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_dir(&self, id: &str) -> PathBuf {
        self.folder().join(id)
    }

    /// Must be called on the main thread: a node is killed when the thread that started it ends.
    pub fn start(&mut self, id: &'static str) -> Result<()> {
        let dir = self.config_dir(id);
        let log = fs_err::File::create(dir.join(LOG_FILE))?.into_file();
        let mut command = brine()?;
        command.args(["node", "-l", "info", "-c"]).arg(&dir);
        // In a group of its own, so that Ctrl-C reaches only the demo, which then stops it.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        let demo = getpid();
        let die_with_demo = move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() == demo { Ok(()) } else { Err(Errno::ESRCH.into()) }
        };
        // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(die_with_demo) };
        self.nodes.push((id, command.spawn().with_context(|| format!("cannot start the node {id}"))?));
        Ok(())
    }

    /// Fails, with the end of its log, if a node has stopped.
    pub fn check_running(&mut self) -> Result<()> {
        for index in 0..self.nodes.len() {
            let (id, child) = &mut self.nodes[index];
            if let (id, Some(status)) = (*id, child.try_wait()?) {
                bail!("the node {id} stopped ({status})\n{}", self.end_of_log(id));
            }
        }
        Ok(())
    }

    /// The ends of all logs, which go with the folder.
    pub fn ends_of_logs(&self) -> String {
        self.nodes.iter().map(|(id, _)| self.end_of_log(id)).collect::<Vec<_>>().join("\n")
    }

    fn end_of_log(&self, id: &str) -> String {
        let log = fs_err::read_to_string(self.config_dir(id).join(LOG_FILE)).unwrap_or_default();
        let lines: Vec<_> = log.lines().map(|line| format!("  {id}: {line}")).collect();
        lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
    }

    fn configure(&self, id: &str, file: &str, mut config: Map) -> Result<()> {
        let dir = self.config_dir(id);
        fs_err::create_dir(&dir)?;
        config.set("id", id);
        config.set("root_dir", dir.to_str().context("the temporary folder's name is not UTF-8")?);
        write_yaml(&dir.join(file), config)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        let is_running = |child: &mut Child| matches!(child.try_wait(), Ok(None));
        for (_, child) in self.nodes.iter_mut().rev() {
            if is_running(child) {
                let _ = kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM);
            }
        }
        let deadline = Instant::now() + STOP_GRACE;
        for (_, child) in &mut self.nodes {
            while is_running(child) && Instant::now() < deadline {
                std::thread::sleep(STOP_POLL);
            }
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// This program, deaf to the operator's Saltfile.
pub fn brine() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this program's own file")?);
    command.env("SALT_SALTFILE", "");
    Ok(command)
}

fn write_yaml(path: &Path, content: Map) -> Result<()> {
    let text = brine_output::render(Format::Yaml, &content.into(), &Options::default());
    Ok(fs_err::write(path, text)?)
}

#[cfg(test)]
mod tests {
    use brine_proto::Role;
    use brine_topology::Config;

    use super::*;

    #[test]
    fn every_node_gets_its_role_and_stays_in_the_folder() {
        let fleet = Fleet::prepare().unwrap();
        for (id, role) in [(MASTER, Role::Master), ("us-1", Role::Syndic), ("db1.eu", Role::Minion)] {
            let config = Config::load(&fleet.config_dir(id), None).unwrap();
            assert_eq!((config.id.as_str(), config.role), (id, role));
            assert!(config.warnings.is_empty());
            for path in [&config.socket, &config.pki_dir, &config.cache_dir] {
                assert!(path.starts_with(fleet.folder()), "{}", path.display());
            }
        }
    }
}
