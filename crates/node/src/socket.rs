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

use anyhow::{Context, Result};
use brine_proto::local::{self, MAX_REQUEST_BYTES, Request};
use nix::unistd::Uid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

pub use self::client::{Client, Responses};
pub use self::services::Services;
use self::visitors::Visitors;

/// The kernel's limit on a socket's path, less the final NUL.
const MAX_SOCKET_PATH_BYTES: usize = 107;
/// More commands than this wait their turn.
const MAX_CLIENTS: usize = 1024;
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
        let (visitors, mut configs) = (Arc::<Visitors>::default(), services.configs.clone());
        configs.mark_changed();
        while let Ok(place) = places.clone().acquire_owned().await {
            let accepted = tokio::select! {
                biased;
                Ok(()) = configs.changed() => {
                    self.open_to_others(visitors.reconfigure(&configs.borrow()));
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

    /// With a `publisher_acl`, anyone may connect, and their credentials decide the rest.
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

async fn converse(mut stream: UnixStream, services: Services, visitors: Arc<Visitors>) -> io::Result<()> {
    let uid = Uid::from_raw(stream.peer_cred()?.uid());
    let (client, mut responses, _visit) = visitors.receive(uid, &services).await;
    if let Some(client) = &client {
        match tokio::time::timeout(REQUEST_TIMEOUT, read_request(&mut stream)).await? {
            Ok(request) => services.answer(request, client.clone()),
            Err(error) => client.refuse(error.to_string()),
        }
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
