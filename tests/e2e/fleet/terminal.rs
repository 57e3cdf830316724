//! A command on a pseudo-terminal.

use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::{Running, wait_for};

pub struct Terminal {
    pub process: Running,
    master: PtyMaster,
    screen: Vec<u8>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let master =
            posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let mut options = std::fs::File::options();
        options.read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits());
        let slave = options.open(ptsname_r(&master).unwrap()).unwrap();
        let attach = move || Ok(dup2_stdin(&slave).and(dup2_stdout(&slave)).and(dup2_stderr(&slave))?);
        // SAFETY: the closure makes three system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(attach) };
        Self { process: Running::start(command.env("TERM", "xterm")), master, screen: Vec::new() }
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.master, "{line}").unwrap();
    }

    /// Gives all that was written so far.
    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) -> String {
        wait_for(&format!("{text:?} on the terminal"), || {
            // It keeps what it has read, and always ends in an error: nothing more yet, or nobody left to write.
            let _ = self.master.read_to_end(&mut self.screen);
            let screen = String::from_utf8_lossy(&self.screen).into_owned();
            if screen.contains(text) { Ok(screen) } else { Err(screen) }
        })
    }
}
