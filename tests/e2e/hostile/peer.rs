//! One end of a link, on bare QUIC, that sends whatever it is told to.

use std::marker::PhantomData;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use brine_pki::Credentials;
use brine_proto::files::{Answer, Query};
use brine_proto::frame::{self, HEADER_BYTES, Header};
use brine_proto::wire::{ALPN, Close, Down, Up};
use brine_proto::{Moment, Role, codec};
use brine_quic::{LinkError, Message};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{ClientConfig, Connection, Endpoint, RecvStream, SendStream, ServerConfig, TransportConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    ConfigBuilder, ConfigSide, DigitallySignedStruct, Error, SignatureScheme, WantsVerifier, WantsVersions,
};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(60);
/// Links to an impostor that its test has yet to look at.
const WAITING_LINKS: usize = 64;

/// Keeps links alive while their tests wait for other things.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

#[track_caller]
fn wait<T>(what: &str, future: impl Future<Output = T>) -> T {
    let Ok(output) = RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, future).await }) else {
        panic!("gave up waiting for {what}");
    };
    output
}

/// It hears `In` from the node at the other end.
pub struct Peer<In> {
    connection: Connection,
    control: (SendStream, RecvStream),
    reports: Option<SendStream>,
    hears: PhantomData<In>,
}

impl Peer<Down> {
    /// Links to the relay on this port of loopback, and says nothing yet.
    #[track_caller]
    pub fn dial(port: u16, credentials: Option<&Credentials>) -> Self {
        Self::try_dial(port, credentials, ALPN).unwrap()
    }

    #[track_caller]
    pub fn try_dial(port: u16, credentials: Option<&Credentials>, alpn: &[u8]) -> Result<Self, LinkError> {
        static ENDPOINT: LazyLock<Endpoint> = LazyLock::new(|| Endpoint::client(loopback(0)).unwrap());
        let tls = tls13(rustls::ClientConfig::builder_with_provider)
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Anyone));
        let mut tls = match credentials {
            Some(it) => tls.with_client_auth_cert(chain(it), it.key.for_tls()).unwrap(),
            None => tls.with_no_client_auth(),
        };
        tls.alpn_protocols = vec![alpn.to_vec()];
        let mut transport = TransportConfig::default();
        transport.keep_alive_interval(Some(Duration::from_secs(2)));
        let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        config.transport_config(transport.into());
        wait("a handshake", async {
            let connection = ENDPOINT.connect_with(config, loopback(port), "brine").unwrap().await?;
            Ok(Self { control: connection.open_bi().await?, connection, reports: None, hears: PhantomData })
        })
    }

    /// Behaves until it has been welcomed.
    #[track_caller]
    pub fn join(port: u16, credentials: &Credentials) -> Self {
        let mut peer = Self::dial(port, Some(credentials));
        peer.send(&Up::Clock(Moment(0)));
        if credentials.identity.role == Role::Minion {
            peer.send(&Up::Grains(codec::pack(&serde_json::json!({"id": credentials.identity.id})).into()));
        }
        peer.hear(|message| matches!(message, Down::Welcome { .. }).then_some(()));
        peer
    }

    /// Gives the first answer that is no mere sign of life.
    pub fn ask(&self, query: &Query) -> Answer {
        wait("an answer", async {
            let (mut out, mut answers) = self.connection.open_bi().await.unwrap();
            out.write_all(&frame::encode(query, usize::MAX)).await.unwrap();
            loop {
                let (header, body) = read_frame(&mut answers).await.unwrap();
                match header.decode(&body).unwrap() {
                    Answer::Wait => {}
                    answer => return answer,
                }
            }
        })
    }
}

impl<In: Message> Peer<In> {
    /// On the stream where the message belongs.
    pub fn send(&mut self, message: &impl Message) {
        let frame = frame::encode(message, usize::MAX);
        if message.is_report() { self.write_report(&frame) } else { self.write(&frame) }
    }

    /// The node may close the link at any byte, so a write that fails is no error.
    pub fn write(&mut self, bytes: &[u8]) {
        let _ = wait("the node to read", self.control.0.write_all(bytes));
    }

