//! A stock Salt master.

pub mod minions;

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};
use serde_json::{Value, json};

use crate::process::{self, Finished};
use crate::sandbox::{LOOPBACK, START_TIMEOUT, Sandbox};

pub const MASTER: &str = "salt-master";
pub const MINION: &str = "salt-minion";

pub struct Salt {
    pub sandbox: Sandbox,
    venv: PathBuf,
}

/// Where a master listens for stock minions.
#[derive(Clone, Copy)]
pub struct Ports {
    pub publish: u16,
    pub ret: u16,
}

impl Ports {
    pub fn choose() -> Result<Self> {
        let [publish, ret] = [TcpListener::bind((LOOPBACK, 0))?, TcpListener::bind((LOOPBACK, 0))?];
        Ok(Self { publish: publish.local_addr()?.port(), ret: ret.local_addr()?.port() })
    }

    pub fn check_listening(self) -> Result<()> {
        for port in [self.publish, self.ret] {
            TcpStream::connect((LOOPBACK, port)).with_context(|| format!("nothing listens on {port}"))?;
        }
        Ok(())
    }
}

impl Salt {
    /// Returns once the master listens. Other settings are the defaults, but for paths, ports, the user,
    /// `auto_accept`, and the `fqdns` grain, which would ask DNS.
    pub fn master(venv: &Path, ports: Ports, mut settings: Value) -> Result<Self> {
        let mut salt = Self { sandbox: Sandbox::new()?, venv: venv.to_owned() };
        settings["interface"] = LOOPBACK.into();
        settings["publish_port"] = ports.publish.into();
        settings["ret_port"] = ports.ret.into();
        settings["auto_accept"] = true.into();
        salt.start_daemon(MASTER, "master", settings)?;
        salt.sandbox.wait_for(START_TIMEOUT, || ports.check_listening())?;
        Ok(salt)
    }

    /// Returns once the minion has started.
    pub fn with_one_minion(venv: &Path, id: &str, master_settings: Value) -> Result<Self> {
        let ports = Ports::choose()?;
        let mut salt = Self::master(venv, ports, master_settings)?;
        let settings =
            json!({"id": id, "master": LOOPBACK, "publish_port": ports.publish, "master_port": ports.ret});
        salt.start_daemon(MINION, "minion", settings)?;
        // The master caches a minion's grains when it first asks for its pillar.
        let cached = salt.sandbox.dir(MASTER).join("var/cache/salt/master/grains").join(format!("{id}.p"));
        salt.sandbox.wait_for(START_TIMEOUT, || {
            ensure!(cached.exists(), "Salt's minion has not reached its master");
            salt.run(&[id, "test.ping"])?.text().map(drop)
        })?;
        Ok(salt)
    }

    /// Runs `salt` at the master.
    pub fn run(&self, args: &[&str]) -> Result<Finished> {
        Finished::run(self.command("salt", MASTER).args(args))
    }

    pub fn version(&self) -> Result<String> {
        Ok(self.run(&["--version"])?.text()?.trim().to_owned())
    }

    fn start_daemon(&mut self, daemon: &str, file: &str, settings: Value) -> Result<()> {
        self.configure(daemon, file, settings)?;
        self.sandbox.start(daemon, &mut self.command(daemon, daemon)).map(drop)
    }

    fn configure(&self, folder: &str, file: &str, mut settings: Value) -> Result<()> {
        settings["user"] = User::from_uid(geteuid())?.context("Salt needs a user with a name")?.name.into();
        settings["enable_fqdns_grains"] = false.into();
        self.sandbox.configure(folder, file, settings).map(drop)
    }

    pub fn command(&self, program: &str, config: &str) -> Command {
        let mut command = process::command(self.venv.join("bin").join(program));
        command.arg("-c").arg(self.sandbox.dir(config));
        command
    }
}
