//! The UDP socket, read and written many datagrams at a time.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use nix::cmsg_space;
use nix::sys::socket::{ControlMessage, MsgFlags, MultiHeaders, SockaddrStorage, sendmmsg};
use quinn_proto::Transmit;
use quinn_udp::{BATCH_SIZE, EcnCodepoint, RecvMeta, UdpSocketState};
use tokio::io::Interest;
use tokio::net::UdpSocket;

/// The most datagrams that the kernel is asked to cut from one write.
const MAX_SEGMENTS: usize = 10;
/// Writes that are gathered for one system call.
const SEND_BATCH: usize = 64;

pub(super) struct Socket {
    io: UdpSocket,
    offloads: UdpSocketState,
    /// Only the pages that are written to take memory.
    received: Box<[u8]>,
    /// Each with its place in `unsent_bytes`.
    unsent: VecDeque<(Transmit, Range<usize>)>,
    unsent_bytes: Vec<u8>,
}

impl Socket {
    pub fn new(socket: std::net::UdpSocket, max_datagram_bytes: usize) -> io::Result<Self> {
        let offloads = UdpSocketState::new((&socket).into())?;
        let received = vec![0; max_datagram_bytes * offloads.gro_segments() * BATCH_SIZE].into();
        let (unsent, unsent_bytes) = Default::default();
        Ok(Self { io: UdpSocket::from_std(socket)?, offloads, received, unsent, unsent_bytes })
    }

    pub fn max_segments(&self) -> usize {
        self.offloads.max_gso_segments().min(MAX_SEGMENTS)
    }

    pub fn poll_readable(&self, cx: &mut Context) -> Poll<()> {
        self.io.poll_recv_ready(cx).map(drop)
    }

    /// Reads one batch, and says whether it was full. A read that fails is like a packet that is lost.
    pub fn poll_receive(
        &mut self,
        cx: &mut Context,
        datagrams: &mut Vec<(RecvMeta, BytesMut)>,
    ) -> Poll<bool> {
        ready!(self.poll_readable(cx));
        let (mut metas, room) = ([RecvMeta::default(); BATCH_SIZE], self.received.len() / BATCH_SIZE);
        let mut rooms = self.received.chunks_mut(room);
        let mut buffers: [_; BATCH_SIZE] =
            std::array::from_fn(|_| IoSliceMut::new(rooms.next().unwrap_or_default()));
        let mut count = 0;
        let _ = self.io.try_io(Interest::READABLE, || {
            count = self.offloads.recv((&self.io).into(), &mut buffers, &mut metas)?;
            // A short batch has emptied the socket, which saves the call that would only say so.
            if count < BATCH_SIZE { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
        });
        for (meta, buffer) in metas.iter().zip(&buffers).take(count) {
            let mut run = BytesMut::from(&buffer[..meta.len]);
            while run.len() > meta.stride && meta.stride > 0 {
                datagrams.push((*meta, run.split_to(meta.stride)));
            }
            datagrams.push((*meta, run));
        }
        Poll::Ready(count == BATCH_SIZE)
    }

    pub fn queue(&mut self, transmit: Transmit, bytes: &[u8]) {
        let start = self.unsent_bytes.len();
        self.unsent_bytes.extend_from_slice(&bytes[..transmit.size]);
        self.unsent.push_back((transmit, start..self.unsent_bytes.len()));
    }

    /// For an answer that keeps no state here. If there is no room it is dropped, and the peer asks again.
    pub fn send_now(&self, transmit: &Transmit, bytes: &[u8]) {
        let _ = self.send_one(transmit, &bytes[..transmit.size]);
    }

    pub fn has_full_batch(&self) -> bool {
        self.unsent.len() >= SEND_BATCH
    }

    pub fn poll_flush(&mut self, cx: &mut Context) -> Poll<()> {
        while let Some((first, place)) = self.unsent.front() {
            let _ = ready!(self.io.poll_send_ready(cx));
            // The single send knows what to do about a kernel or a route that refuses.
            let send = || match self.send_alike() {
                Ok(count @ 1..) => Ok(count),
                _ => self.send_one(first, &self.unsent_bytes[place.clone()]).map(|()| 1),
            };
            match self.io.try_io(Interest::WRITABLE, send) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => drop(self.unsent.drain(..sent.unwrap_or(1))),
            }
        }
        self.unsent_bytes.clear();
        Poll::Ready(())
    }

    fn send_one(&self, transmit: &Transmit, contents: &[u8]) -> io::Result<()> {
        let &Transmit { destination, ecn, segment_size, src_ip, .. } = transmit;
        let ecn = ecn.and_then(|ecn| EcnCodepoint::from_bits(ecn as u8));
        let transmit = quinn_udp::Transmit { destination, ecn, contents, segment_size, src_ip };
        self.offloads.send((&self.io).into(), &transmit)
    }

    /// Sends the leading datagrams that differ only in content and destination, if there are several, and
    /// returns how many.
    pub(super) fn send_alike(&self) -> nix::Result<usize> {
        let options = |it: &Transmit| (it.destination.ip().to_canonical().is_ipv4(), it.ecn, it.src_ip);
        let Some(shared @ (is_ipv4, ecn, source)) = self.unsent.front().map(|(it, _)| options(it)) else {
            return Ok(0);
        };
        let alike =
            self.unsent.iter().take_while(|(it, _)| it.segment_size.is_none() && options(it) == shared);
        if alike.clone().nth(1).is_none() {
            return Ok(0);
        }
        let (contents, destinations): (Vec<_>, Vec<_>) = alike
            .map(|(it, place)| {
                (
                    [IoSlice::new(&self.unsent_bytes[place.clone()])],
                    Some(SockaddrStorage::from(it.destination)),
                )
            })
            .unzip();
        let ecn = ecn.map_or(0, |ecn| ecn as u8);
        let class = i32::from(ecn);
        let marking =
            if is_ipv4 { ControlMessage::Ipv4Tos(&ecn) } else { ControlMessage::Ipv6TClass(&class) };
        let send = |options: &[ControlMessage], space| {
            let (mut headers, socket) = (MultiHeaders::preallocate(contents.len(), Some(space)), &self.io);
            sendmmsg(socket.as_raw_fd(), &mut headers, &contents, &destinations, options, MsgFlags::empty())
                .map(Iterator::count)
        };
        // A host with several addresses must answer from the one that was dialled.
        match source {
            None => send(&[marking], cmsg_space!(i32)),
            Some(IpAddr::V4(source)) => {
                let raw = |ip: Ipv4Addr| libc::in_addr { s_addr: ip.to_bits().to_be() };
                let (ipi_spec_dst, ipi_addr) = (raw(source), raw(Ipv4Addr::UNSPECIFIED));
                let source = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr };
                send(&[marking, ControlMessage::Ipv4PacketInfo(&source)], cmsg_space!(i32, libc::in_pktinfo))
            }
            Some(IpAddr::V6(source)) => {
                let ipi6_addr = libc::in6_addr { s6_addr: source.octets() };
                let source = libc::in6_pktinfo { ipi6_ifindex: 0, ipi6_addr };
                send(&[marking, ControlMessage::Ipv6PacketInfo(&source)], cmsg_space!(i32, libc::in6_pktinfo))
            }
        }
    }
}
