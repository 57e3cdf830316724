//! A restart that harms no job, which is how a node comes to run a new release.
//!
//! The job that installs the release may go on for any time afterwards, so the node serves as usual until no job
//! runs. And a minion that fails to come back is out of reach, so the new program must first pass a dry run.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use brine_modules::Node;

use crate::minion::AgentHandle;

/// `EX_TEMPFAIL`. The unit names it in `RestartForceExitStatus`.
const EXIT_TO_RESTART: u8 = 75;
const IDLE_POLL: Duration = Duration::from_millis(100);

pub struct Restart {
    /// As it was typed, since the file that this process runs is the old one.
    program: OsString,
    arguments: Vec<OsString>,
    /// Where it was typed, if the node has left that folder.
    folder: Option<PathBuf>,
    /// Then the supervisor starts the new process, with the settings that the unit has by then.
    is_supervised: bool,
    /// Then this process cannot do all that a start does.
    has_changed_user: bool,
}

impl Restart {
    pub fn new(is_supervised: bool, will_detach: bool, has_changed_user: bool) -> Self {
        let mut words = std::env::args_os();
        let program = words.next().unwrap_or_default();
        let folder = std::env::current_dir().ok().filter(|_| will_detach);
        // A node that detaches has only inherited the socket, as from a job of Salt's minion. Nobody would start it.
        let is_supervised = is_supervised && !will_detach;
        Self { program, arguments: words.collect(), folder, is_supervised, has_changed_user }
    }

    /// Ends when the node should stop for it, or fails if the node would not come back.
    pub async fn prepare(&self, agent: Option<&AgentHandle>) -> Result<()> {
        ensure!(
            self.is_supervised || !self.has_changed_user,
            "the node has given up root, so it cannot start itself; stop it, and start it again"
        );
        let is_busy = || agent.is_some_and(|agent| !agent.running_jobs().is_empty());
        loop {
            while is_busy() {
                tokio::time::sleep(IDLE_POLL).await;
            }
            if !self.has_changed_user {
                self.dry_run().await?;
            }
            if !is_busy() {
                return Ok(());
            }
        }
    }

    /// Call it once the node has stopped, and has let go of its files.
    pub fn finish(&self) -> Result<ExitCode> {
        if self.is_supervised {
            return Ok(EXIT_TO_RESTART.into());
        }
        Err(self.command().exec()).with_context(|| self.cannot_run())
    }

    async fn dry_run(&self) -> Result<()> {
        let mut command = self.command();
        command.arg("--dry-run").stdin(Stdio::null());
        let output = tokio::task::spawn_blocking(move || command.output()).await?;
        let output = output.with_context(|| self.cannot_run())?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "a dry run failed ({}): {}", output.status, complaint.trim());
        Ok(())
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    fn cannot_run(&self) -> String {
        format!("cannot run {}", self.program.display())
    }
}
