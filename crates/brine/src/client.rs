//! Asking the local node, and saying why it cannot be asked.

use std::io::{self, BufReader, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use brine_modules::Reply;
use brine_proto::Role;
use brine_proto::local::{self, Credentials, MAX_REQUEST_BYTES, Request, Response};
use brine_topology::Config;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::signals::{Signals, Wake};
use crate::usage;

/// How long the node may take over an answer that waits for no minion.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

const NODE_STOPPED: &str = "the node stopped before it had answered\nhint: its log says why";

const READ_BUFFER_BYTES: usize = 64 << 10;

static CREDENTIALS: OnceLock<Credentials> = OnceLock::new();

/// One request, and its responses as they come.
pub struct Client(BufReader<UnixStream>);

pub enum Event {
    Response(Response),
    Signal,
    Timeout,
}

impl Client {
    pub fn send(config: &Config, request: &Request) -> Result<Self> {
        let frame = local::encode(request);
        if frame.len() > MAX_REQUEST_BYTES {
            return Err(usage(format!("the request is above {} MiB", MAX_REQUEST_BYTES >> 20)));
        }
        log::debug!("asking the node at {}", config.socket.display());
        let mut socket = brine_node::connect(&config.socket)
            .map_err(|error| anyhow!(explain_connect(&error, &config.socket, &config.dir)))?;
        let login = CREDENTIALS.get().map(|it| local::encode(&Request::As(it.clone()))).unwrap_or_default();
        match socket.write_all(&login).and_then(|()| socket.write_all(&frame)) {
            // A node that hangs up early has left its reason to be read.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            result => result.context("cannot send the request to the node")?,
        }
        Ok(Self(BufReader::with_capacity(READ_BUFFER_BYTES, socket)))
    }

    /// The next response, unless a signal comes or the time passes first.
    pub fn next(&mut self, signals: &Signals, timeout: Option<Duration>) -> Result<Event> {
        if self.0.buffer().is_empty() {
            match signals.wait(Some(self.0.get_ref().as_fd()), timeout)? {
                Wake::Signal(_) => return Ok(Event::Signal),
                Wake::Timeout => return Ok(Event::Timeout),
                Wake::Readable => {}
            }
        }
        self.receive().map(Event::Response)
    }

    pub fn receive(&mut self) -> Result<Response> {
        match local::receive(&mut self.0) {
            Ok(Response::Error { message, usage: true }) => Err(usage(message)),
            Ok(Response::Error { message, usage: false }) => Err(anyhow!(message)),
            Ok(response) => Ok(response),
            Err(error) => Err(match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => anyhow!(NODE_STOPPED),
                ErrorKind::WouldBlock | ErrorKind::TimedOut => silent(),
                _ => anyhow!(error).context("cannot read the node's answer"),
            }),
        }
    }
}

/// Every later request of this process is made with these.
pub fn act_as(credentials: Credentials) {
    CREDENTIALS.get_or_init(|| credentials);
}

/// Sends a request that has a single response.
pub fn ask(config: &Config, request: &Request) -> Result<Response> {
    let mut client = Client::send(config, request)?;
    client.0.get_ref().set_read_timeout(Some(ANSWER_TIMEOUT))?;
    client.receive()
}

/// The same with no time limit, as a large file may take any time.
pub fn ask_patiently(config: &Config, request: &Request) -> Result<Response> {
    Client::send(config, request)?.receive()
}

/// Lets a job that runs in `call` read the answers to a request.
impl brine_modules::Replies for Client {
    fn next(&mut self, patience: Duration) -> Result<Reply, String> {
        let mut socket = [PollFd::new(self.0.get_ref().as_fd(), PollFlags::POLLIN)];
        let patience = PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX);
        if self.0.buffer().is_empty() && poll(&mut socket, patience).unwrap_or(0) == 0 {
            return Ok(Reply::Silence);
        }
        Ok(match self.receive().map_err(|error| format!("{error:#}"))? {
            Response::Value { value, retcode } => Reply::Value(value, retcode),
            _ => Reply::End,
        })
    }
}

pub fn require_relay(config: &Config) -> Result<()> {
    if config.role == Role::Minion {
        bail!(
            "this command needs a master or a syndic, and {} configures the minion `{}`\n\
             hint: name a relay's config folder with -c, or run a function on this host with `brine call`",
            config.dir.display(),
            config.id,
        );
    }
    Ok(())
}

/// Whether the node went away, and so may or may not have acted.
pub fn is_lost(error: &anyhow::Error) -> bool {
    error.downcast_ref::<&str>() == Some(&NODE_STOPPED)
}

pub fn silent() -> anyhow::Error {
    anyhow!(
        "the node is running, but has not answered in {} seconds\nhint: SIGUSR1 makes it log what it is doing",
        ANSWER_TIMEOUT.as_secs()
    )
}

pub fn unexpected() -> anyhow::Error {
    anyhow!("the node's answer does not fit the request\nhint: restart the node after upgrading")
}

fn explain_connect(error: &io::Error, socket: &Path, config_dir: &Path) -> String {
    let (socket, config_dir) = (socket.display(), config_dir.display());
    let start = format!("hint: start it with `brine node -c {config_dir}`");
    match error.kind() {
        ErrorKind::NotFound => format!("the node is not running: there is no socket at {socket}\n{start}"),
        ErrorKind::ConnectionRefused => {
            format!("the node is not running: nothing listens on its socket {socket}\n{start}")
        }
        ErrorKind::PermissionDenied => format!(
            "permission denied on the node's socket {socket}\n\
             hint: run this command as root, or as the user that the node runs as"
        ),
        _ => format!("cannot connect to the node's socket {socket}: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopped_node_and_a_forbidden_socket_are_told_apart() {
        let explain = |kind: ErrorKind| explain_connect(&kind.into(), "/run/s".as_ref(), "/etc/b".as_ref());
        for kind in [ErrorKind::NotFound, ErrorKind::ConnectionRefused] {
            let message = explain(kind);
            assert!(message.contains("not running") && message.contains("brine node -c /etc/b"), "{message}");
        }
        assert!(
            explain(ErrorKind::PermissionDenied).starts_with("permission denied on the node's socket /run/s")
        );
    }
}
