//! Sockets and transport settings.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use quinn_proto::{IdleTimeout, TransportConfig};
use socket2::{Domain, Socket, Type};

/// quinn leaves the kernel's default, which a few hundred replies overflow. `net.core.rmem_max` may cap it.
pub const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// Unread data that one stream may hold: enough to fill a long, fast path.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;

/// Unread data that a whole connection may hold. A parent allows it only to a relay, and to a large frame.
pub(crate) const LINK_WINDOW_BYTES: u32 = 2 * STREAM_WINDOW_BYTES;
/// The same for minions and strangers. Thousands of them may be waiting for a relay's disk at once.
pub(crate) const NARROW_WINDOW_BYTES: u32 = 16 << 10;

/// What a parent holds for a minion until it is acknowledged. Many may be fetching a large file at once.
pub(crate) const MINION_SEND_WINDOW_BYTES: u64 = 1 << 20;

/// Queries that one child may have open.
pub(crate) const MINION_QUERIES: u32 = 4;
pub(crate) const RELAY_QUERIES: u32 = 256;

pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// How soon a dead peer is noticed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Timing {
    pub keepalive_interval: Duration,
    pub link_timeout: Duration,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Side {
    Parent,
    Child,
}

pub(crate) fn transport(timing: Timing, side: Side) -> Arc<TransportConfig> {
    // The child opens both streams. Each one allowed costs memory on every connection.
    let streams = u32::from(side == Side::Parent);
    let window = if side == Side::Parent { NARROW_WINDOW_BYTES } else { LINK_WINDOW_BYTES };
    let mut transport = TransportConfig::default();
    transport
        .max_concurrent_bidi_streams(streams.into())
        .max_concurrent_uni_streams(streams.into())
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        .receive_window(window.into())
        .congestion_controller_factory(Arc::new(crate::congestion::Factory))
        .datagram_receive_buffer_size(None)
        // Discovery doubles the packets of each connection's set-up.
        .mtu_discovery_config(None)
        // The default, a third of a second, makes a lost first packet cost a whole one.
        .initial_rtt(Duration::from_millis(100))
        .max_idle_timeout(IdleTimeout::try_from(timing.link_timeout).ok())
        .keep_alive_interval((side == Side::Child).then_some(timing.keepalive_interval));
    Arc::new(transport)
}

pub(crate) fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() && address.ip().is_unspecified() {
        socket.set_only_v6(false)?;
    }
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}
