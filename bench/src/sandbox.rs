//! A temporary folder, and the daemons that live in it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::interrupt;
use crate::process::Daemon;

pub const LOOPBACK: &str = "127.0.0.1";
pub const START_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Sandbox {
    pub daemons: Vec<Daemon>,
    folder: TempDir,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        Ok(Self { daemons: Vec::new(), folder: tempfile::Builder::new().prefix("brine-bench-").tempdir()? })
    }

    pub fn dir(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes `file` in the config folder `name`, which is also its `root_dir`, and returns that folder.
    pub fn configure(&self, name: &str, file: &str, mut settings: Value) -> Result<PathBuf> {
        let dir = self.dir(name);
        fs_err::create_dir_all(&dir)?;
        settings["root_dir"] = serde_json::to_value(&dir)?;
        write_yaml(&dir.join(file), &settings)?;
        Ok(dir)
    }

    pub fn start(&mut self, name: &str, command: &mut Command) -> Result<&mut Daemon> {
        Ok(self.daemons.push_mut(Daemon::start(name, command, self.folder.path())?))
    }

    pub fn pid(&self, name: &str) -> Result<Pid> {
        let daemon = self.daemons.iter().find(|daemon| daemon.name == name);
        Ok(daemon.with_context(|| format!("{name} is not running"))?.pid())
    }

    pub fn check_running(&self) -> Result<()> {
        self.daemons.iter().try_for_each(|daemon| {
            ensure!(daemon.is_running(), "{} stopped", daemon.name);
            Ok(())
        })
    }

    /// Repeats `attempt` until it succeeds, a daemon stops, or the time is up.
    pub fn wait_for(&self, timeout: Duration, attempt: impl Fn() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        while let Err(error) = attempt() {
            self.check_running()?;
            ensure!(start.elapsed() < timeout, "gave up after {timeout:?}: {error:#}");
            interrupt::sleep(POLL_INTERVAL)?;
        }
        Ok(())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Logs go with the folder, and a warning may explain a failure or a slow round.
        for daemon in &mut self.daemons {
            daemon.read_log().lines().for_each(|line| eprintln!("  {}: {line}", daemon.name));
        }
        // Children before their parents, which then have nothing to drain.
        self.daemons.drain(..).rev().for_each(drop);
    }
}

/// JSON is YAML.
pub fn write_yaml(path: &Path, content: &Value) -> Result<()> {
    Ok(fs_err::write(path, format!("{content:#}\n"))?)
}
