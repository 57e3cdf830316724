//! A UDP forwarder on loopback, which stands for a wide-area link that can be cut without root.

use std::io::{self, PipeReader, PipeWriter};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{setsockopt, sockopt};

/// Above it, the oldest sender is forgotten. Each restart of a node brings a new one.
const MAX_SENDERS: usize = 64;
const MAX_DATAGRAM_BYTES: usize = 1 << 16;
/// Room for a burst while the forwarder waits for a core.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// It forwards until it is dropped.
pub struct Wan {
    /// What to dial in place of the destination.
    pub address: SocketAddr,
    _stop: PipeWriter,
}

struct Forwarder {
    entrance: UdpSocket,
    destination: SocketAddr,
    /// A socket for each sender, so that the destination's answers find their way back.
    senders: Vec<(SocketAddr, UdpSocket)>,
}

impl Wan {
    /// While `is_cut` says so, datagrams vanish in both directions, and neither end is told.
    pub fn to(destination: SocketAddr, is_cut: impl Fn() -> bool + Send + 'static) -> io::Result<Self> {
        let (entrance, (stopped, stop)) = (bind()?, io::pipe()?);
        let address = entrance.local_addr()?;
        let forwarder = Forwarder { entrance, destination, senders: Vec::new() };
        std::thread::Builder::new().name("wan".into()).spawn(move || {
            if let Err(error) = forwarder.run(&stopped, is_cut) {
                eprintln!("error: the forwarder to {destination} stopped: {error}");
            }
        })?;
        Ok(Self { address, _stop: stop })
    }
}

impl Forwarder {
    fn run(mut self, stopped: &PipeReader, is_cut: impl Fn() -> bool) -> io::Result<()> {
        let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
        while self.wait(stopped)? {
            // A datagram that cannot be sent is lost, as on any network.
            while let Ok((length, sender)) = self.entrance.recv_from(&mut buffer) {
                if !is_cut() {
                    let _ = self.socket_for(sender)?.send(&buffer[..length]);
                }
            }
            for (sender, socket) in &self.senders {
                while let Ok(length) = socket.recv(&mut buffer) {
                    if !is_cut() {
                        let _ = self.entrance.send_to(&buffer[..length], sender);
                    }
                }
            }
        }
        Ok(())
    }

    /// Waits for a datagram. Returns false once the [`Wan`] is gone.
    fn wait(&self, stopped: &PipeReader) -> io::Result<bool> {
        let exits = self.senders.iter().map(|(_, socket)| socket.as_fd());
        let all = [stopped.as_fd(), self.entrance.as_fd()].into_iter().chain(exits);
        let mut watched: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match poll(&mut watched, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => Ok(watched[0].any() == Some(false)),
            Err(error) => Err(error.into()),
        }
    }

    fn socket_for(&mut self, sender: SocketAddr) -> io::Result<&UdpSocket> {
        if let Some(index) = self.senders.iter().position(|(known, _)| *known == sender) {
            return Ok(&self.senders[index].1);
        }
        if self.senders.len() == MAX_SENDERS {
            self.senders.remove(0);
        }
        let socket = bind()?;
        socket.connect(self.destination)?;
        Ok(&self.senders.push_mut((sender, socket)).1)
    }
}

fn bind() -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.set_nonblocking(true)?;
    setsockopt(&socket, sockopt::RcvBuf, &SOCKET_BUFFER_BYTES)?;
    Ok(socket)
}
