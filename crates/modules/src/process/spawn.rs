//! Starts a child that inherits nothing of the daemon's own making.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};
use nix::unistd::setsid;

use super::account::Credentials;

/// The usual soft limit. The daemon raises its own, which breaks programs that use `select`.
const MAX_OPEN_FILES: libc::rlim_t = 1024;

pub type Environment = BTreeMap<OsString, OsString>;

/// A program, and the world to start it in.
pub struct Program {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: Environment,
    pub umask: Option<u32>,
    pub credentials: Credentials,
}

impl Program {
    pub(super) fn spawn(&self, [stdin, stdout, stderr]: [Stdio; 3]) -> io::Result<Child> {
        let (program, args) =
            self.argv.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.cwd).env_clear().envs(&self.env);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let (mask, credentials, last_signal) = (self.umask, self.credentials.clone(), libc::SIGRTMAX());
        let prepare = move || {
            // A session and not just a group: a child that asks the terminal for a password fails, not hangs.
            setsid()?;
            reset_signals(last_signal)?;
            close_descriptors_on_exec();
            let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
            setrlimit(Resource::RLIMIT_NOFILE, soft.min(MAX_OPEN_FILES), hard)?;
            if let Some(mask) = mask {
                umask(Mode::from_bits_truncate(mask));
            }
            Ok(credentials.assume()?)
        };
        // SAFETY: `prepare` makes only system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) }.spawn()
    }
}

/// Ignored and blocked signals would survive `exec`.
fn reset_signals(last_signal: i32) -> nix::Result<()> {
    // All zeroes is the default disposition. libc's wrapper would refuse the signals that libc reserves.
    let (action, set_bytes) = ([0_u64; 8], last_signal as usize / 8);
    for signal in 1..=last_signal {
        // SAFETY: the kernel only reads `action`, which is larger than its struct. For KILL and STOP it fails.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &raw const action, 0_usize, set_bytes) };
    }
    SigSet::empty().thread_set_mask()
}

/// Our own descriptors are marked already; this is for those that the daemon inherited.
fn close_descriptors_on_exec() {
    // SAFETY: these calls touch no memory, and close nothing before `exec`.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC) != 0 {
            // Linux before 5.11.
            for descriptor in 3..MAX_OPEN_FILES as i32 {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
}
