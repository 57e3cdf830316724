//! Feeds and drains a child from one thread, so that neither side can block the other.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::Exchange;

const READ_BYTES: usize = 32 << 10;

/// Our ends of a child's standard streams. Each is `None` once it is closed.
pub struct Pipes<'a> {
    stdin: Option<PipeWriter>,
    unsent: &'a [u8],
    outputs: [(Option<PipeReader>, Captured); 2],
    max_output_bytes: usize,
}

/// The start of what a child wrote to one stream.
#[derive(Default)]
pub struct Captured {
    pub bytes: Vec<u8>,
    /// Includes what was not kept.
    pub total_bytes: usize,
}

impl<'a> Pipes<'a> {
    /// Also gives the child's stdin, stdout and stderr.
    pub fn open(exchange: &Exchange<'a>) -> io::Result<(Self, [Stdio; 3])> {
        let (child_stdin, stdin) = exchange.stdin.map(|_| io::pipe()).transpose()?.unzip();
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = if exchange.merge_stderr {
            (None, child_stdout.try_clone()?)
        } else {
            io::pipe().map(|(reader, writer)| (Some(reader), writer))?
        };
        let pipes = Self {
            stdin,
            unsent: exchange.stdin.unwrap_or_default(),
            outputs: [Some(stdout), stderr].map(|reader| (reader, Captured::default())),
            max_output_bytes: exchange.max_output_bytes,
        };
        for end in pipes.open_ends() {
            fcntl(end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        Ok((
            pipes,
            [child_stdin.map_or_else(Stdio::null, Stdio::from), child_stdout.into(), child_stderr.into()],
        ))
    }

    pub fn is_open(&self) -> bool {
        self.open_ends().next().is_some()
    }

    /// Waits until a pipe is ready, or for `timeout`, and moves what can be moved.
    pub fn serve(&mut self, timeout: Duration) -> io::Result<()> {
        let timeout =
            PollTimeout::try_from(timeout.max(Duration::from_millis(1))).unwrap_or(PollTimeout::MAX);
        match poll(&mut self.open_ends().collect::<Vec<_>>(), timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        self.feed();
        self.drain()
    }

    pub fn into_output(self) -> [Captured; 2] {
        self.outputs.map(|(_, captured)| captured)
    }

    fn open_ends(&self) -> impl Iterator<Item = PollFd<'_>> {
        let readers = self.outputs.iter().filter_map(|(reader, _)| reader.as_ref());
        let writer = self.stdin.iter().map(|writer| PollFd::new(writer.as_fd(), PollFlags::POLLOUT));
        readers.map(|reader| PollFd::new(reader.as_fd(), PollFlags::POLLIN)).chain(writer)
    }

    fn feed(&mut self) {
        let Some(stdin) = &mut self.stdin else { return };
        match stdin.write(self.unsent) {
            Ok(count) => self.unsent = &self.unsent[count..],
            Err(error) if is_transient(&error) => {}
            // A child need not read its input.
            Err(_) => self.unsent = &[],
        }
        if self.unsent.is_empty() {
            self.stdin = None;
        }
    }

    fn drain(&mut self) -> io::Result<()> {
        let mut buffer = [0; READ_BYTES];
        for (reader, captured) in &mut self.outputs {
            match reader.as_mut().map(|reader| reader.read(&mut buffer)) {
                None | Some(Ok(0)) => *reader = None,
                Some(Ok(count)) => {
                    let kept = count.min(self.max_output_bytes - captured.bytes.len());
                    captured.bytes.extend_from_slice(&buffer[..kept]);
                    captured.total_bytes = captured.total_bytes.saturating_add(count);
                }
                Some(Err(error)) if is_transient(&error) => {}
                Some(Err(error)) => return Err(error),
            }
        }
        Ok(())
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
