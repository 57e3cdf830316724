//! A throwaway Debian host with a real systemd, from `tests/clean-root`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::{packages, repository, shell};
use crate::fleet::{Ran, Running, program, wait_for};

pub struct Debian {
    /// It takes the host down when its standard input closes, which that does however the test ends.
    keeper: Child,
    init: String,
}

impl Debian {
    /// With revision 1 installed, and all the packages in `/srv`.
    pub fn with_brine() -> Self {
        let mut boot = Command::new(repository().join("tests/clean-root/boot"));
        let mut keeper = boot.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let init = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
        let host = Self { keeper, init: init.expect("the host did not boot").unwrap() };
        let copy = format!("cp --parents */*.deb 2/Packages /proc/{}/root/srv", host.init);
        shell(packages(), &copy).succeeds();
        host.run("dpkg --install /srv/1/brine_*.deb");
        host
    }

    /// Runs shell commands as root, which must all succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> Ran {
        self.try_run(script).succeeds()
    }

    #[track_caller]
    pub fn try_run(&self, script: &str) -> Ran {
        self.spawn(script).finish()
    }

    pub fn spawn(&self, script: &str) -> Running {
        let script = format!("export PATH=/usr/sbin:/usr/bin\n{script}");
        let mut enter = program("nsenter".as_ref());
        Running::start(enter.args(["--all", "--target", &self.init, "/bin/sh", "-ec", &script]))
    }

    #[track_caller]
    pub fn wait_for(&self, script: &str) {
        wait_for(script, || {
            let ran = self.try_run(script);
            if ran.code == Some(0) { Ok(()) } else { Err(ran.to_string()) }
        });
    }
}

impl Drop for Debian {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let mut journal = program("nsenter".as_ref());
            journal.args(["--all", "--target", &self.init, "journalctl", "--unit", "brine"]);
            let journal = journal.output().map(|output| output.stdout).unwrap_or_default();
            eprintln!("---- journal\n{}", String::from_utf8_lossy(&journal));
        }
        drop(self.keeper.stdin.take());
        let _ = self.keeper.wait();
    }
}
