//! One state run at a time on a host, among the daemon's jobs and those of `call`.
//!
//! Each run, waiting or running, holds a lock on a numbered ticket that describes it. It is the turn of the
//! first ticket that is still locked, so runs go in order, and one that is killed blocks nobody.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use brine_value::Value;

use crate::function::Context;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub enum Refusal {
    /// Describes the run that is in the way.
    Busy(String),
    Io(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Gives up the turn when dropped.
pub struct Ticket {
    path: PathBuf,
    _locked: File,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = fs_err::remove_file(&self.path);
    }
}

/// `queue` is True to wait, or the length of a queue that is too long to join. `None`: no ticket is needed.
pub fn acquire(cx: &Context, queue: &Value) -> Result<Option<Ticket>, Refusal> {
    let (folder, own) = (folder(cx), describe(cx));
    let (ticket, number) = {
        let _guard = match Guard::take(&folder) {
            // A user without a cache folder can still try states with `call`.
            Err(error)
                if cx.settings.is_call
                    && matches!(
                        error.kind(),
                        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
                    ) =>
            {
                return Ok(None);
            }
            guard => guard?,
        };
        let ahead = live_tickets(&folder)?;
        if ahead.iter().any(|(_, holder)| *holder == own) {
            // This run was started by another of the same job.
            return Ok(None);
        }
        let may_wait = *queue == true.into()
            || queue.as_int().is_some_and(|most| most == 0 || most > ahead.len() as i128);
        if let Some((_, holder)) = ahead.first().filter(|_| !may_wait) {
            return Err(Refusal::Busy(format!("{holder}\nhint: pass queue=True to wait for it")));
        }
        let number = ahead.last().map_or(0, |(last, _)| last + 1);
        let path = folder.join(number.to_string());
        let mut file = open_private(&path)?;
        file.lock()?;
        file.write_all(own.as_bytes())?;
        (Ticket { path, _locked: file }, number)
    };
    loop {
        let first = Guard::take(&folder).and_then(|_guard| live_tickets(&folder))?.into_iter().next();
        match first.filter(|(first, _)| *first < number) {
            None => return Ok(Some(ticket)),
            Some((_, holder)) if cx.control.stopped_by().is_some() => return Err(Refusal::Busy(holder)),
            Some(_) => cx.control.sleep(POLL_INTERVAL),
        }
    }
}

/// Describes the other runs, first that whose turn it is.
pub fn others(cx: &Context) -> io::Result<Vec<String>> {
    let (folder, own) = (folder(cx), describe(cx));
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let _guard = Guard::take(&folder)?;
    Ok(live_tickets(&folder)?.into_iter().map(|(_, holder)| holder).filter(|holder| *holder != own).collect())
}

/// When a run last started or ended.
pub fn last_change(cx: &Context) -> Option<SystemTime> {
    folder(cx).metadata().and_then(|folder| folder.modified()).ok()
}

fn folder(cx: &Context) -> PathBuf {
    cx.settings.cache_dir.join("state-runs")
}

/// Held while tickets are read or made.
struct Guard(File);

impl Guard {
    fn take(folder: &Path) -> io::Result<Self> {
        fs_err::create_dir_all(folder)?;
        let file = open_private(&folder.join("guard"))?;
        file.lock()?;
        Ok(Self(file))
    }
}

impl Drop for Guard {
    /// Closing would not do while a child that another thread has just forked still has the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Whoever can open a file can lock it, and so hold up every run.
fn open_private(path: &Path) -> io::Result<File> {
    let mut options = fs_err::OpenOptions::new();
    options.create(true).append(true).options_mut().mode(0o600);
    Ok(options.open(path)?.into_parts().0)
}

/// In order, each with its description. Removes those of runs that were killed.
fn live_tickets(folder: &Path) -> io::Result<Vec<(u64, String)>> {
    let mut tickets = Vec::new();
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        let Some(number) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let file = match File::open(entry.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            file => file?,
        };
        match file.try_lock() {
            Ok(()) => drop(fs_err::remove_file(entry.path())),
            Err(TryLockError::WouldBlock) => tickets.push((number, io::read_to_string(file)?)),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    tickets.sort();
    Ok(tickets)
}

fn describe(cx: &Context) -> String {
    let (function, pid, jid) = (cx.job.function_value(), std::process::id(), cx.job.jid);
    let issued = jiff::Timestamp::from_millisecond(jid.unix_millis().cast_signed()).unwrap_or_default();
    let issued = issued.strftime("%Y, %b %d %H:%M:%S.%6f");
    format!("The function \"{function}\" is running as PID {pid} and was started at {issued} with jid {jid}")
}
