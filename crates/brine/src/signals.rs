//! Signals as something to wait for, beside a socket or alone.
//!
//! A handler writes each to a pipe. Blocking them instead would pass the mask on to child processes.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// The ways in which an operator or a closing terminal asks a program to stop.
pub const STOP: &[Signal] = &[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

static PIPE_WRITER: AtomicI32 = AtomicI32::new(-1);

/// The caught signals of this process. There should be only one.
pub struct Signals(PipeReader);

pub enum Wake {
    Signal(i32),
    Readable,
    Timeout,
}

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        PIPE_WRITER.store(writer.into_raw_fd(), Ordering::SeqCst);
        let action = SigAction::new(SigHandler::Handler(on_signal), SaFlags::SA_RESTART, SigSet::empty());
        for &signal in signals {
            // SAFETY: the handler only calls write(2), which is async-signal-safe, and restores errno.
            unsafe { sigaction(signal, &action) }?;
        }
        Ok(Self(reader))
    }

    /// Waits for a signal, for `other` to be readable, or for the time to pass; in that order of precedence.
    pub fn wait(&self, other: Option<BorrowedFd>, timeout: Option<Duration>) -> io::Result<Wake> {
        let timeout =
            timeout.map_or(PollTimeout::NONE, |timeout| timeout.try_into().unwrap_or(PollTimeout::MAX));
        let own = self.0.as_fd();
        let mut watched = [own, other.unwrap_or(own)].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        loop {
            match poll(&mut watched, timeout) {
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
                Ok(0) => return Ok(Wake::Timeout),
                Ok(_) if watched[0].any() == Some(true) || other.is_none() => {
                    let mut number = [0];
                    (&self.0).read_exact(&mut number)?;
                    return Ok(Wake::Signal(number[0].into()));
                }
                Ok(_) => return Ok(Wake::Readable),
            }
        }
    }
}

extern "C" fn on_signal(number: libc::c_int) {
    let errno = Errno::last_raw();
    let byte = number as u8;
    // SAFETY: the descriptor is never closed, and `byte` outlives the call.
    unsafe { libc::write(PIPE_WRITER.load(Ordering::SeqCst), (&raw const byte).cast(), 1) };
    Errno::set_raw(errno);
}
