//! The floor's tuned settings. It shares no transport code with Brine, which would hide that code's cost.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use brine_topology::Config;
use nix::errno::Errno;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{ClientConfig, Endpoint, EndpointConfig, ServerConfig, TokioRuntime, TransportConfig};
use rustls::RootCertStore;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use socket2::{Domain, Socket, Type};

pub const SERVER_NAME: &str = "floor";
const CERTIFICATE_FILE: &str = "certificate.der";
const KEY_FILE: &str = "key.der";
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
const MAX_STREAMS: u32 = 4;

/// One P-256 certificate, which both sides present and trust.
pub fn write_certificate(dir: &Path) -> Result<()> {
    let certified = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
    fs_err::write(dir.join(CERTIFICATE_FILE), certified.cert.der())?;
    Ok(fs_err::write(dir.join(KEY_FILE), certified.signing_key.serialize_der())?)
}

pub fn server(dir: &Path) -> Result<ServerConfig> {
    let Tls { provider, roots, chain, key } = Tls::read(dir)?;
    let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider.clone()).build()?;
    let mut tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)?;
    tls.send_tls13_tickets = 0;
    let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    config.transport_config(Arc::new(transport()));
    Ok(config)
}

pub fn client(dir: &Path) -> Result<ClientConfig> {
    let Tls { provider, roots, chain, key } = Tls::read(dir)?;
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, key)?;
    let defaults = Config::load(dir, None).map_err(|problems| anyhow!("{problems}"))?;
    let mut transport = transport();
    transport.keep_alive_interval(Some(defaults.keepalive_interval));
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
    config.transport_config(Arc::new(transport));
    Ok(config)
}

pub fn endpoint(server: Option<ServerConfig>) -> Result<Endpoint> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    Ok(Endpoint::new(EndpointConfig::default(), server, socket.into(), Arc::new(TokioRuntime))?)
}

/// Pins this thread to the `nth` of the cores that it may use, if there are that many.
pub fn pin_to_core(nth: usize) -> Result<()> {
    let size = size_of::<libc::cpu_set_t>();
    // SAFETY: a `cpu_set_t` is plain bits, the calls get its true size, and every index is within it.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        Errno::result(libc::sched_getaffinity(0, size, &mut cores))?;
        if let Some(core) = (0..8 * size).filter(|&core| libc::CPU_ISSET(core, &cores)).nth(nth) {
            libc::CPU_ZERO(&mut cores);
            libc::CPU_SET(core, &mut cores);
            Errno::result(libc::sched_setaffinity(0, size, &cores))?;
        }
    }
    Ok(())
}

fn transport() -> TransportConfig {
    let mut transport = TransportConfig::default();
    transport
        .max_concurrent_bidi_streams(MAX_STREAMS.into())
        .max_concurrent_uni_streams(0_u32.into())
        .datagram_receive_buffer_size(None)
        .mtu_discovery_config(None);
    transport
}

struct Tls {
    provider: Arc<CryptoProvider>,
    roots: Arc<RootCertStore>,
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl Tls {
    fn read(dir: &Path) -> Result<Self> {
        let certificate = CertificateDer::from(fs_err::read(dir.join(CERTIFICATE_FILE))?);
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let kx_groups = vec![aws_lc_rs::kx_group::X25519MLKEM768];
        Ok(Self {
            provider: Arc::new(CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() }),
            roots: Arc::new(roots),
            chain: vec![certificate],
            key: PrivateKeyDer::Pkcs8(fs_err::read(dir.join(KEY_FILE))?.into()),
        })
    }
}
