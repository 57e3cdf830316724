//! The demo's nodes: real processes in a temporary folder, which do not outlive it.

use std::fs::Permissions;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::unix::fs::PermissionsExt;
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

use super::console::Console;
use super::wan::Wan;
use crate::usage;

pub struct Site {
    pub name: &'static str,
    pub relays: &'static [&'static str],
    pub minions: &'static [&'static str],
}

impl Site {
    pub fn has(&self, minion: &str) -> bool {
        minion.rsplit_once('.').is_some_and(|(_, site)| site == self.name)
    }
}

pub const MASTER: &str = "master";

/// The first is the parent of the others.
pub const SITES: [Site; 3] = [
    Site { name: "global", relays: &[MASTER], minions: &[] },
    Site { name: "eu", relays: &["eu-1"], minions: &["web1.eu", "web2.eu", "db1.eu"] },
    Site { name: "us", relays: &["us-1"], minions: &["web1.us", "db1.us"] },
];

pub const REGIONS: &[Site] = SITES.split_at(1).1;

/// Its key is left pending, for the operator to accept.
pub const NEWCOMER: &str = "web2.us";

/// A state to try. Each minion has the file in its own folder.
const MOTD_STATE: &str = "\
motd:
  file.managed:
    - name: {{ opts.root_dir }}/motd
    - contents: |
        Welcome.
        This {{ grains.role }} server is managed by Brine.
";
const MOTD: &str = "Welcome.\nThis server is managed by hand.\n";

/// Far below the defaults, so that a cut is felt at once.
const KEEPALIVE_SECONDS: f64 = 0.3;
const LINK_TIMEOUT_SECONDS: f64 = 1.5;

/// It holds a file for each region that is cut off, which any shell can make or remove.
const CUTS_FOLDER: &str = "cuts";
const LOG_FILE: &str = "node.log";
const LOG_LINES_SHOWN: usize = 10;
const STOP_GRACE: Duration = Duration::from_secs(3);
const STOP_POLL: Duration = Duration::from_millis(10);

pub struct Fleet {
    pub console: Console,
    nodes: Vec<(&'static str, Child)>,
    wans: Vec<Wan>,
    folder: TempDir,
}

impl Fleet {
    /// Writes every node's config folder, and lays a link that can be cut from each region to the master.
    pub fn prepare() -> Result<Self> {
        // The console's password is in it, and lets anyone run commands as this user.
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("brine-demo-").permissions(private).tempdir()?;
        fs_err::create_dir(folder.path().join(CUTS_FOLDER))?;
        let mut fleet = Self { console: Console::choose()?, nodes: Vec::new(), wans: Vec::new(), folder };
        // All are held until all are chosen, so that they differ.
        let mut sockets = Vec::new();
        let mut free_address = || -> Result<SocketAddr> {
            let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot find a free UDP port")?;
            Ok(sockets.push_mut(socket).local_addr()?)
        };
        let master = free_address()?;
        let mut sites = Map::new();
        for site in REGIONS {
            let addresses = site.relays.iter().map(|_| Ok(free_address()?.to_string()));
            let addresses: Vec<_> = addresses.collect::<Result<_>>()?;
            let relays: Map = site.relays.iter().copied().zip(addresses.clone()).collect();
            let minions = vec![format!("*.{}", site.name)];
            sites
                .set(site.name, map! { "parent" => SITES[0].name, "relays" => relays, "minions" => minions });
            for id in site.minions.iter().chain(site.has(NEWCOMER).then_some(&NEWCOMER)) {
                let grains = map! { "role" => id.split(char::is_numeric).next() };
                fleet.configure(
                    id,
                    "minion",
                    map! { "master" => addresses[0].as_str(), "grains" => grains },
                )?;
                fs_err::write(fleet.config_dir(id).join("motd"), MOTD)?;
            }
        }
        fleet.configure_relay(MASTER, master, &sites)?;
        let states = fleet.config_dir(MASTER).join("srv/salt");
        fs_err::create_dir_all(&states)?;
        fs_err::write(states.join("motd.sls"), MOTD_STATE)?;
        for site in REGIONS {
            let folder = fleet.folder().to_owned();
            let wan = Wan::to(master, move || is_cut(&folder, site.name))?;
            site.relays.iter().try_for_each(|id| fleet.configure_relay(id, wan.address, &sites))?;
            fleet.wans.push(wan);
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

    /// `master` is the address at which this relay knows the master.
    fn configure_relay(&self, id: &str, master: SocketAddr, regions: &Map) -> Result<()> {
        let mut config = if id == MASTER { self.console.settings() } else { Map::new() };
        config.set("interface", Ipv4Addr::LOCALHOST.to_string());
        self.configure(id, "master", config)?;
        let mut sites = map! { SITES[0].name => map! { "relays" => map! { MASTER => master.to_string() } } };
        sites.extend(regions.clone());
        write_yaml(&self.config_dir(id).join("topology.yaml"), map! { "sites" => sites })
    }

    fn configure(&self, id: &str, file: &str, mut config: Map) -> Result<()> {
        let dir = self.config_dir(id);
        fs_err::create_dir(&dir)?;
        config.set("id", id);
        config.set("keepalive_interval", KEEPALIVE_SECONDS);
        config.set("link_timeout", LINK_TIMEOUT_SECONDS);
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

pub fn is_cut(folder: &Path, region: &str) -> bool {
    folder.join(CUTS_FOLDER).join(region).exists()
}

/// Cuts or heals a region of the demo that runs in `folder`.
pub fn set_cut(folder: &Path, region: &str, cut: bool) -> Result<()> {
    let names: Vec<_> = REGIONS.iter().map(|site| site.name).collect();
    if !names.contains(&region) {
        return Err(usage(format!("name a region: {}", names.join(" or "))));
    }
    let cuts = folder.join(CUTS_FOLDER);
    if !cuts.is_dir() {
        bail!(
            "no demo runs in {}\nhint: start `brine demo`, and use the SALT_CONFIG_DIR that it prints",
            folder.display()
        );
    }
    match (is_cut(folder, region), cut) {
        (false, true) => Ok(fs_err::write(cuts.join(region), "")?),
        (true, false) => Ok(fs_err::remove_file(cuts.join(region))?),
        _ => Ok(()),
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
