//! A relay's HTTP interface, as a client sees it.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request, Response};

use super::port::TcpPort;
use super::{Fleet, Node};

const TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone)]
pub struct Http {
    /// With no slash at its end.
    pub url: String,
    pub token: Option<String>,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Fleet {
    /// Makes a relay on loopback serve plain HTTP from its next start. `more` has further keys of `rest_cherrypy`.
    pub fn serve_http(&self, relay: &Node, mut more: Value) -> Http {
        let mut ports = self.http_ports.lock().unwrap();
        let port = ports.entry(relay.id.clone()).or_insert_with(TcpPort::reserve).number();
        let is_plain = more.get("ssl_crt").is_none();
        (more["port"], more["disable_ssl"]) = (port.into(), is_plain.into());
        relay.set("rest_cherrypy", more);
        Http { url: format!("http{}://127.0.0.1:{port}", if is_plain { "" } else { "s" }), token: None }
    }
}

impl Http {
    #[track_caller]
    pub fn logged_in(&self, eauth: &str, user: &str, password: &str) -> Self {
        let answer = self.try_login(eauth, user, password).ok();
        Self { token: Some(answer["return"][0]["token"].as_str().unwrap().to_owned()), ..self.clone() }
    }

    pub fn try_login(&self, eauth: &str, user: &str, password: &str) -> Answer {
        self.post("/login", &json!({"eauth": eauth, "username": user, "password": password}))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, &[("Content-Type", "application/json")], &body.to_string())
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let (parts, mut body) = self.open(method, path, headers, body).into_parts();
        let bytes = body.with_config().limit(u64::MAX).read_to_vec().unwrap();
        Answer {
            status: parts.status.as_u16(),
            headers: parts.headers,
            text: String::from_utf8_lossy(&bytes).into(),
        }
    }

    /// Leaves the answer's body unread.
    pub fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Response<ureq::Body> {
        let token = self.token.as_deref().map(|token| ("X-Auth-Token", token));
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers
            .iter()
            .chain(&token)
            .fold(request, |request, (name, value)| request.header(*name, *value));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent = config.timeout_global(Some(TIMEOUT)).build().new_agent();
        let sent = if method == "POST" {
            agent.run(request.body(body).unwrap())
        } else {
            agent.run(request.body(()).unwrap())
        };
        sent.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }
}

impl Answer {
    #[track_caller]
    pub fn has_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    /// The JSON of an answer that must have the status 200.
    #[track_caller]
    pub fn ok(self) -> Value {
        serde_json::from_str(&self.has_status(200).text).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {:.2000}", self.status, self.text)
    }
}
