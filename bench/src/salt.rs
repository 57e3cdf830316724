//! A stock Salt master with one minion, and no syndic.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};
use serde_json::json;

use crate::process::{self, Finished};
use crate::sandbox::{LOOPBACK, START_TIMEOUT, Sandbox};

pub const MASTER: &str = "salt-master";
pub const MINION: &str = "salt-minion";

pub struct Salt {
    pub sandbox: Sandbox,
    venv: PathBuf,
}

impl Salt {
    /// Returns once the minion has started. Settings are the defaults, but for paths, ports, the user,
    /// `auto_accept`, and the `fqdns` grain, which would ask DNS.
    pub fn start(venv: &Path, id: &str) -> Result<Self> {
        let listeners = [TcpListener::bind((LOOPBACK, 0))?, TcpListener::bind((LOOPBACK, 0))?];
        let (publish_port, ret_port) = (listeners[0].local_addr()?.port(), listeners[1].local_addr()?.port());
        drop(listeners);
        let user = User::from_uid(geteuid())?.context("Salt needs a user with a name")?.name;
        let mut salt = Self { sandbox: Sandbox::new()?, venv: venv.to_owned() };
        let master = json!({
            "interface": LOOPBACK, "publish_port": publish_port, "ret_port": ret_port,
            "user": user, "auto_accept": true, "enable_fqdns_grains": false,
        });
        let minion = json!({
            "id": id, "master": LOOPBACK, "publish_port": publish_port, "master_port": ret_port,
            "user": user, "enable_fqdns_grains": false,
        });
        salt.sandbox.configure(MASTER, "master", master)?;
        salt.sandbox.configure(MINION, "minion", minion)?;
        for daemon in [MASTER, MINION] {
            salt.sandbox.start(daemon, &mut salt.command(daemon, daemon))?;
        }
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

    fn command(&self, program: &str, config: &str) -> Command {
        let mut command = process::command(self.venv.join("bin").join(program));
        command.arg("-c").arg(self.sandbox.dir(config));
        command
    }
}
