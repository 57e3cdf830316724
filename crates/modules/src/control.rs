//! Signalling a job from another thread.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// The signals that end a job. Any other is only passed on to its child.
const TERMINATING: [i32; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGKILL, libc::SIGTERM];

thread_local! {
    /// See [`Deadline`].
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// While it lives, this thread's work ends at a given time as if its job had been killed. It holds the one
/// that it replaced.
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    /// An earlier one stays in force.
    pub fn set(time: Option<Instant>) -> Self {
        Self(DEADLINE.replace(DEADLINE.get().into_iter().chain(time).min()))
    }

    /// This thread's, for [`Self::set`] in a thread that takes over some of its work.
    pub fn current() -> Option<Instant> {
        DEADLINE.get()
    }

    /// The shorter of `timeout` and the time that is left.
    pub fn shorten(timeout: Option<Duration>) -> Option<Duration> {
        let left = DEADLINE.get().map(|time| time.saturating_duration_since(Instant::now()));
        timeout.into_iter().chain(left).min()
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        DEADLINE.set(self.0);
    }
}

/// The handle by which the daemon signals one running job.
#[derive(Default)]
pub struct JobControl {
    watcher: Option<Box<dyn Fn(Option<u32>) + Send + Sync>>,
    state: Mutex<State>,
    stopped: Condvar,
    pub(crate) overlay: crate::process::Overlay,
    /// The systemd unit that this process runs in, if the job has asked for its restart.
    pub(crate) unit_to_restart: OnceLock<String>,
}

#[derive(Debug, Default)]
struct State {
    /// One for each of the job's threads that waits for a child. It leads its own process group, and is not
    /// reaped while it stands here, so the id cannot be reused.
    children: Vec<(ThreadId, u32)>,
    stopped_by: Option<i32>,
}

impl JobControl {
    /// `watcher` is told each child's id when it starts, and [`Self::pid`] when one has ended.
    pub fn watched(watcher: impl Fn(Option<u32>) + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Box::new(watcher)), ..Self::default() }
    }

    /// Signals the process groups of the job's children. HUP, INT, QUIT, KILL and TERM also end the job.
    pub fn signal(&self, signal: i32) {
        let mut state = self.state();
        if TERMINATING.contains(&signal) {
            state.stopped_by = Some(signal);
            self.stopped.notify_all();
        }
        for &(_, child) in &state.children {
            signal_group(child, signal);
        }
    }

    /// The job's latest child.
    pub fn pid(&self) -> Option<u32> {
        self.state().children.last().map(|&(_, child)| child)
    }

    pub(crate) fn stopped_by(&self) -> Option<i32> {
        self.state().stopped_by.or_else(|| Deadline::shorten(None)?.is_zero().then_some(libc::SIGKILL))
    }

    /// Sleeps, unless the job is stopped first.
    pub(crate) fn sleep(&self, duration: Duration) {
        let duration = Deadline::shorten(Some(duration)).unwrap_or(duration);
        drop(self.stopped.wait_timeout_while(self.state(), duration, |state| state.stopped_by.is_none()));
    }

    /// Makes `child` a receiver of signals, and passes on one that came while it was starting.
    pub(crate) fn attach(&self, child: u32) {
        self.watcher.iter().for_each(|watcher| watcher(Some(child)));
        let mut state = self.state();
        state.children.push((thread::current().id(), child));
        if let Some(signal) = state.stopped_by {
            signal_group(child, signal);
        }
    }

    pub(crate) fn detach(&self) {
        self.state().children.retain(|&(owner, _)| owner != thread::current().id());
        self.watcher.iter().for_each(|watcher| watcher(self.pid()));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A group that is already gone needs no signal, so errors are ignored.
pub(crate) fn signal_group(leader: u32, signal: i32) {
    // SAFETY: `killpg` touches no memory. It is called directly because nix has no real-time signals.
    unsafe { libc::killpg(leader.cast_signed(), signal) };
}
