//! Runs `git` with no config but ours, and ends it once it makes no progress.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::{Result, text};

/// The first that can be told to leave the user's config alone.
const MIN_VERSION: [u32; 2] = [2, 32];
const MAX_RUN: Duration = Duration::from_secs(3600);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const SHOWN_BYTES: u64 = 1000;
const LONGEST_NAP: Duration = Duration::from_millis(50);
pub const TIMED_OUT: &str = "it timed out";
const MISSING: &str = "gitfs and git_pillar need the `git` program, which is not on PATH: install it";
const INHERITED: &str = "ALL_PROXY GIT_SSL_CAINFO GIT_SSL_CAPATH HOME HTTPS_PROXY NO_PROXY PATH SSH_AUTH_SOCK \
    all_proxy http_proxy https_proxy no_proxy";
const ENVIRONMENT: [(&str, &str); 7] = [
    ("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("LC_ALL", "C"),
];
const CONFIG: [(&str, &str); 5] = [
    ("core.fsync", "committed"),
    ("core.hooksPath", "/dev/null"),
    ("fetch.recurseSubmodules", "no"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
];

pub struct Git {
    command: Command,
    folder: PathBuf,
    settings: usize,
    input: String,
    patience: Duration,
}

/// Fails if this host has no `git` that will do.
pub fn check_program() -> Result<()> {
    let output = Command::new("git").arg("--version").output().map_err(cannot_start)?;
    let said = String::from_utf8_lossy(&output.stdout);
    let version = said.split_whitespace().nth(2).unwrap_or_default();
    if version.split('.').map_while(|number| number.parse::<u32>().ok()).lt(MIN_VERSION) {
        let [major, minor] = MIN_VERSION;
        return Err(format!(
            "gitfs and git_pillar need git {major}.{minor} or later, not '{version}': upgrade it"
        ));
    }
    Ok(())
}

impl Git {
    /// For the bare repository in that folder.
    pub fn at(folder: &Path) -> Self {
        let mut command = Command::new("git");
        let inherited = INHERITED.split_whitespace().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
        command.env_clear().envs(inherited).envs(ENVIRONMENT).env("GIT_DIR", &folder).current_dir("/");
        // SAFETY: both are plain system calls, which may be made between fork and exec.
        unsafe {
            command.pre_exec(|| {
                // With no terminal, nothing can prompt.
                nix::unistd::setsid()?;
                Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?)
            });
        }
        let git = Self { command, folder, settings: 0, input: String::new(), patience: MAX_RUN };
        CONFIG.iter().fold(git, |git, (key, value)| git.config(key, value))
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// It travels in the environment, so it may be secret.
    pub fn config(mut self, key: &str, value: &str) -> Self {
        let index = self.settings;
        self.settings += 1;
        self.env(&format!("GIT_CONFIG_KEY_{index}"), key)
            .env(&format!("GIT_CONFIG_VALUE_{index}"), value)
            .env("GIT_CONFIG_COUNT", (index + 1).to_string())
    }

    pub fn input(self, input: String) -> Self {
        Self { input, ..self }
    }

    /// How long it may print nothing.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub fn output(self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.run()?.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).map_err(text)?;
        if bytes.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(format!("git printed over {MAX_OUTPUT_BYTES} bytes"));
        }
        Ok(bytes)
    }

    /// Gives what it printed. Files take the place of pipes, so that nothing blocks, and progress shows in their size.
    pub fn run(mut self) -> Result<File> {
        let [mut stdout, mut stderr] = self
            .open_streams()
            .map_err(|error| format!("cannot write in {}: {error}", self.folder.display()))?;
        let mut child = self.command.spawn().map_err(cannot_start)?;
        match self.attend(&mut child, [&stdout, &stderr]) {
            Some(status) if status.success() => stdout.rewind().map(|()| stdout).map_err(text),
            Some(status) => Err(complaint(&mut stderr).unwrap_or_else(|| format!("git ended with {status}"))),
            None => {
                let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
                let _ = child.wait();
                Err(format!("{TIMED_OUT}; `git_timeout` is how long a remote may be silent"))
            }
        }
    }

    fn open_streams(&mut self) -> io::Result<[File; 2]> {
        let open = || tempfile::tempfile_in(&self.folder);
        let (mut stdin, stdout, stderr) = (open()?, open()?, open()?);
        stdin.write_all(self.input.as_bytes())?;
        stdin.rewind()?;
        self.command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        Ok([stdout, stderr])
    }

    /// `None` if it has run out of time.
    fn attend(&self, child: &mut Child, outputs: [&File; 2]) -> Option<ExitStatus> {
        let (start, mut nap) = (Instant::now(), Duration::from_micros(500));
        let (mut printed, mut heard_at) = ([0; 2], start);
        while heard_at.elapsed() < self.patience && start.elapsed() < MAX_RUN {
            if let Some(status) = child.try_wait().ok()? {
                return Some(status);
            }
            std::thread::sleep(nap);
            nap = LONGEST_NAP.min(nap * 5 / 4);
            let sizes = outputs.map(|file| file.metadata().map_or(0, |it| it.len()));
            if sizes != printed {
                (printed, heard_at) = (sizes, Instant::now());
            }
        }
        None
    }
}

fn cannot_start(error: io::Error) -> String {
    if error.kind() == ErrorKind::NotFound { MISSING.into() } else { format!("cannot run git: {error}") }
}

/// Its last words on one line, without those about its progress.
fn complaint(stderr: &mut File) -> Option<String> {
    let (mut bytes, length) = (Vec::new(), stderr.metadata().ok()?.len());
    stderr.seek(io::SeekFrom::Start(length.saturating_sub(SHOWN_BYTES))).ok()?;
    stderr.read_to_end(&mut bytes).ok()?;
    let said = String::from_utf8_lossy(&bytes);
    let lines =
        said.split(char::is_control).map(str::trim).filter(|it| !it.is_empty() && !it.contains("% ("));
    Some(lines.collect::<Vec<_>>().join(" ")).filter(|said| !said.is_empty())
}
