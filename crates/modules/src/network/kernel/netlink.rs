//! Questions to the kernel, as in rtnetlink(7).

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::IpAddr;

use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

const HEADER_BYTES: usize = 16;
/// Twice what the kernel puts in one datagram.
const BUFFER_BYTES: usize = 64 << 10;
/// For a table that changes while it is read. The last attempt counts as it is.
const MAX_ATTEMPTS: usize = 5;
const ATTRIBUTE_KIND_MASK: u16 = 0x3fff;

/// A fixed part, which is as long as that of the question, and attributes.
pub struct Message {
    bytes: Vec<u8>,
    fixed_bytes: usize,
}

impl Message {
    pub fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or_default()
    }

    pub fn half_word(&self, at: usize) -> u16 {
        u16::from_ne_bytes(array(&self.bytes, at).unwrap_or_default())
    }

    pub fn word(&self, at: usize) -> u32 {
        u32::from_ne_bytes(array(&self.bytes, at).unwrap_or_default())
    }

    /// Each kind in `path` is nested in the one before.
    pub fn attribute(&self, path: &[u16]) -> Option<&[u8]> {
        path.iter().try_fold(self.bytes.get(self.fixed_bytes..)?, |mut rest, wanted| {
            loop {
                let length = usize::from(u16::from_ne_bytes(array(rest, 0)?));
                let value = rest.get(4..length)?;
                if u16::from_ne_bytes(array(rest, 2)?) & ATTRIBUTE_KIND_MASK == *wanted {
                    return Some(value);
                }
                rest = rest.get(length.next_multiple_of(4)..)?;
            }
        })
    }

    pub fn number(&self, path: &[u16]) -> Option<u32> {
        array(self.attribute(path)?, 0).map(u32::from_ne_bytes)
    }

    pub fn text(&self, path: &[u16]) -> Option<String> {
        Some(String::from_utf8_lossy(self.attribute(path)?).trim_end_matches('\0').to_owned())
    }

    pub fn address(&self, kind: u16) -> Option<IpAddr> {
        ip_address(self.attribute(&[kind])?)
    }
}

pub fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

/// A whole table, for all address families.
pub fn dump(kind: u16, fixed_bytes: usize) -> io::Result<Vec<Message>> {
    let attempt = || exchange(kind, libc::NLM_F_DUMP, &vec![0; fixed_bytes], &[]);
    for _ in 1..MAX_ATTEMPTS {
        if let (messages, true) = attempt()? {
            return Ok(messages);
        }
    }
    Ok(attempt()?.0)
}

/// One entry, chosen by an attribute whose length is a multiple of 4.
pub fn ask(kind: u16, fixed: &[u8], attribute: u16, value: &[u8]) -> io::Result<Message> {
    let attribute = [&(4 + value.len() as u16).to_ne_bytes(), &attribute.to_ne_bytes(), value].concat();
    exchange(kind, libc::NLM_F_ACK, fixed, &attribute)?.0.pop().ok_or_else(|| ErrorKind::NotFound.into())
}

/// Also says whether the table stayed the same meanwhile.
fn exchange(kind: u16, flags: i32, fixed: &[u8], attributes: &[u8]) -> io::Result<(Vec<Message>, bool)> {
    let socket =
        socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute)?;
    let mut socket = File::from(socket);
    let length = ((HEADER_BYTES + fixed.len() + attributes.len()) as u32).to_ne_bytes();
    let flags = ((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes();
    socket.write_all(&[&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], fixed, attributes].concat())?;

    let (mut messages, mut is_consistent, mut buffer) = (Vec::new(), true, vec![0; BUFFER_BYTES]);
    loop {
        let mut rest = match socket.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            received => &buffer[..received?],
        };
        while let Some([a, b, c, d, kind_0, kind_1, flags_0, flags_1]) = array(rest, 0) {
            let length = u32::from_ne_bytes([a, b, c, d]) as usize;
            let body = rest.get(HEADER_BYTES..length).ok_or(ErrorKind::InvalidData)?;
            is_consistent &= i32::from(u16::from_ne_bytes([flags_0, flags_1])) & libc::NLM_F_DUMP_INTR == 0;
            if let libc::NLMSG_DONE | libc::NLMSG_ERROR = u16::from_ne_bytes([kind_0, kind_1]).into() {
                return match array(body, 0).map_or(0, i32::from_ne_bytes) {
                    code @ ..0 => Err(io::Error::from_raw_os_error(code.saturating_neg())),
                    _ => Ok((messages, is_consistent)),
                };
            }
            messages.push(Message { bytes: body.to_vec(), fixed_bytes: fixed.len() });
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
