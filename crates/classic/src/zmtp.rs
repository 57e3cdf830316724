//! The listening side of ZMTP 3 with the NULL mechanism, which is all that Salt uses of ZeroMQ.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;
const GREETING_BYTES: usize = 64;
const MECHANISM: std::ops::Range<usize> = 12..32;
/// Commands, topics and the frames in front of a request.
pub const MAX_SMALL_FRAME_BYTES: u64 = 1024;
/// A frame's body is read in steps of this size, each of which must arrive in time.
const STEP_BYTES: u64 = 64 << 10;
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
pub struct Header {
    flags: u8,
    pub length: u64,
}

impl Header {
    pub async fn read(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let flags = input.read_u8().await?;
        let length = if flags & LONG == 0 { input.read_u8().await?.into() } else { input.read_u64().await? };
        Ok(Self { flags, length })
    }

    pub fn is_command(self) -> bool {
        self.flags & COMMAND != 0
    }

    pub fn has_more(self) -> bool {
        self.flags & MORE != 0
    }

    /// Memory follows the bytes that arrive, not the length that is claimed.
    pub async fn body(self, input: &mut (impl AsyncRead + Unpin), max_bytes: u64) -> io::Result<Vec<u8>> {
        if self.length > max_bytes {
            return Err(violation(format!(
                "a frame of {} bytes is above the limit of {max_bytes}",
                self.length
            )));
        }
        let mut body = Vec::new();
        while let done = body.len()
            && (done as u64) < self.length
        {
            body.resize(done + STEP_BYTES.min(self.length - done as u64) as usize, 0);
            timeout(PATIENCE, input.read_exact(&mut body[done..])).await??;
        }
        Ok(body)
    }
}

/// Greets the peer, whose socket must be of a type that may talk to `ours`.
pub async fn handshake(
    input: &mut (impl AsyncRead + Unpin),
    output: &mut (impl AsyncWrite + Unpin),
    ours: &str,
    theirs: &[&str],
) -> io::Result<()> {
    let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x01NULL".to_vec();
    greeting.resize(GREETING_BYTES, 0);
    let ready = [b"\x05READY\x0bSocket-Type", &(ours.len() as u32).to_be_bytes()[..], ours.as_bytes()];
    let exchange = async {
        output.write_all(&greeting).await?;
        let mut answer = [0; GREETING_BYTES];
        input.read_exact(&mut answer[..1]).await?;
        if answer[0] == 0xff {
            input.read_exact(&mut answer[1..]).await?;
        }
        if answer[0] != 0xff
            || answer[9] & 1 == 0
            || answer[10] < 3
            || answer[MECHANISM] != greeting[MECHANISM]
        {
            return Err(violation("it does not speak ZeroMQ 3; a minion needs `transport: zeromq`"));
        }
        output.write_all(&frame(COMMAND, &ready.concat())).await?;
        let header = Header::read(input).await?;
        let body = header.body(input, MAX_SMALL_FRAME_BYTES).await?;
        match socket_type(&body).filter(|_| header.is_command()) {
            Some(kind) if theirs.iter().any(|it| it.as_bytes() == kind) => Ok(()),
            _ => Err(violation(format!("its socket cannot talk to a {ours}; are the two ports mixed up?"))),
        }
    };
    timeout(PATIENCE, exchange).await?
}

/// One message: the frames of `front`, then `body`.
pub fn message(front: &[impl AsRef<[u8]>], body: &[u8]) -> Vec<u8> {
    let mut message = Vec::with_capacity(body.len() + 16);
    front.iter().for_each(|it| write_frame(&mut message, MORE, it.as_ref()));
    write_frame(&mut message, 0, body);
    message
}

/// A frame that goes in front of another.
pub fn front(body: &[u8]) -> Vec<u8> {
    frame(MORE, body)
}

/// The answer to a command, if it is a ping.
pub fn pong(command: &[u8]) -> Option<Vec<u8>> {
    let context = command.strip_prefix(b"\x04PING")?.get(2..)?;
    Some(frame(COMMAND, &[b"\x04PONG", context].concat()))
}

/// The topic that a frame subscribes to, in the form of ZMTP 3.0 or 3.1.
pub fn subscription(header: Header, body: &[u8]) -> Option<&[u8]> {
    body.strip_prefix(if header.is_command() { &b"\x09SUBSCRIBE"[..] } else { b"\x01" })
}

pub(crate) fn violation(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

fn socket_type(ready: &[u8]) -> Option<&[u8]> {
    let mut properties = ready.strip_prefix(b"\x05READY")?;
    loop {
        let length = *properties.split_off_first()?;
        let name = properties.split_off(..length.into())?;
        let length = u32::from_be_bytes(properties.split_off(..4)?.try_into().ok()?);
        let value = properties.split_off(..length as usize)?;
        if name.eq_ignore_ascii_case(b"Socket-Type") {
            return Some(value);
        }
    }
}

fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    write_frame(&mut frame, flags, body);
    frame
}

fn write_frame(out: &mut Vec<u8>, flags: u8, body: &[u8]) {
    match u8::try_from(body.len()) {
        Ok(length) => out.extend([flags, length]),
        Err(_) => out.extend([flags | LONG].into_iter().chain((body.len() as u64).to_be_bytes())),
    }
    out.extend_from_slice(body);
}
