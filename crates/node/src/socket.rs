//! The Unix socket by which the command line reaches its node.

mod client;
mod services;
mod visitors;

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use brine_proto::local::{self, MAX_REQUEST_BYTES, Request, Response};
use nix::unistd::Uid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

pub use self::client::{Client, Responses};
pub use self::services::Services;
pub use self::visitors::{Visit, Visitors};
use crate::access::{Source, audit};

/// The kernel's limit on a socket's path, less the final NUL.
const MAX_SOCKET_PATH_BYTES: usize = 107;
/// More commands than this wait their turn.
const MAX_CLIENTS: usize = 1024;
/// All that a user with no rights may send before logging in.
const MAX_LOGIN_BYTES: usize = 4096;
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
        let (visitors, mut configs) = (Arc::new(Visitors::of_socket()), services.configs.clone());
        configs.mark_changed();
        while let Ok(place) = places.clone().acquire_owned().await {
            let accepted = tokio::select! {
                biased;
                Ok(()) = configs.changed() => {
                    self.open_to_others(services.acl().admits_others());
                    continue;
                }
                accepted = self.listener.accept() => accepted,
            };
            match accepted {
                Ok((stream, _)) => {
                    let (services, visitors) = (services.clone(), visitors.clone());
                    tokio::spawn(async move {
                        let _ = converse(stream, services, visitors)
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

    /// With a `publisher_acl` or `external_auth`, anyone may connect, and their credentials decide the rest.
    fn open_to_others(&self, is_open: bool) {
        let set = |path: &Path, mode| fs_err::set_permissions(path, Permissions::from_mode(mode));
        let folder = self.path.parent().filter(|_| is_open);
        let opened = folder.map_or(Ok(()), |folder| set(folder, 0o711));
        let set = opened.and_then(|()| set(&self.path, if is_open { 0o666 } else { 0o600 }));
        let _ = set.inspect_err(|error| log::error!("cannot set who may use the socket: {error}"));
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

async fn converse(
    mut stream: UnixStream,
    services: Services,
    visitors: Arc<Visitors<nix::unistd::Uid>>,
) -> io::Result<()> {
    let uid = Uid::from_raw(stream.peer_cred()?.uid());
    let visit = visitors.enter(uid);
    let started = match visit {
        Some(_) => start_request(&mut stream, uid, &services).await,
        None => Err(anyhow!("this user has made too many requests; try again")),
    };
    let mut responses = match started {
        Ok(responses) => responses,
        Err(error) => {
            let refusal = Response::Error { message: error.to_string(), usage: error.is::<io::Error>() };
            return stream.write_all(&local::encode(&refusal)).await;
        }
    };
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

async fn start_request(stream: &mut UnixStream, uid: Uid, services: &Services) -> Result<Responses> {
    let (mut client, mut responses) = visitors::identify(uid, services).await;
    let is_stranger = client.rights.as_ref().is_some_and(|rights| rights.is_empty());
    let request =
        match read_request(stream, if is_stranger { MAX_LOGIN_BYTES } else { MAX_REQUEST_BYTES }).await {
            Ok(Request::LogIn(password)) => {
                client.send(Response::Token(services.log_in(password, Source::Local(uid), None).await?.0));
                return Ok(responses);
            }
            Ok(Request::As(credentials)) => {
                (client, responses) = services.authenticate(credentials, Source::Local(uid)).await?.client();
                read_request(stream, MAX_REQUEST_BYTES).await?
            }
            _ if is_stranger => bail!(audit::refusal(&services.config(), &client, "any request")),
            request => request?,
        };
    services.answer(request, client);
    Ok(responses)
}

async fn read_request(stream: &mut UnixStream, max_bytes: usize) -> io::Result<Request> {
    let read = async {
        let length = stream.read_u32().await? as usize;
        if length > max_bytes {
            return Err(io::Error::other(format!("the request is above the limit of {max_bytes} bytes")));
        }
        let mut frame = Vec::new();
        stream.take(length as u64).read_to_end(&mut frame).await?;
        local::decode(&frame)
    };
    tokio::time::timeout(REQUEST_TIMEOUT, read).await?
}