    pub fn write_report(&mut self, bytes: &[u8]) {
        wait("the node to read reports", async {
            if self.reports.is_none() {
                self.reports = self.connection.open_uni().await.ok();
            }
            self.reports.as_mut()?.write_all(bytes).await.ok()
        });
    }

    /// `None` once the link has ended.
    #[track_caller]
    pub fn next(&mut self) -> Option<In> {
        wait("a message", self.read())
    }

    /// Skips messages until one is picked.
    #[track_caller]
    pub fn hear<T>(&mut self, mut pick: impl FnMut(In) -> Option<T>) -> T {
        loop {
            let Some(message) = self.next() else { panic!("the link ended: {}", self.ended()) };
            if let Some(picked) = pick(message) {
                return picked;
            }
        }
    }

    pub fn is_open(&self) -> bool {
        self.connection.close_reason().is_none()
    }

    #[track_caller]
    pub fn ended(&self) -> LinkError {
        wait("the link to end", self.connection.closed()).into()
    }

    #[track_caller]
    pub fn assert_closed(&self, close: Close, reason: &str) {
        let ended = self.ended();
        assert!(ended.is_closed_with(close), "expected {close:?} for {reason:?}: {ended:?}");
        assert!(ended.to_string().contains(reason), "expected {reason:?}: {ended}");
    }

    #[track_caller]
    pub fn assert_expelled(&self, reason: &str) {
        self.assert_closed(Close::Violation, reason);
    }

    async fn read(&mut self) -> Option<In> {
        let (header, body) = read_frame(&mut self.control.1).await?;
        Some(header.decode(&body).unwrap())
    }
}

async fn read_frame(stream: &mut RecvStream) -> Option<(Header, Vec<u8>)> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header).await.ok()?;
    let header = Header::parse(header, usize::MAX).unwrap();
    let mut body = vec![0; header.stored_bytes];
    stream.read_exact(&mut body).await.ok()?;
    Some((header, body))
}

/// Answers on a relay's port until it is dropped, and lets in whoever dials.
pub struct Impostor {
    endpoint: Endpoint,
    links: mpsc::Receiver<Peer<Up>>,
}

impl Impostor {
    pub fn listen(port: u16, credentials: &Credentials, alpn: &[u8]) -> Self {
        let tls = tls13(rustls::ServerConfig::builder_with_provider).with_no_client_auth();
        let mut tls = tls.with_single_cert(chain(credentials), credentials.key.for_tls()).unwrap();
        tls.alpn_protocols = vec![alpn.to_vec()];
        let config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).unwrap()));
        let _inside = RUNTIME.enter();
        let endpoint = Endpoint::server(config, loopback(port)).unwrap();
        let ((sender, links), listener) = (mpsc::channel(WAITING_LINKS), endpoint.clone());
        tokio::spawn(async move {
            while let Some(incoming) = listener.accept().await {
                let sender = sender.clone();
                tokio::spawn(async move {
                    let connection = incoming.await.ok()?;
                    let control = connection.accept_bi().await.ok()?;
                    sender.try_send(Peer { connection, control, reports: None, hears: PhantomData }).ok()
                });
            }
        });
        Self { endpoint, links }
    }

    /// The next link on which a node speaks, and its first word.
    #[track_caller]
    pub fn accept(&mut self) -> (Peer<Up>, Up) {
        wait("a node to speak", async {
            loop {
                let mut peer = self.links.recv().await.unwrap();
                if let Some(first_word) = peer.read().await {
                    return (peer, first_word);
                }
            }
        })
    }

    /// From now on it drops each link as soon as the node speaks.
    pub fn hang_up_on_all(&mut self) {
        self.links = mpsc::channel(1).1;
    }
}

impl Drop for Impostor {
    fn drop(&mut self) {
        self.endpoint.close(0u32.into(), b"");
    }
}

fn tls13<Side: ConfigSide>(
    builder: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    builder(aws_lc_rs::default_provider().into()).with_protocol_versions(&[&rustls::version::TLS13]).unwrap()
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn chain(credentials: &Credentials) -> Vec<CertificateDer<'static>> {
    credentials.chain().iter().map(|part| part.to_vec().into()).collect()
}

/// A rogue does not care whom it has reached.
#[derive(Debug)]
struct Anyone;

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}
