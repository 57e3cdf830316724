//! The Unix socket by which the command line reaches its node.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use brine_modules::Node;
use brine_proto::local::{self, MAX_REQUEST_BYTES, Progress, Request, Response};
use brine_proto::{NodeId, Outcome};
use nix::unistd::{Uid, User};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc, watch};

use crate::hub::HubHandle;
use crate::minion::AgentHandle;
use crate::runners;

/// The kernel's limit on a socket's path, less the final NUL.
const MAX_SOCKET_PATH_BYTES: usize = 107;
/// More commands than this wait their turn.
const MAX_CLIENTS: usize = 1024;
/// Returns that wait for a command line which is not reading. Beyond it, they are only in the job cache.
const MAX_CLIENT_BACKLOG_BYTES: usize = 1 << 30;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn connect(socket: &Path) -> io::Result<std::os::unix::net::UnixStream> {
    by_short_path(socket, |path| std::os::unix::net::UnixStream::connect(path))
}

/// A deep `root_dir` makes the path too long for a socket, but not the way through its open folder.
fn by_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > MAX_SOCKET_PATH_BYTES => {
            let folder = File::open(folder)?;
            open(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        }
        _ => open(path),
    }
}

/// What answers requests. The hub is absent while a relay waits for its certificate, and says why.
#[derive(Clone)]
pub struct Services {
    pub id: NodeId,
    pub agent: Option<AgentHandle>,
    pub hub: Option<watch::Receiver<Result<HubHandle, String>>>,
}

/// Removes its file when dropped.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
}

impl Socket {
    /// The caller holds the node's lock, so a socket that is there already is a dead node's.
    pub fn bind(path: &Path) -> Result<Self> {
        anyhow::ensure!(
            connect(path).is_err(),
            "another node is serving {}; give each its own root_dir",
            path.display()
        );
        let _ = std::fs::remove_file(path);
        let bind = || {
            let listener = by_short_path(path, |path| UnixListener::bind(path))?;
            std::fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
        };
        let listener = bind().with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(Self { listener, path: path.to_owned() })
    }

    pub async fn serve(self, services: Services) {
        let places = Arc::new(Semaphore::new(MAX_CLIENTS));
        while let Ok(place) = places.clone().acquire_owned().await {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    let services = services.clone();
                    tokio::spawn(async move {
                        let _ = converse(stream, services)
                            .await
                            .inspect_err(|it| log::debug!("command line: {it}"));
                        drop(place);
                    });
                }
                Err(error) => {
                    log::error!("cannot accept on {}: {error}", self.path.display());
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Whoever asked: the command line, or a runner on its behalf. Dropping every clone ends the answer.
#[derive(Clone)]
pub struct Client {
    pub user: String,
    responses: mpsc::UnboundedSender<(Response, usize)>,
    backlog_bytes: Arc<AtomicUsize>,
}

pub struct Responses {
    queue: mpsc::UnboundedReceiver<(Response, usize)>,
    backlog_bytes: Arc<AtomicUsize>,
}

impl Client {
    pub fn new(user: String) -> (Self, Responses) {
        let ((responses, queue), backlog_bytes) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        (Self { user, responses, backlog_bytes: backlog_bytes.clone() }, Responses { queue, backlog_bytes })
    }

    pub fn send(&self, response: Response) {
        let size = |(_, progress): &(u32, Progress)| match progress {
            Progress::Ended(Outcome::Returned(result)) => result.data.len(),
            _ => 0,
        };
        let bytes = if let Response::Progress(news) = &response { news.iter().map(size).sum() } else { 0 };
        self.backlog_bytes.fetch_add(bytes, Ordering::Relaxed);
        let _ = self.responses.send((response, bytes));
    }

    pub fn fail(&self, message: impl Into<String>) {
        self.send(Response::Error { message: message.into(), usage: false });
    }

    /// The request itself was wrong.
    pub fn refuse(&self, message: impl Into<String>) {
        self.send(Response::Error { message: message.into(), usage: true });
    }

    pub fn has_hung_up(&self) -> bool {
        self.responses.is_closed()
    }

    pub fn is_too_slow(&self) -> bool {
        self.backlog_bytes.load(Ordering::Relaxed) > MAX_CLIENT_BACKLOG_BYTES
    }
}

impl Responses {
    pub async fn next(&mut self) -> Option<Response> {
        let (response, bytes) = self.queue.recv().await?;
        self.backlog_bytes.fetch_sub(bytes, Ordering::Relaxed);
        Some(response)
    }
}

async fn converse(mut stream: UnixStream, services: Services) -> io::Result<()> {
    let uid = Uid::from_raw(stream.peer_cred()?.uid());
    let request = tokio::time::timeout(REQUEST_TIMEOUT, read_request(&mut stream)).await?;
    let (client, mut responses) = Client::new(user_name(uid));
    match request {
        _ if !uid.is_root() && uid != Uid::effective() => {
            client.fail(format!(
                "permission denied: only root and the node's own user may use it, not {}",
                client.user
            ));
        }
        Ok(request) => services.answer(request, client.clone()),
        Err(error) => client.refuse(error.to_string()),
    }
    drop(client);
    let (mut reader, mut writer) = stream.split();
    loop {
        tokio::select! {
            biased;
            response = responses.next() => match response {
                Some(response) => writer.write_all(&local::encode(&response)).await?,
                None => return Ok(()),
            },
            _hung_up = reader.read_u8() => return Ok(()),
        }
    }
}

async fn read_request(stream: &mut UnixStream) -> io::Result<Request> {
    let length = stream.read_u32().await? as usize;
    if length > MAX_REQUEST_BYTES {
        return Err(io::Error::other(format!("the request is above the limit of {MAX_REQUEST_BYTES} bytes")));
    }
    let mut frame = Vec::new();
    stream.take(length as u64).read_to_end(&mut frame).await?;
    local::decode(&frame)
}

/// Root needs no look-up, which could otherwise stall the event loop on a directory server.
fn user_name(uid: Uid) -> String {
    if uid.is_root() {
        return "root".into();
    }
    User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

impl Services {
    fn answer(&self, request: Request, client: Client) {
        let agent = self.agent.as_ref();
        match request {
            Request::RunningJobs => {
                client.send(Response::Running(agent.map(Node::running_jobs).unwrap_or_default()))
            }
            Request::SignalJob { jid, signal } => {
                let was_running = agent.is_some_and(|agent| agent.signal_job(jid, signal));
                client.send(Response::Value { value: was_running.into(), retcode: 0 });
            }
            Request::RefreshGrains => {
                agent.inspect(|agent| agent.refresh(None));
                client.send(Response::Done);
            }
            Request::Library(query) => match agent.map(|agent| agent.library.clone()) {
                Some(library) => drop(tokio::spawn(async move {
                    client.send(Response::Library(library.answer_locally(query).await))
                })),
                None => {
                    client.fail(format!("{} runs no jobs, as it has no `minion` file; use --local", self.id))
                }
            },
            request => match (self.hub.as_ref().map(|hub| hub.borrow().clone()), request) {
                (None, _) => {
                    client.fail(format!("{} is a minion; run this at a master or a syndic", self.id))
                }
                (Some(Err(reason)), _) => client.fail(format!("{} is not serving yet: {reason}", self.id)),
                (Some(Ok(hub)), Request::Run(call)) => drop(tokio::spawn(runners::run(hub, call, client))),
                (Some(Ok(hub)), request) => hub.tell(move |hub| hub.answer(request, client)),
            },
        }
    }
}
