//! Whoever has made a request, and their requests to the node.

use axum::extract::FromRequestParts;
use axum::http::header::COOKIE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use brine_node::{Gate, Responses, Session, Visit};
use brine_proto::local::{Request, Response};
use brine_value::{Map, Value};

use crate::{App, Failure};

pub const TOKEN_HEADER: &str = "x-auth-token";
pub const COOKIE_NAME: &str = "session_id";

/// As an extractor, it refuses a request without a valid token.
pub struct Caller {
    pub gate: Gate,
    pub session: Session,
}

/// Dropping it hangs up, which leaves a job as it is.
pub struct Answers(Option<(Responses, Visit)>);

impl FromRequestParts<App> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, App { gate }: &App) -> Result<Self, Failure> {
        Ok(Self { session: gate.session(token_in(&parts.headers)?)?, gate: gate.clone() })
    }
}

impl Caller {
    pub fn ask(&self, request: Request) -> Answers {
        Answers(self.gate.ask(&self.session, request))
    }

    /// For a lowstate request that has one value.
    pub async fn call(&self, low: Map) -> Result<Value, Failure> {
        self.ask(Request::Low(low)).value().await?.ok_or_else(|| Failure::internal("the node gave no answer"))
    }
}

impl Answers {
    pub async fn next(&mut self) -> Result<Response, Failure> {
        let too_many =
            || Failure::new(StatusCode::TOO_MANY_REQUESTS, "this user has too many requests; try again");
        let (responses, _) = self.0.as_mut().ok_or_else(too_many)?;
        match responses.next().await.ok_or_else(|| Failure::unavailable("the node is stopping"))? {
            Response::Error { message, .. } if responses.was_denied() => Err(Failure::denied(message)),
            Response::Error { message, usage: true } => Err(Failure::bad_request(message)),
            Response::Error { message, usage: false } => Err(Failure::unavailable(message)),
            response => Ok(response),
        }
    }

    /// The next value of a lowstate request, or `None` after its last.
    pub async fn value(&mut self) -> Result<Option<Value>, Failure> {
        loop {
            match self.next().await? {
                Response::Value { value, .. } => return Ok(Some(value)),
                Response::Done => return Ok(None),
                _ => {}
            }
        }
    }
}

pub fn token_in(headers: &HeaderMap) -> Result<&str, Failure> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let in_cookie = || {
        // A page on another port of this host is of the same site, and a browser sends the cookie for it too.
        let is_own_page = text("origin").is_none_or(|origin| origin.split("://").nth(1) == text("host"));
        let cookies = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut pairs =
            cookies.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(name, _)| is_own_page && *name == COOKIE_NAME).map(|(_, token)| token)
    };
    let as_bearer = || text("authorization")?.strip_prefix("Bearer ");
    text(TOKEN_HEADER).or_else(as_bearer).or_else(in_cookie).ok_or_else(Failure::no_credentials)
}
