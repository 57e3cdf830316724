//! The parent's side: accepting connections, at a pace that leaves the links it has unharmed.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use brine_pki::{Credentials, NodeKey, Trust};
use brine_proto::wire::Close;
use bytes::Bytes;
use quinn_proto::{Dir, EndpointConfig, HashedConnectionIdGenerator, ServerConfig};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::engine::{Connection, Endpoint};
use crate::places::{Place, Places};
use crate::settings::{
    self, HANDSHAKE_TIMEOUT, LINK_WINDOW_BYTES, MINION_QUERIES, MINION_SEND_WINDOW_BYTES, RELAY_QUERIES, Side,
};
use crate::{Link, LinkError, Timing, tls};

/// First packets waiting for us to look at them.
const MAX_WAITING_DIALS: usize = 4096;

pub struct Listener {
    endpoint: Arc<Endpoint>,
    /// `None` while the node has no certificate to show. Diallers are then told to retry.
    config: Arc<Mutex<Option<Presented>>>,
}

/// With the CAs that its handshakes check children against.
type Presented = (Arc<ServerConfig>, Arc<Trust>);

impl Listener {
    pub fn bind(address: SocketAddr, key: &NodeKey) -> Result<Self> {
        let socket = settings::bind(address).with_context(|| {
            format!(
                "cannot listen on UDP {address}; check `interface`, and that no other program has the port"
            )
        })?;
        // Secrets that survive a restart let us tell our old peers at their first packet that we forgot them.
        let tag = aws_lc_rs::hmac::sign(&key.derive("connection ids"), &[]);
        let id_key = u64::from_be_bytes(*tag.as_ref().first_chunk().context("a tag is too short")?);
        let mut config = EndpointConfig::new(Arc::new(key.derive("stateless resets")));
        config
            .cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)))
            .min_reset_interval(std::time::Duration::from_micros(200));
        // This one only reads first packets. A connection is accepted with the one that `present` makes.
        let mut gate = ServerConfig::with_crypto(tls::server_without_certificate()?);
        gate.max_incoming(MAX_WAITING_DIALS).incoming_buffer_size(16 << 10);
        let endpoint = Arc::new(Endpoint::new(socket, config, Some(gate))?);
        Ok(Self { endpoint, config: Arc::default() })
    }

    /// Accepts connections from now on, showing these credentials. Existing links are untouched.
    pub fn present(&self, credentials: &Credentials, timing: Timing) -> Result<()> {
        let mut config = ServerConfig::with_crypto(tls::server(credentials)?);
        config.transport_config(settings::transport(timing, Side::Parent));
        self.set(Some((Arc::new(config), credentials.trust.clone())));
        Ok(())
    }

    pub fn refuse_all(&self) {
        self.set(None);
    }

    /// Runs until the listener is closed, and puts each new link or failed handshake in `links`.
    pub fn accept(
        &self,
        links: mpsc::Sender<(SocketAddr, Result<Link, LinkError>)>,
    ) -> impl Future<Output = ()> + use<> {
        let (endpoint, config) = (self.endpoint.clone(), self.config.clone());
        let (mut dials, mut places) = (endpoint.dials(), Places::new());
        async move {
            while let Some(incoming) = dials.recv().await {
                let is_busy = places.is_busy();
                let config = config.lock().unwrap_or_else(PoisonError::into_inner).clone();
                let (Some((config, trust)), Some(mut place)) =
                    (config, places.take(incoming.remote_address().ip()))
                else {
                    endpoint.refuse(incoming);
                    continue;
                };
                if is_busy && !incoming.remote_address_validated() {
                    endpoint.retry(incoming);
                    continue;
                }
                let (links, address) = (links.clone(), incoming.remote_address());
                let accepted = endpoint.accept(incoming, config);
                tokio::spawn(async move {
                    let link =
                        timeout(HANDSHAKE_TIMEOUT, async { handshake(accepted?, trust, &mut place).await })
                            .await;
                    let _ = links.send((address, link.unwrap_or(Err(LinkError::Silent)))).await;
                    drop(place);
                });
                // Each handshake takes most of a millisecond, and existing links must not wait for them all.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Closes every link, and waits until the peers have been told.
    pub async fn close(&self) {
        self.endpoint.close(Close::Stopping as u32, "it is stopping");
        self.endpoint.wait_idle().await;
    }

    fn set(&self, config: Option<Presented>) {
        *self.config.lock().unwrap_or_else(PoisonError::into_inner) = config;
    }
}

async fn handshake(connection: Connection, trust: Arc<Trust>, place: &mut Place) -> Result<Link, LinkError> {
    let connection = connection.established().await?;
    let chain = tls::peer_chain(&connection).map_err(LinkError::failed)?;
    let identified =
        chain.split_first().map(|(certificate, cas)| tls::identify_child(&trust, certificate, cas));
    let (peer, peer_trust) = identified.transpose().map_err(LinkError::failed)?.unzip();
    if peer.as_ref().is_some_and(|peer| peer.role.is_relay()) {
        connection.adjust(|it| {
            it.set_receive_window(LINK_WINDOW_BYTES.into());
            it.set_max_concurrent_streams(Dir::Bi, (1 + RELAY_QUERIES).into());
        });
    } else if peer.is_some() {
        connection.adjust(|it| {
            it.set_send_window(MINION_SEND_WINDOW_BYTES);
            it.set_max_concurrent_streams(Dir::Bi, (1 + MINION_QUERIES).into());
        });
    } else if !place.move_to_lobby() {
        let reason = "too many nodes are applying; try again";
        connection.close(Close::Busy as u32, reason);
        return Err(LinkError::Failed(reason.into()));
    }
    Ok(Link {
        control: connection.accept_bi().await?,
        reports: None,
        connection,
        between_relays: peer.as_ref().is_some_and(|peer| peer.role.is_relay()),
        peer,
        peer_certificate: chain.first().map_or_else(Bytes::new, |it| it.to_vec().into()),
        peer_trust: peer_trust.unwrap_or(trust),
    })
}
