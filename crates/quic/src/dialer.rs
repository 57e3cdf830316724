//! The child's side: finding a relay and making a link to it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brine_pki::{Credentials, Identity, Trust};
use brine_proto::Address;
use quinn_proto::{ClientConfig, EndpointConfig, NoneTokenStore};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::engine::{Connection, Endpoint};
use crate::settings::{self, HANDSHAKE_TIMEOUT, Side};
use crate::{Link, LinkError, Pin, Timing, tls};

/// QUIC repeats its first packet at ever longer intervals, so a new dial finds a relay that is back sooner.
/// Minions wait longer: thousands dial at once, and giving up on a busy relay would only waste its work.
const RELAY_DIAL_TIMEOUT: Duration = Duration::from_secs(4);

/// How long a name's other addresses still have to answer when one has refused.
const AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// Of a name's addresses, as many as are tried.
const MAX_ADDRESSES: usize = 4;

/// Dials from one socket for each address family, opened when first needed. Clones share them.
#[derive(Clone, Default)]
pub struct Dialer {
    endpoints: Arc<[OnceLock<Endpoint>; 2]>,
    turns: Option<Arc<Semaphore>>,
}

/// A link to a relay, and the CAs that it has proved.
pub struct Introduction {
    pub link: Link,
    pub relay: Identity,
    pub trust: Arc<Trust>,
}

impl Dialer {
    /// For a process that stands in for many hosts, and so cannot do all their handshakes at once.
    pub fn taking_turns(turns: Arc<Semaphore>) -> Self {
        Self { turns: Some(turns), ..Self::default() }
    }

    /// Without `credentials`, the link serves only to apply for some.
    pub async fn dial(
        &self,
        address: &Address,
        pin: &Pin,
        credentials: Option<&Credentials>,
        timing: Timing,
    ) -> Result<Introduction, LinkError> {
        let _turn = match &self.turns {
            Some(turns) => turns.acquire().await.ok(),
            None => None,
        };
        let mut config = ClientConfig::new(tls::client(pin, credentials).map_err(LinkError::failed)?);
        config
            .transport_config(settings::transport(timing, Side::Child))
            .token_store(Arc::new(NoneTokenStore));
        let between_relays = credentials.is_some_and(|it| it.identity.role.is_relay());
        let patience = if between_relays { RELAY_DIAL_TIMEOUT } else { HANDSHAKE_TIMEOUT };
        let connection = match timeout(patience, self.connect(address, config)).await {
            Ok(Err(LinkError::Silent)) | Err(_) => return Err(LinkError::NoAnswer(address.port)),
            Ok(connection) => connection?,
        };
        let chain = tls::peer_chain(&connection).map_err(LinkError::failed)?;
        let (relay, trust) = pin.identify(&chain).map_err(LinkError::failed)?;
        let open = async { Ok::<_, LinkError>((connection.open_bi().await?, connection.open_uni().await?)) };
        let (control, reports) = timeout(HANDSHAKE_TIMEOUT, open).await.map_err(|_| LinkError::Silent)??;
        let link = Link {
            connection,
            control,
            reports: Some(reports),
            between_relays,
            peer: Some(relay.clone()),
            peer_certificate: chain[0].to_vec().into(),
            peer_trust: trust.clone(),
        };
        Ok(Introduction { link, relay, trust })
    }

    /// Lets closed links say so to their peers.
    pub async fn wait_idle(&self) {
        for endpoint in self.endpoints.iter().filter_map(OnceLock::get) {
            endpoint.wait_idle().await;
        }
    }

    /// Tries a name's addresses at once, since one that is wrong says nothing.
    async fn connect(&self, address: &Address, config: ClientConfig) -> Result<Connection, LinkError> {
        let unresolved = |reason: &dyn std::fmt::Display| {
            LinkError::Failed(format!(
                "the name {} cannot be resolved ({reason}); check `master`",
                address.host
            ))
        };
        let found = tokio::net::lookup_host((address.host.as_str(), address.port)).await;
        let mut failure = unresolved(&"it has no address");
        let mut attempts = JoinSet::new();
        for remote in found.map_err(|error| unresolved(&error))?.take(MAX_ADDRESSES) {
            let start = |endpoint: &Endpoint| endpoint.connect(config.clone(), remote);
            match self.endpoint(remote).and_then(|endpoint| start(endpoint).map_err(LinkError::failed)) {
                Ok(connection) => drop(attempts.spawn(connection.established())),
                Err(error) => failure = error,
            }
        }
        let mut patience = Duration::MAX;
        while let Ok(Some(Ok(attempt))) = timeout(patience, attempts.join_next()).await {
            match attempt {
                Ok(connection) => return Ok(connection),
                Err(error) => (failure, patience) = (error.into(), AFTER_REFUSAL),
            }
        }
        Err(failure)
    }

    fn endpoint(&self, remote: SocketAddr) -> Result<&Endpoint, LinkError> {
        let slot = &self.endpoints[usize::from(remote.is_ipv6())];
        if let Some(endpoint) = slot.get() {
            return Ok(endpoint);
        }
        let any = if remote.is_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        let endpoint = settings::bind(SocketAddr::new(any, 0))
            .and_then(|socket| Endpoint::new(socket, EndpointConfig::default(), None))
            .map_err(|error| LinkError::Failed(format!("cannot open a UDP socket: {error}")))?;
        Ok(slot.get_or_init(|| endpoint))
    }
}
