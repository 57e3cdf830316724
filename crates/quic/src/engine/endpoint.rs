//! A socket's handle: dialling, accepting and closing.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;
use quinn_proto::{ClientConfig, ConnectError, ConnectionError, EndpointConfig, Incoming, ServerConfig};
use tokio::sync::mpsc;

use super::driver::{Core, Driver};
use super::socket::Socket;
use super::{Connection, lock};

/// The socket is closed once this and all its connections are gone.
pub(crate) struct Endpoint(Arc<Mutex<Core>>);

impl Endpoint {
    /// With a `gate`, it reads dials' first packets.
    pub fn new(socket: UdpSocket, config: EndpointConfig, gate: Option<ServerConfig>) -> io::Result<Self> {
        let socket = Socket::new(socket, config.get_max_udp_payload_size() as usize)?;
        let protocol = quinn_proto::Endpoint::new(Arc::new(config), gate.map(Arc::new), false, None);
        let core = Arc::new(Mutex::new(Core::new(protocol, socket)));
        tokio::spawn(Driver { core: core.clone(), alarm: Box::pin(tokio::time::sleep(Duration::ZERO)) });
        Ok(Self(core))
    }

    pub fn connect(&self, config: ClientConfig, remote: SocketAddr) -> Result<Connection, ConnectError> {
        let mut core = self.core();
        core.protocol.connect(Instant::now(), config, remote, "brine").map(|new| core.add(new))
    }

    /// Each must be accepted, refused or retried. It ends when the endpoint is closed.
    pub fn dials(&self) -> mpsc::UnboundedReceiver<Incoming> {
        let (sender, dials) = mpsc::unbounded_channel();
        self.core().dials = Some(sender);
        dials
    }

    pub fn accept(&self, dial: Incoming, config: Arc<ServerConfig>) -> Result<Connection, ConnectionError> {
        let (mut core, mut packet) = (self.core(), Vec::new());
        if core.dials.is_none() {
            core.refuse(dial);
            return Err(ConnectionError::LocallyClosed);
        }
        match core.protocol.accept(dial, Instant::now(), &mut packet, Some(config)) {
            Ok(new) => Ok(core.add(new)),
            Err(error) => {
                error.response.inspect(|transmit| core.socket.send_now(transmit, &packet));
                Err(error.cause)
            }
        }
    }

    pub fn refuse(&self, dial: Incoming) {
        self.core().refuse(dial);
    }

    /// Has the dialler show that it receives at its address.
    pub fn retry(&self, dial: Incoming) {
        let (mut core, mut packet) = (self.core(), Vec::new());
        match core.protocol.retry(dial, &mut packet) {
            Ok(transmit) => core.socket.send_now(&transmit, &packet),
            Err(error) => core.refuse(error.into_incoming()),
        }
    }

    /// Closes every connection, and refuses all further dials.
    pub fn close(&self, code: u32, reason: &'static str) {
        let mut core = self.core();
        core.dials = None;
        core.connections().for_each(|shared| shared.lock().close(code.into(), Bytes::from(reason)));
    }

    /// Waits until every connection has ended, and has had time to say so to its peer.
    pub async fn wait_idle(&self) {
        let mut open = self.core().open.subscribe();
        let _ = open.wait_for(|open| *open == 0).await;
    }

    fn core(&self) -> MutexGuard<'_, Core> {
        lock(&self.0)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        let mut core = self.core();
        core.has_handles = false;
        core.agenda.wake();
    }
}
