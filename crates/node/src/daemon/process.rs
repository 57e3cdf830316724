//! The Unix side of being a daemon: limits, user, lock, pid file and detaching.

use std::ffi::CString;
use std::fs::{File, TryLockError};
use std::io::{PipeWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use brine_topology::Config;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Uid, User};

/// Raises the soft limit to the hard one, and both to `wanted` if that is higher.
pub fn raise_open_file_limit(wanted: Option<u64>) -> Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).context("cannot raise the open-file limit")?;
    match wanted.filter(|wanted| *wanted > hard) {
        Some(wanted) => setrlimit(Resource::RLIMIT_NOFILE, wanted, wanted)
            .with_context(|| format!("max_open_files is {wanted}, but the limit stays at {hard}")),
        None => Ok(()),
    }
}

/// The user to change to: `None` if none is asked for, or we are that user.
pub fn target_user(name: Option<&str>) -> Result<Option<User>> {
    let Some(name) = name else { return Ok(None) };
    let user = User::from_name(name)?
        .with_context(|| format!("the user `{name}` does not exist; check `user` or -u"))?;
    if user.uid == Uid::effective() {
        return Ok(None);
    }
    ensure!(Uid::effective().is_root(), "only root can run the node as `{name}`; check `user` or -u");
    Ok(Some(user))
}

pub fn become_user(user: &User) -> Result<()> {
    let change = || -> Result<()> {
        unistd::initgroups(&CString::new(user.name.as_str())?, user.gid)?;
        unistd::setgid(user.gid)?;
        Ok(unistd::setuid(user.uid)?)
    };
    change().with_context(|| format!("cannot become the user `{}`", user.name))?;
    // SAFETY: the process has no other thread yet.
    unsafe {
        std::env::set_var("HOME", &user.dir);
        std::env::set_var("USER", &user.name);
        std::env::set_var("LOGNAME", &user.name);
    }
    Ok(())
}

/// Keeps a second node away from this one's files for as long as the result is held.
pub fn lock(config: &Config) -> Result<File> {
    let folder = &config.cache_dir;
    let file = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            let pid = std::fs::read_to_string(&config.pidfile).map(|pid| format!(" (pid {})", pid.trim()));
            bail!(
                "a node is already running{} with the cache {}. One node serves both the master and the \
                 minion file of its config; another needs its own root_dir",
                pid.unwrap_or_default(),
                folder.display()
            )
        }
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", folder.display()))
        }
    }
}

/// Removes its file when dropped.
pub struct PidFile(PathBuf);

impl PidFile {
    pub fn write(path: &Path) -> Result<Self> {
        brine_proto::file::replace(path, format!("{}\n", std::process::id()).as_bytes(), 0o644)?;
        Ok(Self(path.to_owned()))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        // After a change of user, the folder may no longer be ours to write.
        let _ = std::fs::remove_file(&self.0);
    }
}

/// The child of `-d`. Its parent waits, so that a failure to start is still seen on the terminal.
pub struct Detached(PipeWriter);

impl Detached {
    /// Returns only in the child.
    pub fn fork() -> Result<Self> {
        let (mut ready, report) = std::io::pipe()?;
        // SAFETY: the process has no other thread yet.
        let ForkResult::Parent { child } = (unsafe { unistd::fork() }).context("cannot fork")? else {
            unistd::setsid()?;
            std::env::set_current_dir("/")?;
            return Ok(Self(report));
        };
        drop(report);
        let code = match ready.read_exact(&mut [0]).map_err(|_| waitpid(child, None)) {
            Ok(()) => 0,
            Err(Ok(WaitStatus::Exited(_, code @ 1..))) => code,
            Err(_) => 1,
        };
        std::process::exit(code)
    }

    pub fn report_ready(mut self) -> Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::dup2_stdin(&null)?;
        unistd::dup2_stdout(&null)?;
        unistd::dup2_stderr(&null)?;
        Ok(self.0.write_all(&[1])?)
    }
}
