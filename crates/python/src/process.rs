//! The child itself: its frames, what it prints, and its end.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

const SOURCES: &str = include_str!(concat!(env!("OUT_DIR"), "/sources"));

/// Reads the first frame, which holds [`SOURCES`], and runs the file that can import the others.
const BOOTSTRAP: &str = "import sys; r = sys.stdin.buffer.raw; \
    t = lambda n: b'' if n == 0 else (lambda b: b + t(n - len(b)) if b else sys.exit())(r.read(n)); \
    p = t(int.from_bytes(t(4), 'big')).decode().split('\\0'); s = dict(zip(p[::2], p[1::2])); \
    g = {'__name__': 'brine_boot'}; exec(compile(s['brine_host/boot.py'], 'brine_host/boot.py', 'exec'), g); \
    g['boot'](s)";

const MAX_FRAME_BYTES: usize = 256 << 20;
/// Of what it printed, kept to explain its death.
const MAX_TAIL_BYTES: usize = 8 << 10;
const READ_BYTES: usize = 64 << 10;
/// Its own children may hold the socket open after it has died.
const LIFE_CHECK_MILLIS: u16 = 200;

pub struct Process {
    /// It leads its own group, and is not reaped before this is dropped.
    child: Child,
    socket: UnixStream,
    /// Its stdout and stderr, until their end.
    printed: Option<PipeReader>,
    is_echoed: bool,
    tail: Vec<u8>,
    unsent: Vec<u8>,
    received: Vec<u8>,
}

pub enum Silence {
    Late,
    /// With the reason.
    Broken(String),
}

impl Process {
    pub fn start(interpreter: &Path, is_echoed: bool) -> io::Result<Self> {
        let ((socket, theirs), (printed, printer)) = (UnixStream::pair()?, io::pipe()?);
        socket.set_nonblocking(true)?;
        let child = Command::new(interpreter)
            .args(["-B", "-u", "-c", BOOTSTRAP])
            // With it, a child could report to systemd in the daemon's name.
            .env_remove("NOTIFY_SOCKET")
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(printer.try_clone()?)
            .stderr(printer)
            .spawn()?;
        let (tail, unsent, received) = Default::default();
        let mut process = Self { child, socket, printed: Some(printed), is_echoed, tail, unsent, received };
        process.send(SOURCES.as_bytes());
        Ok(process)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// It leaves during the next [`Self::receive`].
    pub fn send(&mut self, frame: &[u8]) {
        self.unsent.extend(u32::try_from(frame.len()).unwrap_or(u32::MAX).to_be_bytes());
        self.unsent.extend(frame);
    }

    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Vec<u8>, Silence> {
        loop {
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(Silence::Late);
            }
            if let Some(frame) = self.take_frame()? {
                return Ok(frame);
            }
            if !self.exchange().unwrap_or(false) {
                return Err(Silence::Broken(self.describe_end()));
            }
        }
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill(self.pid(), signal);
    }

    /// With all that it has started.
    pub fn kill_group(&self) {
        let _ = killpg(self.pid(), Signal::SIGKILL);
    }

    pub fn is_alive(&self) -> bool {
        self.status(WaitPidFlag::WNOHANG) == Ok(WaitStatus::StillAlive)
    }

    pub fn take_tail(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.tail)).trim_end().to_owned()
    }

    fn take_frame(&mut self) -> Result<Option<Vec<u8>>, Silence> {
        let Some((length, body)) = self.received.split_first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(Silence::Broken(format!(
                "Python sent {length} bytes; the limit is {MAX_FRAME_BYTES}"
            )));
        }
        let frame = body.get(..length).map(<[u8]>::to_vec);
        Ok(frame.inspect(|_| drop(self.received.drain(..4 + length))))
    }

    /// Waits a little, and moves what bytes it can. Returns whether more may come.
    fn exchange(&mut self) -> io::Result<bool> {
        if !self.unsent.is_empty() {
            let count = unless_blocked(self.socket.write(&self.unsent))?.unwrap_or(0);
            self.unsent.drain(..count);
        }
        let writable = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        let mut watched = vec![PollFd::new(self.socket.as_fd(), PollFlags::POLLIN | writable)];
        watched.extend(self.printed.as_ref().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)));
        match poll(&mut watched, LIFE_CHECK_MILLIS) {
            Ok(0) | Err(Errno::EINTR) => return Ok(self.is_alive()),
            result => result?,
        };
        self.read_printed();
        let mut buffer = [0; READ_BYTES];
        let count = unless_blocked(self.socket.read(&mut buffer))?;
        self.received.extend(&buffer[..count.unwrap_or(0)]);
        Ok(count != Some(0))
    }

    /// Reads once, if that would not block.
    fn read_printed(&mut self) {
        let Some(pipe) = &mut self.printed else { return };
        if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], 0_u8) != Ok(1) {
            return;
        }
        let mut buffer = [0; READ_BYTES];
        let Ok(count @ 1..) = pipe.read(&mut buffer) else { return self.printed = None };
        let bytes = &buffer[..count];
        if self.is_echoed {
            let _ = io::stderr().write_all(bytes);
        } else if !bytes.trim_ascii().is_empty() {
            log::info!("Python printed: {}", String::from_utf8_lossy(bytes).trim_end());
        }
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(MAX_TAIL_BYTES));
    }

    fn describe_end(&mut self) -> String {
        // One that is exiting keeps its status. One that has only closed its socket is of no more use.
        self.signal(Signal::SIGKILL);
        let how = match self.status(WaitPidFlag::empty()) {
            Ok(WaitStatus::Exited(_, code)) => format!("exited with code {code}"),
            Ok(WaitStatus::Signaled(_, signal, _)) => format!("was ended by {signal}"),
            _ => "ended".to_owned(),
        };
        self.read_printed();
        format!("the Python process {how}")
    }

    fn status(&self, flags: WaitPidFlag) -> nix::Result<WaitStatus> {
        waitid(Id::Pid(self.pid()), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | flags)
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }
}

/// Spares the rest of its group, since an extension may have started a daemon.
impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}
