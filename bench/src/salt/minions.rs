//! Real `salt-minion` and `salt-syndic` processes beside a master.

use anyhow::{Result, ensure};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{MASTER, MINION, Ports, Salt};
use crate::sandbox::{LOOPBACK, START_TIMEOUT};

/// Between a syndic and its parent. Over ZeroMQ, the syndic of 3008.4 hangs as it sends its start event.
pub const SYNDIC_TRANSPORT: &str = "tcp";
const SYNDIC: &str = "salt-syndic";

impl Salt {
    /// Returns once it has asked this master, which listens on `ports`, for its pillar.
    pub fn add_minion(&mut self, id: &str, ports: Ports, grains: Value) -> Result<Pid> {
        // Not named by its id, which would make the paths of its sockets too long.
        let name = format!("{MINION}-{}", self.sandbox.daemons.len());
        let mut settings = dialling(id, ports);
        settings["grains"] = grains;
        self.configure(&name, "minion", settings)?;
        let pid = self.sandbox.start(&name, &mut self.command(MINION, &name))?.pid();
        let cached = self.sandbox.dir(MASTER).join(format!("var/cache/salt/master/grains/{id}.p"));
        self.sandbox.wait_for(START_TIMEOUT, || {
            ensure!(cached.exists(), "{id} has not reached its master");
            Ok(())
        })?;
        Ok(pid)
    }

    /// Joins this master, whose `syndic_master` is loopback, to the one on `parent`. It replaces an earlier syndic.
    pub fn start_syndic(&mut self, id: &str, parent: Ports, forward_seconds: f64) -> Result<Pid> {
        self.sandbox.daemons.retain(|daemon| daemon.name != SYNDIC);
        let mut settings = dialling(id, parent);
        // A syndic lays the minion's config over the master's.
        settings["syndic_event_forward_timeout"] = forward_seconds.into();
        settings["transport"] = SYNDIC_TRANSPORT.into();
        self.configure(MASTER, "minion", settings)?;
        Ok(self.sandbox.start(SYNDIC, &mut self.command(SYNDIC, MASTER))?.pid())
    }

    /// Changes a setting of the master's for the command line, which reads them afresh.
    pub fn set_for_commands(&self, key: &str, value: Value) -> Result<()> {
        let mut settings: Value =
            serde_json::from_slice(&fs_err::read(self.sandbox.dir(MASTER).join("master"))?)?;
        settings[key] = value;
        self.configure(MASTER, "master", settings)
    }
}

fn dialling(id: &str, ports: Ports) -> Value {
    json!({"id": id, "master": LOOPBACK, "publish_port": ports.publish, "master_port": ports.ret})
}
