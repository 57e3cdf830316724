//! The dialling side of ZMTP 3, for REQ and SUB sockets with the NULL mechanism.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub const MORE: u8 = 1;
pub const LONG: u8 = 2;
pub const COMMAND: u8 = 4;
const GREETING_BYTES: usize = 64;
const MAX_FRAME_BYTES: u64 = 256 << 20;
/// Small, since one process holds thousands of connections.
const READ_BUFFER_BYTES: usize = 1024;

pub struct Connection(BufReader<TcpStream>);

/// Version 3.1, with the padding that libzmq sends.
pub fn greeting() -> Vec<u8> {
    let mut greeting = b"\xff\0\0\0\0\0\0\0\x01\x7f\x03\x01NULL".to_vec();
    greeting.resize(GREETING_BYTES, 0);
    greeting
}

pub fn ready(socket_type: &str) -> Vec<u8> {
    let length = (socket_type.len() as u32).to_be_bytes();
    frame(COMMAND, &[b"\x05READY\x0bSocket-Type", &length[..], socket_type.as_bytes()].concat())
}

pub fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    match u8::try_from(body.len()) {
        Ok(length) => [&[flags, length], body].concat(),
        Err(_) => [&[flags | LONG], &(body.len() as u64).to_be_bytes()[..], body].concat(),
    }
}

impl Connection {
    pub async fn requester(address: SocketAddr) -> Result<Self> {
        Ok(Self::open(address, "REQ", b"ROUTER").await?.0)
    }

    /// Subscribes to everything, as a minion without `zmq_filtering` does.
    pub async fn subscriber(address: SocketAddr) -> Result<Self> {
        let (mut connection, minor_version) = Self::open(address, "SUB", b"PUB").await?;
        let subscription = if minor_version == 0 { frame(0, &[1]) } else { frame(COMMAND, b"\x09SUBSCRIBE") };
        connection.0.write_all(&subscription).await?;
        Ok(connection)
    }

    async fn open(address: SocketAddr, ours: &str, theirs: &[u8]) -> Result<(Self, u8)> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut connection = Self(BufReader::with_capacity(READ_BUFFER_BYTES, stream));
        connection.0.write_all(&greeting()).await?;
        let mut hello = [0; GREETING_BYTES];
        connection.0.read_exact(&mut hello).await?;
        ensure!(matches!(hello, [0xff, _, _, _, _, _, _, _, _, 0x7f, 3, ..]), "bad greeting {hello:?}");
        ensure!(hello[12..32] == greeting()[12..32], "the mechanism is not NULL");
        connection.0.write_all(&ready(ours)).await?;
        let (flags, body) = connection.read_frame().await?;
        let is_ready = flags & COMMAND != 0 && body.starts_with(b"\x05READY");
        ensure!(is_ready && body.windows(theirs.len()).any(|it| it == theirs), "bad READY {body:?}");
        Ok((connection, hello[11]))
    }

    pub async fn request(&mut self, body: &[u8]) -> Result<Vec<u8>> {
        self.0.write_all(&[frame(MORE, &[]), frame(0, body)].concat()).await?;
        let mut frames = self.receive().await?;
        ensure!(frames.len() == 2 && frames[0].is_empty(), "a reply is an empty frame and one more");
        Ok(frames.remove(1))
    }

    /// The frames of the next message. It answers pings while it waits.
    pub async fn receive(&mut self) -> Result<Vec<Vec<u8>>> {
        let mut frames = Vec::new();
        loop {
            let (flags, body) = self.read_frame().await?;
            if flags & COMMAND == 0 {
                frames.push(body);
                if flags & MORE == 0 {
                    return Ok(frames);
                }
            } else if let Some([_, _, context @ ..]) = body.strip_prefix(b"\x04PING") {
                self.0.write_all(&frame(COMMAND, &[b"\x04PONG", context].concat())).await?;
            }
        }
    }

    async fn read_frame(&mut self) -> Result<(u8, Vec<u8>)> {
        let flags = self.0.read_u8().await?;
        let length =
            if flags & LONG == 0 { self.0.read_u8().await?.into() } else { self.0.read_u64().await? };
        ensure!(length <= MAX_FRAME_BYTES, "a frame of {length} bytes");
        let mut body = vec![0; length as usize];
        self.0.read_exact(&mut body).await?;
        Ok((flags, body))
    }
}
