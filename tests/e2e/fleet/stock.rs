//! A host that runs stock Salt: its daemons, and the commands that an operator runs there.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::{Node, Ran, Running, wait_until};

/// `tests/run` installs these.
pub const RELEASES: [&str; 3] = ["3006.29", "3007.16", "3008.4"];

const RET_PORT: u16 = 4506;
const SHOWN_LOG_LINES: usize = 40;

/// Dropping it kills the daemons with all that they started, and prints their logs if the test is failing.
pub struct Stock {
    daemons: Mutex<Vec<Running>>,
    /// Salt's config folder and `root_dir`. Starting this puts Brine in Salt's place.
    pub node: Node,
    pub release: &'static str,
    /// In the order in which they start.
    pub programs: &'static [&'static str],
}

impl Stock {
    pub(super) fn new(node: Node, release: &'static str, programs: &'static [&'static str]) -> Self {
        Self { daemons: Mutex::default(), node, release, programs }
    }

    pub fn id(&self) -> &str {
        &self.node.id
    }

    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        self.node.set(key, value);
        self
    }

    /// Waits until a master listens, but not until a minion or a syndic has signed in.
    #[track_caller]
    pub fn start(&self) {
        let mut daemons = self.daemons.lock().unwrap();
        assert!(daemons.is_empty(), "{} was running already", self.id());
        for program in self.programs {
            // Each daemon is process 1, so it would take an earlier one's file for its own.
            let _ = fs_err::remove_file(self.node.path(&format!("var/run/{program}.pid")));
            // Salt's workers and jobs leave their process group, but cannot leave a namespace.
            let mut command = self.node.host().command("unshare".as_ref());
            command.args(["--pid", "--mount-proc", "--kill-child"]).arg(self.executable(program));
            let mut daemon = Running::start(&mut self.node.prepare(command, ""));
            wait_until(&format!("{program} to start on {}", self.id()), || {
                assert!(daemon.is_running(), "{program} did not start: {}", daemon.finish());
                first_child(&daemon).is_some() && (*program != "salt-master" || self.listens_on(RET_PORT))
            });
            daemons.push(daemon);
        }
    }

    #[track_caller]
    pub fn started(self) -> Self {
        self.start();
        self
    }

    #[track_caller]
    pub fn stop(&self) {
        self.end(Signal::SIGTERM);
    }

    /// As in a power cut: running jobs end too.
    #[track_caller]
    pub fn kill(&self) {
        self.end(Signal::SIGKILL);
    }

    #[track_caller]
    fn end(&self, signal: Signal) {
        let daemons = std::mem::take(&mut *self.daemons.lock().unwrap());
        assert!(!daemons.is_empty(), "{} is not started", self.id());
        for mut daemon in daemons.into_iter().rev() {
            // `unshare` outlasts every process in the namespace, so the ports are free when it has ended.
            kill(first_child(&daemon).expect("the daemon has ended"), signal).unwrap();
            daemon.finish();
        }
    }

    /// A `line` starts with the name of one of Salt's programs, and is quoted as for a shell.
    pub fn spawn(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ran {
        self.spawn(line).finish()
    }

    fn command(&self, line: &str) -> Command {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        self.node.prepare(self.node.host().command(&self.executable(program)), arguments)
    }

    fn executable(&self, program: &str) -> PathBuf {
        Self::installed(self.release, program)
    }

    pub fn installed(release: &str, program: &str) -> PathBuf {
        let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/salt");
        let folder = std::env::var_os("SALT_VENVS").map_or_else(default, PathBuf::from);
        let path = folder.join(release).join("bin").join(program);
        assert!(path.is_file(), "there is no {}; run tests/run, or set SALT_VENVS", path.display());
        path
    }

    pub fn listens_on(&self, port: u16) -> bool {
        let sockets = fs_err::read_to_string(format!("/proc/{}/net/tcp", self.node.host().pid())).unwrap();
        sockets.contains(&format!(":{port:04X} 00000000:0000 0A "))
    }
}

fn first_child(process: &Running) -> Option<Pid> {
    let children = fs_err::read_to_string(format!("/proc/{0}/task/{0}/children", process.pid())).ok()?;
    Some(Pid::from_raw(children.split(' ').next()?.parse().ok()?))
}

impl Drop for Stock {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for program in self.programs {
            let path = self.node.path("var/log/salt").join(program.trim_start_matches("salt-"));
            let log = fs_err::read(path).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..].join("\n");
            eprintln!("---- log of {program} {} on {}\n{last}", self.release, self.id());
        }
    }
}
