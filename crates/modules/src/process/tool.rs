//! Runs one of the system's own programs, such as a package manager or an init script, without a shell.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};

use super::account::Credentials;
use super::{Account, Environment, Program, STOP_CHECK_INTERVAL, has_exited};
use crate::cmd::which;
use crate::control::{Deadline, signal_group};
use crate::error::{Error, Result};
use crate::function::Context;

/// dpkg and init scripts need all of these folders, which a daemon's own `PATH` may lack.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Tool {
    program: Program,
    stdin: Option<Vec<u8>>,
    stdout: Option<File>,
    timeout: Option<Duration>,
    has_clean_env: bool,
}

pub struct Output {
    pub is_success: bool,
    /// The exit code, or minus the signal that ended the program.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Tool {
    /// With the daemon's environment, and messages in English.
    pub fn find(name: &str) -> Result<Self> {
        let path =
            which::find(name).ok_or_else(|| Error::Execution(format!("Command '{name}' cannot be found")))?;
        let mut env: Environment = std::env::vars_os().collect();
        // With it, a child could report to systemd in the daemon's name.
        env.retain(|name, _| name != "NOTIFY_SOCKET");
        let inherited = std::env::var("PATH").ok().filter(|path| !path.is_empty());
        let search = inherited.map_or_else(|| SYSTEM_PATH.into(), |path| format!("{path}:{SYSTEM_PATH}"));
        let credentials = Credentials::default();
        let program = Program { argv: vec![path], cwd: "/".into(), env, umask: Some(0o022), credentials };
        Ok(Self { program, stdin: None, stdout: None, timeout: None, has_clean_env: false }
            .env("PATH", &search)
            .env("LC_ALL", "C"))
    }

    /// For a program that starts a daemon, which should get what it would get at boot.
    pub fn with_clean_env(mut self) -> Self {
        self.program.env.retain(|name, _| name == "PATH" || name == "LANG");
        self.has_clean_env = true;
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.program.env.insert(name.into(), value.into());
        self
    }

    pub fn args<S: AsRef<str>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.program.argv.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// With that user's groups and `HOME`. `None` leaves it the daemon's own.
    pub fn run_as(mut self, user: Option<&str>) -> Result<Self> {
        let account = Account::look_up(user, None)?;
        self.program.env.extend(account.identity());
        self.program.credentials = account.credentials;
        Ok(self)
    }

    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.program.cwd = folder.into();
        self
    }

    /// Never reaches a disk, so it may be secret.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = Some(bytes.into());
        self
    }

    /// For output that is needed whole, and byte for byte. [`Output::stdout`] is then empty.
    pub fn stdout_to(mut self, file: File) -> Self {
        self.stdout = Some(file);
        self
    }

    /// After it, the program and its children are killed, and `run` fails.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Ends the options, so that none of these values can be read as one.
    pub fn operands<S: AsRef<str>>(self, values: impl IntoIterator<Item = S>) -> Self {
        self.args(["--"]).args(values)
    }

    /// Makes this command the last arguments of another.
    pub fn under(mut self, wrapper: Self) -> Self {
        self.program.argv.splice(..0, wrapper.program.argv);
        self
    }

    /// Returns when the program has exited, even if a daemon that it started still has its output open.
    pub fn run(&self, cx: &Context) -> Result<Output> {
        let failure =
            |problem: String| Error::Execution(format!("Unable to run {}: {problem}", self.program.argv[0]));
        let was_stopped = || cx.control.stopped_by().is_some();
        let output = if was_stopped() { None } else { Some(self.run_to_files(cx)) };
        // The exit code of a program that was killed is no answer.
        let output =
            output.filter(|_| !was_stopped()).ok_or_else(|| failure("the job was stopped".into()))?;
        output.map_err(|error| failure(error.to_string()))
    }

    /// Pipes would have to stay open for as long as such a daemon lives.
    fn run_to_files(&self, cx: &Context) -> io::Result<Output> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let stdin =
            self.stdin.as_deref().map(file_in_memory).transpose()?.map_or_else(Stdio::null, Stdio::from);
        let target = self.stdout.as_ref().unwrap_or(&stdout).try_clone()?;
        let changed = if self.has_clean_env { None } else { self.program.with_changed_variables(cx) };
        let mut child = changed.as_ref().unwrap_or(&self.program).spawn([
            stdin,
            target.into(),
            stderr.try_clone()?.into(),
        ])?;
        cx.control.attach(child.id());
        let is_in_time = wait_or_kill(&child, Deadline::shorten(self.timeout));
        cx.control.detach();
        let status = child.wait()?;
        if let Some(timeout) = self.timeout.filter(|_| !is_in_time) {
            return Err(io::Error::other(format!("timed out after {} seconds", timeout.as_secs_f64())));
        }
        let code = status.code().or(status.signal().map(|signal| -signal)).unwrap_or(-1);
        let read = |file| read_text(file, cx.settings.max_output_bytes);
        Ok(Output { is_success: code == 0, code, stdout: read(stdout)?, stderr: read(stderr)? })
    }
}

impl Output {
    /// Why the program failed, if it did.
    pub fn complaint(&self) -> Option<String> {
        let said = [&self.stderr, &self.stdout].into_iter().find(|text| !text.is_empty());
        (!self.is_success).then(|| said.map_or("The command failed, and printed nothing", |text| text).into())
    }

    /// The stdout of a program that must succeed.
    pub fn checked(self) -> Result<String> {
        self.complaint().map_or(Ok(self.stdout), |complaint| Err(Error::Execution(complaint)))
    }
}

/// Says whether the child exited by itself.
fn wait_or_kill(child: &Child, timeout: Option<Duration>) -> bool {
    let (start, mut nap) = (Instant::now(), Duration::from_micros(200));
    while matches!(has_exited(child, timeout.is_none()), Ok(false)) {
        if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
            signal_group(child.id(), libc::SIGKILL);
            return false;
        }
        std::thread::sleep(nap);
        nap = STOP_CHECK_INTERVAL.min(nap * 5 / 4);
    }
    true
}

fn file_in_memory(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

fn read_text(mut file: File, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}
