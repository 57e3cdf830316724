//! `sendmmsg`, which quinn-udp lacks. nix has it, but reads uninitialised memory to say how many were sent.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::AsRawFd;

use quinn_proto::Transmit;
use socket2::SockAddr;

/// What the datagrams of one call have in common.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) struct Options {
    is_ipv4: bool,
    ecn: libc::c_int,
    /// A host with several addresses must answer from the one that was dialled.
    source: Option<IpAddr>,
}

/// Room for both control messages, aligned as their headers are.
#[derive(Default)]
struct Control {
    words: [u64; 12],
    length: usize,
}

impl Options {
    pub fn of(transmit: &Transmit) -> Self {
        let is_ipv4 = transmit.destination.ip().to_canonical().is_ipv4();
        Self { is_ipv4, ecn: transmit.ecn.map_or(0, |ecn| ecn as _), source: transmit.src_ip }
    }

    /// Returns how many were sent, from the first on.
    pub fn send_all<'a>(
        self,
        socket: &impl AsRawFd,
        datagrams: impl Iterator<Item = (SocketAddr, &'a [u8])>,
    ) -> io::Result<usize> {
        let control = self.control();
        let datagrams: Vec<_> =
            datagrams.map(|(to, bytes)| (SockAddr::from(to), io::IoSlice::new(bytes))).collect();
        let header = |(destination, content): &(SockAddr, io::IoSlice)| {
            // SAFETY: it has only integers and pointers.
            let mut header: libc::mmsghdr = unsafe { std::mem::zeroed() };
            let message = &mut header.msg_hdr;
            (message.msg_name, message.msg_namelen) =
                (destination.as_ptr().cast_mut().cast(), destination.len());
            // An `IoSlice` is laid out as an `iovec`.
            (message.msg_iov, message.msg_iovlen) = (std::ptr::from_ref(content).cast_mut().cast(), 1);
            message.msg_control = control.words.as_ptr().cast_mut().cast();
            message.msg_controllen = control.length as _;
            header
        };
        let mut headers: Vec<_> = datagrams.iter().map(header).collect();
        // SAFETY: all that the headers point to outlives the call, which only reads it.
        let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), headers.len() as _, 0) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }

    fn control(self) -> Control {
        let mut control = Control::default();
        match self.is_ipv4 {
            true => control.push(libc::IPPROTO_IP, libc::IP_TOS, self.ecn),
            false => control.push(libc::IPPROTO_IPV6, libc::IPV6_TCLASS, self.ecn),
        }
        match self.source {
            None => {}
            Some(IpAddr::V4(source)) => {
                let [ipi_spec_dst, ipi_addr] =
                    [source, Ipv4Addr::UNSPECIFIED].map(|ip| libc::in_addr { s_addr: ip.to_bits().to_be() });
                let source = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst, ipi_addr };
                control.push(libc::IPPROTO_IP, libc::IP_PKTINFO, source);
            }
            Some(IpAddr::V6(source)) => {
                let ipi6_addr = libc::in6_addr { s6_addr: source.octets() };
                control.push(
                    libc::IPPROTO_IPV6,
                    libc::IPV6_PKTINFO,
                    libc::in6_pktinfo { ipi6_ifindex: 0, ipi6_addr },
                );
            }
        }
        control
    }
}

impl Control {
    fn push<T>(&mut self, level: libc::c_int, kind: libc::c_int, value: T) {
        // SAFETY: the message is checked to fit, and each one's space keeps the next header aligned.
        unsafe {
            let space = libc::CMSG_SPACE(size_of::<T>() as _) as usize;
            assert!(self.length + space <= size_of_val(&self.words));
            let header = self.words.as_mut_ptr().byte_add(self.length).cast::<libc::cmsghdr>();
            ((*header).cmsg_level, (*header).cmsg_type) = (level, kind);
            (*header).cmsg_len = libc::CMSG_LEN(size_of::<T>() as _) as _;
            libc::CMSG_DATA(header).cast::<T>().write_unaligned(value);
            self.length += space;
        }
    }
}
