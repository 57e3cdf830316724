//! Just enough of NATS's text protocol, over mutual TLS, to subscribe, publish and stay connected.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::{ClientConfig, ClientConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::certificates::SERVER_NAME;

/// Of a line with its payload.
const MAX_FRAME_BYTES: usize = 16 << 10;
/// Without `verbose`, the server does not acknowledge each line.
const CONNECT: &str = r#"CONNECT {"verbose":false,"pedantic":false,"tls_required":true,"echo":false}"#;

pub struct Connection {
    socket: TcpStream,
    tls: ClientConnection,
    /// For what is about to be decrypted, or has just been encrypted.
    sealed: Vec<u8>,
    received: Vec<u8>,
    /// How much of `received` has been handed out.
    taken: usize,
}

#[derive(Debug, PartialEq)]
pub struct Message {
    pub reply_to: Option<String>,
    pub payload: String,
}

#[derive(Debug, PartialEq)]
enum Frame {
    Message(Message),
    Ping,
    Pong,
    Info,
}

impl Connection {
    /// Returns once the server knows of the subscription. It reads up to `read_bytes` at a time.
    pub async fn subscribed(
        config: Arc<ClientConfig>,
        from: Ipv4Addr,
        server: SocketAddr,
        subject: &str,
        read_bytes: usize,
    ) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((from, 0).into())?;
        let mut socket = socket.connect(server).await?;
        socket.set_nodelay(true)?;
        // The server greets in the clear, and then waits for the handshake.
        let mut sealed = Vec::with_capacity(read_bytes);
        while !sealed.ends_with(b"\r\n") {
            let is_open = socket.read_buf(&mut sealed).await? > 0;
            ensure!(is_open && sealed.len() <= MAX_FRAME_BYTES, "the server did not greet");
        }
        let tls = ClientConnection::new(config, SERVER_NAME.try_into()?)?;
        let mut connection = Self { socket, tls, sealed, received: Vec::new(), taken: 0 };
        connection.send(&format!("{CONNECT}\r\nSUB {subject} 1\r\nPING\r\n")).await?;
        ensure!(connection.next_frame().await? == Frame::Pong, "a message came before the subscription");
        Ok(connection)
    }

    pub async fn publish(&mut self, subject: &str, reply_to: Option<&str>, payload: &str) -> Result<()> {
        let reply_to = reply_to.map(|subject| format!(" {subject}")).unwrap_or_default();
        self.send(&format!("PUB {subject}{reply_to} {}\r\n{payload}\r\n", payload.len())).await
    }

    pub async fn next_message(&mut self) -> Result<Message> {
        match self.next_frame().await? {
            Frame::Message(message) => Ok(message),
            other => bail!("the server sent {other:?} unasked"),
        }
    }

    /// A message or a pong.
    async fn next_frame(&mut self) -> Result<Frame> {
        loop {
            let Some((frame, length)) = parse(&self.received[self.taken..])? else {
                self.receive().await?;
                continue;
            };
            self.taken += length;
            match frame {
                Frame::Ping => self.send("PONG\r\n").await?,
                Frame::Info => {}
                Frame::Message(_) | Frame::Pong => return Ok(frame),
            }
        }
    }

    async fn receive(&mut self) -> Result<()> {
        self.received.drain(..std::mem::take(&mut self.taken));
        ensure!(self.received.len() <= MAX_FRAME_BYTES, "a frame is over {MAX_FRAME_BYTES} bytes");
        self.sealed.clear();
        ensure!(self.socket.read_buf(&mut self.sealed).await? > 0, "the server closed the connection");
        let mut rest = &self.sealed[..];
        while !rest.is_empty() {
            ensure!(self.tls.read_tls(&mut rest)? > 0, "the server ended the session");
            let old = self.received.len();
            self.received.resize(old + self.tls.process_new_packets()?.plaintext_bytes_to_read(), 0);
            self.tls.reader().read_exact(&mut self.received[old..])?;
        }
        self.flush().await
    }

    /// During the handshake, rustls holds the text back.
    async fn send(&mut self, text: &str) -> Result<()> {
        self.tls.writer().write_all(text.as_bytes())?;
        self.flush().await
    }

    async fn flush(&mut self) -> Result<()> {
        self.sealed.clear();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut self.sealed)?;
        }
        Ok(self.socket.write_all(&self.sealed).await?)
    }
}

/// The first frame and its length, if all of it is there.
fn parse(bytes: &[u8]) -> Result<Option<(Frame, usize)>> {
    let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else { return Ok(None) };
    let (line, start) = (str::from_utf8(&bytes[..end])?.trim_end(), end + 1);
    let mut words = line.split(' ');
    let frame = match words.next() {
        Some("PING") => Frame::Ping,
        Some("PONG") => Frame::Pong,
        Some("INFO") => Frame::Info,
        // MSG subject subscription [reply-to] length
        Some("MSG") => {
            let length = words.next_back().and_then(|word| word.parse::<u16>().ok());
            let length = usize::from(length.with_context(|| format!("{line:?} has no length"))?);
            let Some(body) = bytes.get(start..start + length + 2) else { return Ok(None) };
            let payload = body.strip_suffix(b"\r\n").context("a message is longer than announced")?;
            let message = Message {
                reply_to: words.nth(2).map(String::from),
                payload: str::from_utf8(payload)?.into(),
            };
            return Ok(Some((Frame::Message(message), start + body.len())));
        }
        _ => bail!("the server said {line:?}"),
    };
    Ok(Some((frame, start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_parsed_only_when_it_is_whole() {
        let bytes = b"MSG fleet 1 inbox 4\r\na\r\nb\r\nPING\r\n";
        let whole = bytes.len() - b"PING\r\n".len();
        assert!((0..whole).all(|length| parse(&bytes[..length]).unwrap().is_none()));
        let message = Message { reply_to: Some("inbox".into()), payload: "a\r\nb".into() };
        assert_eq!(parse(bytes).unwrap(), Some((Frame::Message(message), whole)));
        assert_eq!(parse(&bytes[whole..]).unwrap(), Some((Frame::Ping, 6)));
    }

    #[test]
    fn a_complaint_or_a_malformed_message_is_an_error() {
        for bytes in ["-ERR 'Slow Consumer'\r\n", "MSG\r\n", "MSG inbox 1 1\r\nab\r\n"] {
            assert!(parse(bytes.as_bytes()).is_err(), "{bytes:?}");
        }
    }
}
