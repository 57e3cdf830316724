//! Child processes, none of which outlives the harness.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpid, getppid};

const STOP_GRACE: Duration = Duration::from_secs(3);
const STOP_POLL: Duration = Duration::from_millis(10);
const LINES_SHOWN: usize = 10;

/// A process that runs, in a group of its own, until it is dropped.
pub struct Daemon {
    pub name: String,
    child: Child,
    stdout: BufReader<ChildStdout>,
    log: fs_err::File,
}

impl Daemon {
    /// Its stderr goes to `NAME.log` in `folder`.
    pub fn start(name: &str, command: &mut Command, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(fs_err::File::create(&log)?.into_file());
        let mut child = command.process_group(0).spawn().with_context(|| format!("cannot start {name}"))?;
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Ok(Self { name: name.to_owned(), child, stdout, log: fs_err::File::open(log)? })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// It does not reap the process, so the id stays ours until the drop.
    pub fn is_running(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.pid()), flags) == Ok(WaitStatus::StillAlive)
    }

    /// The end of what it has logged since the last call.
    pub fn read_log(&mut self) -> String {
        let mut bytes = Vec::new();
        self.log.read_to_end(&mut bytes).map_or_else(|error| error.to_string(), |_| last_lines(&bytes))
    }

    pub fn write_line(&mut self) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_ref().expect("stdin is piped"))?)
    }

    pub fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.stdout.read_line(&mut line)? > 0, "{} stopped", self.name);
        Ok(line.trim_end().to_owned())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = kill(self.pid(), Signal::SIGTERM);
        let start = Instant::now();
        while self.is_running() && start.elapsed() < STOP_GRACE {
            std::thread::sleep(STOP_POLL);
        }
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

/// A command that has run to its end.
pub struct Finished {
    /// From before the spawn until after the exit.
    pub wall: Duration,
    pub output: Output,
}

impl Finished {
    pub fn run(command: &mut Command) -> Result<Self> {
        let start = Instant::now();
        let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
        Ok(Self { wall: start.elapsed(), output })
    }

    /// Fails unless the command succeeded.
    pub fn text(&self) -> Result<&str> {
        let Output { status, stdout, stderr } = &self.output;
        ensure!(status.success(), "{status}\n{}\n{}", last_lines(stdout), last_lines(stderr));
        Ok(str::from_utf8(stdout)?)
    }

    /// The output, whatever the exit code.
    pub fn json(&self) -> Result<serde_json::Value> {
        let Output { status, stdout, stderr } = &self.output;
        serde_json::from_slice(stdout).with_context(|| format!("no JSON ({status}): {}", last_lines(stderr)))
    }
}

/// A command that ends when the harness does, and is deaf to the operator's Saltfile.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let harness = getpid();
    let die_with_harness = move || {
        // Not SIGKILL, which would orphan Salt's workers.
        prctl::set_pdeathsig(Signal::SIGTERM)?;
        if getppid() == harness { Ok(()) } else { Err(Errno::ESRCH.into()) }
    };
    let mut command = Command::new(program);
    command.env("SALT_SALTFILE", "");
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(die_with_harness) };
    command
}

/// One of this program's subcommands.
pub fn worker(name: &str) -> Result<Command> {
    let mut command = command(std::env::current_exe()?);
    command.arg(name);
    Ok(command)
}

fn last_lines(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n")
}
