//! The UDP socket, read and written many datagrams at a time.

use std::collections::VecDeque;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use quinn_proto::Transmit;
use quinn_udp::{BATCH_SIZE, EcnCodepoint, RecvMeta, UdpSocketState};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::batch::Options;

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

    /// Asks the kernel, since the runtime learns of a packet only between tasks.
    pub fn has_unread(&self) -> bool {
        socket2::SockRef::from(&self.io).peek(&mut [MaybeUninit::uninit()]).is_ok()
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
    pub(super) fn send_alike(&self) -> io::Result<usize> {
        let Some(options) = self.unsent.front().map(|(it, _)| Options::of(it)) else { return Ok(0) };
        let is_alike = |(it, _): &&(Transmit, _)| it.segment_size.is_none() && Options::of(it) == options;
        let alike = self.unsent.iter().take_while(is_alike);
        if alike.clone().nth(1).is_none() {
            return Ok(0);
        }
        options
            .send_all(&self.io, alike.map(|(it, place)| (it.destination, &self.unsent_bytes[place.clone()])))
    }
}
