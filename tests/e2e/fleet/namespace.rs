//! Private network and mount namespaces. They need no root, and end with the last process in them.

use std::path::Path;
use std::process::{Command, Stdio};

use nix::unistd::Pid;

use super::{Running, program, wait_until};

pub struct Namespace {
    /// Waits for its standard input to close, which it does however the test ends.
    holder: Running,
}

impl Namespace {
    /// Under a new user namespace, in which we are root.
    pub fn new() -> Self {
        Self::hold(program("unshare".as_ref()).arg("--map-root-user"))
    }

    /// Under the same user namespace, so that a cable can join the two.
    pub fn sibling(&self) -> Self {
        Self::hold(&mut self.command("unshare".as_ref()))
    }

    fn hold(unshare: &mut Command) -> Self {
        unshare.args(["--net", "--mount", "sh", "-c", "echo ready; exec cat"]).stdin(Stdio::piped());
        let mut holder = Running::start(unshare);
        wait_until("a namespace", || {
            assert!(holder.is_running(), "cannot make a namespace; see tests/run\n{}", holder.finish());
            !holder.stdout().is_empty()
        });
        Self { holder }
    }

    pub fn pid(&self) -> Pid {
        self.holder.pid()
    }

    /// `nsenter` becomes the program, so signals reach it.
    pub fn command(&self, path: &Path) -> Command {
        let mut command = program("nsenter".as_ref());
        command.args(["--user", "--net", "--mount", "--preserve-credentials", "--target"]);
        command.arg(self.pid().to_string()).arg(path);
        command
    }

    /// Runs shell commands, which must all succeed.
    #[track_caller]
    pub fn run(&self, script: &str) {
        let script = format!("PATH=$PATH:/usr/sbin:/sbin\n{script}");
        Running::start(self.command("sh".as_ref()).args(["-ec", &script])).finish().succeeds();
    }
}
