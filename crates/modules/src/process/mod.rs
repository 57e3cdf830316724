//! Runs a child process to its end, within a timeout and a cap on its output.

mod account;
mod overlay;
mod pipes;
mod spawn;
mod tool;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

pub use account::Account;
pub use overlay::Overlay;
pub use pipes::Captured;
use pipes::Pipes;
pub use spawn::{Environment, Program};
pub use tool::{Output, Tool};

use crate::control::{Deadline, JobControl, signal_group};

/// How often a waiting job looks whether it was stopped, in case its pipes are held by a process that lives on.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// What to exchange with a child, and for how long.
#[derive(Default)]
pub struct Exchange<'a> {
    pub stdin: Option<&'a [u8]>,
    /// Sends stderr down the pipe of stdout.
    pub merge_stderr: bool,
    pub timeout: Option<Duration>,
    /// How much of each stream to keep. The rest is read and counted.
    pub max_output_bytes: usize,
}

pub struct Finished {
    pub pid: u32,
    /// The exit code, or minus the signal that ended the child; `None` after a timeout.
    pub code: Option<i32>,
    pub stdout: Captured,
    pub stderr: Captured,
}

impl Program {
    /// Returns when the child has exited and its output is closed. A timeout kills its whole process group.
    pub fn run(&self, exchange: &Exchange, control: &JobControl) -> io::Result<Finished> {
        let deadline =
            Deadline::shorten(exchange.timeout).and_then(|timeout| Instant::now().checked_add(timeout));
        let (mut pipes, child_ends) = Pipes::open(exchange)?;
        let mut child = self.spawn(child_ends)?;
        control.attach(child.id());
        let ended = attend(&child, &mut pipes, deadline, control);
        if !matches!(ended, Ok(true)) {
            signal_group(child.id(), libc::SIGKILL);
        }
        control.detach();
        let status = child.wait()?;
        let code = status.code().or(status.signal().map(|signal| -signal));
        let [stdout, stderr] = pipes.into_output();
        Ok(Finished { pid: child.id(), code: if ended? { code } else { None }, stdout, stderr })
    }

    /// Starts a child that outlives the job, and gives its pid. `held` is dropped when the child exits.
    pub fn start_in_background(&self, held: impl Send + 'static) -> io::Result<u32> {
        let mut child = self.spawn([Stdio::null(), Stdio::null(), Stdio::null()])?;
        let pid = child.id();
        std::thread::Builder::new().name("reaper".into()).spawn(move || {
            let _ = child.wait();
            drop(held);
        })?;
        Ok(pid)
    }
}

/// Serves the pipes until the child is done, and says whether that was before the deadline.
fn attend(
    child: &Child,
    pipes: &mut Pipes,
    deadline: Option<Instant>,
    control: &JobControl,
) -> io::Result<bool> {
    // A child nearly always exits just after closing its pipes, so the first naps are short.
    let mut nap = Duration::from_micros(50);
    loop {
        let is_open = pipes.is_open();
        if (!is_open || control.stopped_by().is_some()) && has_exited(child, !is_open && deadline.is_none())?
        {
            return Ok(true);
        }
        let left =
            deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        if left.is_zero() {
            return Ok(false);
        }
        if is_open {
            pipes.serve(left.min(STOP_CHECK_INTERVAL))?;
        } else {
            std::thread::sleep(left.min(nap));
            nap = STOP_CHECK_INTERVAL.min(nap * 2);
        }
    }
}

/// Leaves the child unreaped, so that its group's id stays ours to signal.
fn has_exited(child: &Child, block: bool) -> io::Result<bool> {
    let mut flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
    flags.set(WaitPidFlag::WNOHANG, !block);
    match waitid(Id::Pid(Pid::from_raw(child.id().cast_signed())), flags) {
        Ok(WaitStatus::StillAlive) | Err(Errno::EINTR) => Ok(false),
        // nix gives EINVAL for a death by a real-time signal, which it has no name for.
        Ok(_) | Err(Errno::EINVAL) => Ok(true),
        Err(error) => Err(error.into()),
    }
}
