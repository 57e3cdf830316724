//! The engine against quinn's own driver, on loopback.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn_proto::congestion::{Controller, ControllerFactory};
use quinn_proto::{
    ClientConfig, ConnectionError, EcnCodepoint, EndpointConfig, ServerConfig, Transmit, TransportConfig,
};
use rustls::pki_types::PrivateKeyDer;
use tokio::task::JoinSet;

use super::socket::Socket;
use super::timers::Timers;
use super::{Connection, Endpoint, RecvStream};

/// Our end of a connection, and quinn's.
async fn pair() -> (Endpoint, Connection, quinn::Connection) {
    let (endpoint, mut pairs) = pairs([TransportConfig::default()]).await;
    let (ours, theirs) = pairs.remove(0);
    (endpoint, ours, theirs)
}

async fn pairs<const N: usize>(
    transports: [TransportConfig; N],
) -> (Endpoint, Vec<(Connection, quinn::Connection)>) {
    let certified = rcgen::generate_simple_self_signed(["brine".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(certified.signing_key.serialize_der().into());
    let server = ServerConfig::with_single_cert(vec![certified.cert.der().clone()], key).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certified.cert.der().clone()).unwrap();
    let client = ClientConfig::with_root_certificates(Arc::new(roots)).unwrap();

    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    let ours = Endpoint::new(socket, EndpointConfig::default(), Some(server.clone())).unwrap();
    let mut dials = ours.dials();
    let theirs = quinn::Endpoint::client("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut pairs = Vec::new();
    for transport in transports {
        let mut server = server.clone();
        server.transport_config(transport.into());
        let dialling = theirs.connect_with(client.clone(), address, "brine").unwrap();
        let accepted = ours.accept(dials.recv().await.unwrap(), server.into()).unwrap();
        let (accepted, dialled) = tokio::join!(accepted.established(), dialling);
        pairs.push((accepted.unwrap(), dialled.unwrap()));
    }
    (ours, pairs)
}

async fn read_to_end(stream: &mut RecvStream) -> Vec<u8> {
    let mut all = Vec::new();
    while let Some(chunk) = stream.read(usize::MAX).await.unwrap() {
        all.extend(chunk);
    }
    all
}

/// More streams than the peer allows at once, and some longer than any window.
#[tokio::test]
async fn many_streams_carry_their_bytes_both_ways() {
    let (_endpoint, ours, theirs) = pair().await;
    tokio::spawn(async move {
        while let Ok((mut output, mut input)) = theirs.accept_bi().await {
            tokio::spawn(
                async move { output.write_all(&input.read_to_end(usize::MAX).await.unwrap()).await },
            );
        }
    });
    let mut echoes = JoinSet::new();
    for seed in 0..300 {
        let (ours, mut sent) = (ours.clone(), vec![0; if seed % 150 == 0 { 2 << 20 } else { 1 + seed }]);
        fastrand::Rng::with_seed(seed as u64).fill(&mut sent);
        echoes.spawn(async move {
            let (mut output, mut input) = ours.open_bi().await.unwrap();
            output.write_all(sent.clone().into()).await.unwrap();
            output.finish().await;
            read_to_end(&mut input).await == sent
        });
    }
    assert_eq!(echoes.join_all().await, [true; 300]);
}

#[tokio::test]
async fn what_arrived_before_the_end_can_be_read_after_it() {
    let (endpoint, ours, theirs) = pair().await;
    let mut last_words = theirs.open_uni().await.unwrap();
    last_words.write_all(b"last words").await.unwrap();
    last_words.finish().unwrap();
    last_words.stopped().await.unwrap();
    theirs.close(7_u32.into(), b"gone");
    assert!(matches!(ours.ends().await, ConnectionError::ApplicationClosed(it) if it.reason == "gone"));
    endpoint.wait_idle().await;
    assert_eq!(read_to_end(&mut ours.accept_uni().await.unwrap()).await, b"last words");
    assert!(ours.accept_uni().await.is_err() && ours.open_uni().await.is_err());
}

#[tokio::test]
async fn dropping_a_stream_stops_it_and_dropping_the_last_handle_closes_the_connection() {
    let (endpoint, ours, theirs) = pair().await;
    drop(endpoint);
    let (mut output, mut input) = theirs.open_bi().await.unwrap();
    output.write_all(b"?").await.unwrap();
    let (mut answer, question) = ours.accept_bi().await.unwrap();
    drop((ours, question));
    assert_eq!(output.stopped().await, Ok(Some(0_u32.into())));

    input.stop(0_u32.into()).unwrap();
    while answer.write_all("!".into()).await.is_ok() {
        tokio::task::yield_now().await;
    }
    drop(answer);
    assert!(matches!(theirs.closed().await, ConnectionError::ApplicationClosed(_)));
}

#[tokio::test]
async fn a_peer_that_spoke_while_our_thread_stood_still_is_not_silent() {
    let (timeout, mut transport) = (Duration::from_secs(3), TransportConfig::default());
    transport.max_idle_timeout(timeout.try_into().ok());
    let (_endpoint, mut pairs) = pairs([transport]).await;
    let (ours, theirs) = pairs.remove(0);
    // The handshake's last packets must not be what keeps it alive.
    tokio::time::sleep(timeout / 10).await;
    let mut words = theirs.open_uni().await.unwrap();
    words.write_all(b"still here").await.unwrap();
    words.finish().unwrap();
    // It runs once quinn has sent that, and wakes our driver before the runtime has looked at the socket.
    let stall = tokio::spawn(async move {
        std::thread::sleep(timeout.mul_f64(1.2));
        ours.open_uni().await.unwrap().write_all("!".into()).await.unwrap();
        read_to_end(&mut ours.accept_uni().await.unwrap()).await
    });
    assert_eq!(stall.await.unwrap(), b"still here");
}

/// Stands in for a bug in the protocol, which a large write sets off.
#[derive(Clone)]
struct Faulty(u64);

impl ControllerFactory for Faulty {
    fn build(self: Arc<Self>, _: Instant, _: u16) -> Box<dyn Controller> {
        Box::new(Self(0))
    }
}

impl Controller for Faulty {
    fn on_sent(&mut self, _: Instant, bytes: u64, _: u64) {
        self.0 += bytes;
        assert!(self.0 < 50_000, "a bug");
    }
    fn on_congestion_event(&mut self, _: Instant, _: Instant, _: bool, _: u64) {}
    fn on_mtu_update(&mut self, _: u16) {}
    fn window(&self) -> u64 {
        1 << 20
    }
    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }
    fn initial_window(&self) -> u64 {
        self.window()
    }
    fn into_any(self: Box<Self>) -> Box<dyn std::any::Any> {
        self
    }
}

#[tokio::test]
async fn a_panic_in_one_connection_ends_no_other() {
    let mut faulty = TransportConfig::default();
    faulty.congestion_controller_factory(Arc::new(Faulty(0)));
    let (_endpoint, pairs) = pairs([faulty, TransportConfig::default()]).await;
    let [(doomed, _), (ours, theirs)] = &pairs[..] else { unreachable!() };
    let _ = doomed.open_uni().await.unwrap().write_all(vec![0; 100_000].into()).await;
    doomed.ends().await;
    ours.open_uni().await.unwrap().write_all("still here".into()).await.unwrap();
    assert_eq!(theirs.accept_uni().await.unwrap().read_to_end(100).await.unwrap(), b"still here");
}

/// A batch that the kernel refused would go one by one, and no other test would notice.
#[tokio::test]
async fn datagrams_share_a_system_call_and_leave_from_the_address_that_was_dialled() {
    let mut cases = vec![("0.0.0.0:0", "127.0.0.1", None), ("0.0.0.0:0", "127.0.0.1", Some("127.0.0.7"))];
    if UdpSocket::bind("[::1]:0").is_ok() {
        cases.extend([
            ("[::]:0", "::1", Some("::1")),
            ("[::]:0", "::ffff:127.0.0.1", Some("::ffff:127.0.0.7")),
        ]);
    }
    for (own, peer, source) in cases {
        let peer: std::net::IpAddr = peer.parse().unwrap();
        let receivers = [(); 3].map(|()| UdpSocket::bind((peer.to_canonical(), 0)).unwrap());
        let mut socket = Socket::new(UdpSocket::bind(own).unwrap(), 1500).unwrap();
        let src_ip = source.map(|it| it.parse().unwrap());
        for (receiver, byte) in receivers.iter().zip(0..) {
            let destination = SocketAddr::new(peer, receiver.local_addr().unwrap().port());
            let ecn = Some(EcnCodepoint::Ect0);
            socket.queue(Transmit { destination, ecn, size: 1, segment_size: None, src_ip }, &[byte]);
        }
        assert_eq!(socket.send_alike().unwrap(), 3, "{peer} from {source:?}");
        for (receiver, byte) in receivers.iter().zip(0..) {
            let mut buffer = [9];
            let (_, sender) = receiver.recv_from(&mut buffer).unwrap();
            assert_eq!((buffer, sender.ip()), ([byte], src_ip.unwrap_or(peer).to_canonical()));
        }
    }
}

#[tokio::test]
async fn a_datagram_that_cannot_be_sent_holds_up_no_other() {
    let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut socket = Socket::new(UdpSocket::bind("127.0.0.1:0").unwrap(), 1500).unwrap();
    let good = receiver.local_addr().unwrap();
    for (port, byte) in [0, good.port(), 0, good.port()].into_iter().zip(0..) {
        let destination = SocketAddr::new(good.ip(), port);
        socket.queue(Transmit { destination, ecn: None, size: 1, segment_size: None, src_ip: None }, &[byte]);
    }
    poll_fn(|cx| socket.poll_flush(cx)).await;
    for expected in [1, 3] {
        let mut buffer = [9];
        receiver.recv(&mut buffer).unwrap();
        assert_eq!(buffer, [expected]);
    }
}

#[test]
fn timers_fire_when_a_plain_table_says_so() {
    for seed in 0..200 {
        let (mut random, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
        let (mut timers, mut table) = (Timers::default(), BTreeMap::new());
        for _ in 0..200 {
            let slot = random.usize(..8);
            let due = (random.u8(..5) > 0).then(|| now + Duration::from_millis(random.u64(..30)));
            timers.set(slot, due);
            table.insert(slot, due);
            now += Duration::from_millis(random.u64(..5));
            let mut fired: Vec<_> = std::iter::from_fn(|| timers.pop_due(now)).collect();
            fired.sort();
            let expected = table.extract_if(.., |_, due| due.is_some_and(|due| due <= now));
            assert_eq!(fired, expected.map(|(slot, _)| slot).collect::<Vec<_>>(), "seed {seed}");
            assert_eq!(timers.next(), table.values().flatten().min().copied(), "seed {seed}");
        }
    }
}
