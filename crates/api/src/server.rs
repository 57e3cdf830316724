//! The listener, its connections, and what holds for every request.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Request, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use brine_node::Gate;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{self, AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::{App, Failure, tls};

/// Connections beyond either are closed at once.
const MAX_CONNECTIONS: usize = 4096;
const MAX_CONNECTIONS_OF_AN_ADDRESS: usize = 1024;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For the handshake, and for a request's headers. It ends idle connections too.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// Closing on a client that is still sending would cost it the refusal.
const LINGER: Duration = Duration::from_secs(5);
/// For the deepest body.
const STACK_BYTES: usize = 16 << 20;

/// The client's address, among a request's extensions.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

#[derive(Clone)]
struct Server {
    gate: Gate,
    routes: TowerToHyperService<Router>,
}

pub fn start(gate: Gate) -> Result<()> {
    let config = gate.config();
    let address = config.http.as_ref().context("there is no `rest_cherrypy` block")?.listen;
    let (tls, listener) = (tls::acceptor(&config)?, std::net::TcpListener::bind(address));
    let listener = listener.with_context(|| {
        format!("cannot serve HTTP on {address}; stop Salt's salt-api, or change `port` in `rest_cherrypy`")
    })?;
    listener.set_nonblocking(true)?;
    log::info!("serving {} on {address}", if tls.is_some() { "HTTPS" } else { "HTTP" });
    let routes = TowerToHyperService::new(crate::routes().with_state(App { gate: gate.clone() }));
    let runtime =
        tokio::runtime::Builder::new_current_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    let listener = {
        let _entered = runtime.enter();
        TcpListener::from_std(listener)?
    };
    let serve = move || runtime.block_on(Server { gate, routes }.accept(listener, tls));
    std::thread::Builder::new().name("http".into()).stack_size(STACK_BYTES).spawn(serve)?;
    Ok(())
}

impl Server {
    async fn accept(self, listener: TcpListener, mut tls: Option<TlsAcceptor>) {
        // Each connection holds a clone of both.
        let (all, mut by_address) = (Arc::new(()), HashMap::<IpAddr, Arc<()>>::new());
        let mut configs = self.gate.configs();
        loop {
            let accepted = tokio::select! {
                biased;
                Ok(()) = configs.changed() => {
                    match tls::acceptor(&self.gate.config()) {
                        Ok(renewed) => tls = renewed,
                        Err(error) => log::error!("keeping the old certificate: {error:#}"),
                    }
                    continue;
                }
                accepted = listener.accept() => accepted,
            };
            let (stream, peer) = match accepted {
                Ok((stream, address)) => (stream, Peer(address.ip().to_canonical())),
                Err(error) => {
                    log::error!("cannot accept an HTTP connection: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            if by_address.len() > 2 * MAX_CONNECTIONS {
                by_address.retain(|_, open| Arc::strong_count(open) > 1);
            }
            let theirs = by_address.entry(peer.0).or_default();
            if Arc::strong_count(&all) > MAX_CONNECTIONS
                || Arc::strong_count(theirs) > MAX_CONNECTIONS_OF_AN_ADDRESS
            {
                log::debug!("too many HTTP connections for one more from {}", peer.0);
                continue;
            }
            let (places, greeting) =
                ((all.clone(), theirs.clone()), self.clone().greet(stream, tls.clone(), peer));
            tokio::spawn(async move {
                let _ = greeting.await.inspect_err(|error| log::debug!("HTTP from {}: {error:#}", peer.0));
                drop(places);
            });
        }
    }

    async fn greet(self, stream: TcpStream, tls: Option<TlsAcceptor>, peer: Peer) -> Result<()> {
        stream.set_nodelay(true)?;
        match tls {
            Some(tls) => self.converse(timeout(HEADER_TIMEOUT, tls.accept(stream)).await??, peer).await,
            None => self.converse(stream, peer).await,
        }
    }

    async fn converse(self, mut stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer) -> Result<()> {
        let service = service_fn(move |request| {
            let server = self.clone();
            async move { Ok::<_, Infallible>(server.answer(request, peer).await) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
        let served = http.title_case_headers(true).serve_connection(TokioIo::new(&mut stream), service).await;
        let _ = timeout(LINGER, io::copy(&mut stream, &mut io::sink())).await;
        Ok(served?)
    }

    async fn answer(self, request: Request<Incoming>, peer: Peer) -> Response {
        let mut response = self.route(request, peer).await.into_response();
        let headers = response.headers_mut();
        headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }

    async fn route(self, mut request: Request<Incoming>, peer: Peer) -> Result<Response, Failure> {
        let config = self.gate.config();
        let http = crate::http_of(&config)?;
        if !http.authorized_ips.is_empty() && !http.authorized_ips.contains(&peer.0) {
            return Err(Failure::new(StatusCode::FORBIDDEN, "Bad IP: it is not among `authorized_ips`"));
        }
        if !http.root_prefix.is_empty() {
            let rest =
                request.uri().path_and_query().and_then(|path| path.as_str().strip_prefix(&http.root_prefix));
            if rest == Some("") {
                return Ok(Redirect::permanent(&format!("{}/", http.root_prefix)).into_response());
            }
            let rest = rest.filter(|rest| rest.starts_with('/')).and_then(|rest| rest.parse().ok());
            *request.uri_mut() = rest.ok_or_else(Failure::no_route)?;
        }
        // Clients join a URL that ends in a slash with a path that starts with one.
        if let Some(path) = request.uri().path_and_query().filter(|path| path.as_str().starts_with("//")) {
            let single = format!("/{}", path.as_str().trim_start_matches('/')).parse();
            *request.uri_mut() = single.map_err(|_| Failure::no_route())?;
        }
        request.extensions_mut().insert(peer);
        let Ok(response) = self.routes.call(request).await;
        Ok(response)
    }
}

impl<S: Sync> FromRequestParts<S> for Peer {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        parts.extensions.get().copied().ok_or_else(|| Failure::internal("the request has no sender"))
    }
}
