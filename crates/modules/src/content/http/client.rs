//! Makes a request, as the minion's settings say.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_value::{Map, Value};
use ureq::http::{self, StatusCode};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, TcpConnector};
use ureq::{Agent, Body};

use super::Url;
use super::route::Route;
use super::tls::Tls;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};

const MAX_REDIRECTS: usize = 10;
/// A day, which keeps the arithmetic of deadlines in range.
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
const CHUNK_BYTES: usize = 64 << 10;

pub type Response = http::Response<Body>;

pub struct Client {
    pub tls: Tls,
    pub max_body_bytes: u64,
    /// How long the server may say nothing.
    pub max_silence: Option<Duration>,
    connect_timeout: Duration,
    /// For the whole exchange, with its redirects.
    request_timeout: Duration,
    proxy: Option<Url>,
    no_proxy: Vec<String>,
}

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Option<Vec<u8>>,
}

impl Request {
    pub fn new(method: &str, url: Url) -> Self {
        Self { method: method.into(), url, headers: Vec::new(), body: None }
    }

    pub fn set_default(&mut self, name: &str, value: String) {
        if !self.headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
            self.headers.push((name.into(), value));
        }
    }

    fn redirect(&mut self, status: u16, location: &str) -> Result<()> {
        let next = self.url.join(location)?;
        let mut dropped = vec!["host"];
        if !next.has_origin_of(&self.url) {
            dropped.extend(["authorization", "cookie"]);
        }
        if (status == 303 && self.method != "HEAD") || (status < 303 && self.method == "POST") {
            (self.method, self.body) = ("GET".into(), None);
            dropped.extend(["content-type", "content-length", "content-encoding"]);
        }
        self.headers.retain(|(name, _)| !dropped.contains(&name.to_ascii_lowercase().as_str()));
        self.url = next;
        Ok(())
    }
}

impl Client {
    pub fn new(options: &Map) -> Result<Self> {
        let text = |name| Ok::<_, Error>(setting::<String>(options, name)?.filter(|text| !text.is_empty()));
        let seconds = |name, default: f64| {
            let given = setting::<f64>(options, name)?.filter(|seconds| *seconds > 0.0);
            Ok::<_, Error>(Duration::from_secs_f64(given.unwrap_or(default).min(MAX_TIMEOUT_SECONDS)))
        };
        let mut proxy = None;
        if let Some((host, port @ 1..)) = text("proxy_host")?.zip(setting::<u64>(options, "proxy_port")?) {
            let login = text("proxy_username")?.zip(text("proxy_password")?);
            let credentials = login.map(|(user, password)| format!("{user}:{password}"));
            let url = Url::parse(&format!("http://{}:{port}", host.trim_start_matches("http://")))?;
            proxy = Some(Url { credentials, ..url });
        }
        Ok(Self {
            tls: Tls { verifies: true, ca_bundle: text("ca_bundle")?, client_files: Vec::new() },
            max_body_bytes: setting(options, "http_max_body")?.unwrap_or(100 << 30),
            max_silence: None,
            connect_timeout: seconds("http_connect_timeout", 20.0)?,
            request_timeout: seconds("http_request_timeout", 3600.0)?,
            proxy,
            no_proxy: setting(options, "no_proxy")?.unwrap_or_default(),
        })
    }

    /// Follows redirects. Any status is an answer.
    pub fn send(&self, mut request: Request) -> Result<Response> {
        let start = Instant::now();
        for _ in 0..=MAX_REDIRECTS {
            let response =
                self.exchange(request.clone(), self.request_timeout.saturating_sub(start.elapsed()))?;
            match (response.status().as_u16(), header(&response, "location")) {
                (status @ (301..=303 | 307 | 308), Some(location)) => request.redirect(status, &location)?,
                _ => return Ok(response),
            }
        }
        Err(Error::Execution(format!("More than {MAX_REDIRECTS} redirects")))
    }

    /// A redirect is an answer too.
    pub fn send_once(&self, request: Request) -> Result<Response> {
        self.exchange(request, self.request_timeout)
    }

