//! What lies between a socket and HTTP: a proxy, and TLS.
//!
//! ureq's own connectors tunnel even plain HTTP, which common proxies refuse, and take no certificate verifier.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport, TransportAdapter,
};

use super::Url;

const BUFFER_BYTES: usize = 128 << 10;
const MAX_PROXY_ANSWER_BYTES: usize = 16 << 10;

/// For one request, on a socket to its server or to the proxy.
pub struct Route {
    pub url: Url,
    pub tls: Option<Arc<ClientConfig>>,
    /// With a proxy, the header lines that it gets.
    pub proxy_headers: Option<String>,
}

pub struct Connection {
    stream: Stream,
    buffers: LazyBuffers,
    /// The origin and the header lines that a proxy needs in a plain request, until that has been sent.
    forwarding: Option<(String, String)>,
}

enum Stream {
    Plain(TransportAdapter),
    Tls(Box<StreamOwned<ClientConnection, TransportAdapter>>),
}

impl<In: Transport> Connector<In> for Route {
    type Out = Connection;

    fn connect(
        &self,
        details: &ConnectionDetails,
        socket: Option<In>,
    ) -> Result<Option<Connection>, ureq::Error> {
        let Some(socket) = socket else { return Ok(None) };
        let mut socket = TransportAdapter::new(socket.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        let buffers = LazyBuffers::new(BUFFER_BYTES, BUFFER_BYTES);
        let Some(config) = &self.tls else {
            let forwarding =
                self.proxy_headers.clone().map(|lines| (format!("http://{}", self.url.authority), lines));
            return Ok(Some(Connection { stream: Stream::Plain(socket), buffers, forwarding }));
        };
        if let Some(headers) = &self.proxy_headers {
            self.open_tunnel(&mut socket, headers)?;
        }
        let name = ServerName::try_from(self.url.bare_host().to_owned()).map_err(io::Error::other)?;
        let mut session = ClientConnection::new(config.clone(), name).map_err(io::Error::other)?;
        session.complete_io(&mut socket)?;
        let stream = Stream::Tls(StreamOwned::new(session, socket).into());
        Ok(Some(Connection { stream, buffers, forwarding: None }))
    }
}

impl Route {
    fn open_tunnel(&self, socket: &mut TransportAdapter, headers: &str) -> io::Result<()> {
        let server = format!("{}:{}", self.url.host, self.url.port);
        socket
            .write_all(format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n{headers}\r\n").as_bytes())?;
        let (mut answer, mut byte) = (Vec::new(), [0]);
        while !answer.ends_with(b"\r\n\r\n") {
            if answer.len() == MAX_PROXY_ANSWER_BYTES {
                return Err(io::Error::other("the proxy's answer is too long"));
            }
            socket.read_exact(&mut byte)?;
            answer.extend(byte);
        }
        let answer = String::from_utf8_lossy(&answer);
        match answer.lines().next().and_then(|line| line.split_once(' ')).unwrap_or_default() {
            (_, status) if status.starts_with('2') => Ok(()),
            (_, status) => Err(io::Error::other(format!("the proxy answered {status}"))),
        }
    }
}

impl Stream {
    fn socket(&mut self) -> &mut TransportAdapter {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => &mut stream.sock,
        }
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.socket().set_timeout(timeout);
        let output = &self.buffers.output()[..amount];
        match (&mut self.stream, self.forwarding.take()) {
            (Stream::Tls(stream), _) => stream.write_all(output).and_then(|()| stream.flush())?,
            (Stream::Plain(socket), None) => socket.write_all(output)?,
            (Stream::Plain(socket), Some((origin, headers))) => {
                let after =
                    |bytes: &[u8], mark| bytes.iter().position(|it| *it == mark).map_or(0, |at| at + 1);
                let (method, rest) = output.split_at(after(output, b' '));
                let (line, rest) = rest.split_at(after(rest, b'\n'));
                socket.write_all(&[method, origin.as_bytes(), line, headers.as_bytes(), rest].concat())?;
            }
        }
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.socket().set_timeout(timeout);
        let input = self.buffers.input_append_buf();
        let amount = match &mut self.stream {
            Stream::Plain(socket) => socket.read(input)?,
            Stream::Tls(stream) => stream.read(input)?,
        };
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// No connection is used twice.
    fn is_open(&mut self) -> bool {
        false
    }
}

/// Without the secrets.
impl std::fmt::Debug for Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Route")
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Connection")
    }
}