    /// Streams the body.
    pub fn receive(&self, cx: &Context, response: Response, output: &mut impl Write) -> Result<()> {
        let (mut body, mut chunk, mut total) = (response.into_body().into_reader(), vec![0; CHUNK_BYTES], 0);
        loop {
            let length = match body.read(&mut chunk) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::Interrupted => 0,
                read => read.map_err(|error| describe(error.into()))?,
            };
            total += length as u64;
            if total > self.max_body_bytes {
                return Err(Error::Execution(format!("The body is over {} bytes", self.max_body_bytes)));
            } else if cx.control.stopped_by().is_some() {
                return Err(Error::Execution("The job was stopped".into()));
            }
            output.write_all(&chunk[..length])?;
        }
    }

    fn exchange(&self, mut request: Request, timeout: Duration) -> Result<Response> {
        let url = request.url.clone();
        let proxy = self.proxy.as_ref().filter(|_| !self.is_direct(url.bare_host()));
        let login =
            |proxy: &Url| basic(proxy).map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default();
        let tls = url.is_https.then(|| self.tls.config()).transpose()?;
        let route = Route { url: url.clone(), tls, proxy_headers: proxy.map(login) };
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .timeout_resolve(Some(self.connect_timeout))
            .timeout_connect(Some(self.connect_timeout))
            .timeout_per_read(self.max_silence)
            .timeout_global(Some(timeout))
            .build();
        let connector = ().chain(TcpConnector::default()).chain(route);
        let agent = Agent::with_parts(config, connector, DefaultResolver::default());

        request.set_default("Host", url.authority.clone());
        request.set_default("User-Agent", format!("Brine/{}", crate::BRINE_VERSION));
        if let Some(login) = basic(&url) {
            request.set_default("Authorization", login);
        }
        // The route does the rest, so ureq sees only plain HTTP to the next hop.
        let hop = proxy.unwrap_or(&url);
        let mut head = http::Request::builder().method(request.method.as_str()).uri(format!(
            "http://{}:{}{}",
            hop.host,
            hop.port,
            url.encoded_target()
        ));
        for (name, value) in request.headers {
            head = head.header(name, value);
        }
        let unfit = |error| Error::Execution(format!("Invalid request: {error}"));
        let has_body = matches!(request.method.as_str(), "POST" | "PUT" | "PATCH");
        match request.body.or_else(|| has_body.then(Vec::new)) {
            Some(body) => agent.run(head.body(body).map_err(unfit)?),
            None => agent.run(head.body(()).map_err(unfit)?),
        }
        .map_err(describe)
    }

    fn is_direct(&self, host: &str) -> bool {
        let mut entries =
            self.no_proxy.iter().flat_map(|entry| entry.split(',')).map(|it| it.trim().to_lowercase());
        entries.any(|entry| entry == host || (entry.starts_with('.') && host.ends_with(&entry)))
    }
}

pub fn header(response: &Response, name: &str) -> Option<String> {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
}

pub fn describe_status(status: StatusCode) -> String {
    format!("HTTP {}: {}", status.as_u16(), status.canonical_reason().unwrap_or("Unknown"))
}

pub fn setting<T: FromValue>(options: &Map, name: &str) -> Result<Option<T>> {
    Option::from_value(options.get_str(name).cloned().unwrap_or(Value::Null))
        .map_err(|expected| Error::Execution(format!("The setting {name} must be {expected}")))
}

fn basic(url: &Url) -> Option<String> {
    url.credentials.as_ref().map(|credentials| format!("Basic {}", BASE64_STANDARD.encode(credentials)))
}

/// In Python's words where it has them.
fn describe(error: ureq::Error) -> Error {
    let of_system = |error: io::Error| match (error.raw_os_error(), error.kind()) {
        (Some(code), _) => format!("[Errno {code}] {}", nix::errno::Errno::from_raw(code).desc()),
        (_, ErrorKind::ConnectionRefused) => format!("[Errno {}] Connection refused", libc::ECONNREFUSED),
        _ => error.to_string(),
    };
    Error::Execution(match error {
        ureq::Error::Io(error) => of_system(error),
        ureq::Error::Timeout(ureq::Timeout::Resolve | ureq::Timeout::Connect) => {
            "Timeout while connecting".into()
        }
        ureq::Error::Timeout(_) => "Timeout during request".into(),
        other => other.to_string(),
    })
}
