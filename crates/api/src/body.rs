//! What a request brings: its body, as JSON, YAML or a form, and its query.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use brine_value::{Map, Value, args, json, yaml};
use futures_util::StreamExt;
use hyper::body::Body as _;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::caller::token_in;
use crate::{App, Failure};

/// Of all the bodies that are being read.
static ROOM_BYTES: Semaphore = Semaphore::const_new(256 << 20);
/// Large bodies are parsed aside and one at a time, so that they hold up no other request.
static PARSERS: Semaphore = Semaphore::const_new(1);
const MAX_BYTES_PARSED_IN_PLACE: usize = 16 << 10;
const MAX_BYTES_WITHOUT_TOKEN: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ALIAS_BYTES: usize = 1 << 20;
const MAX_CHUNKS: usize = 1000;

pub struct Payload {
    pub text: String,
    /// `None` for an empty body.
    pub value: Value,
    pub is_form: bool,
}

/// Salt's word for a list of requests. A lone dict is a list of one.
pub struct Lowstate(pub Vec<Map>);

/// The query string. Each value is text, or a list of them if its name is repeated.
pub struct Parameters(pub Map);

/// The most that a body may have, and the words for that.
pub struct Limit(pub usize, pub &'static str);

impl FromRequest<App> for Payload {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &App) -> Result<Self, Failure> {
        let is_known = token_in(request.headers()).is_ok_and(|token| app.gate.session(token).is_ok());
        let limit = if is_known { usize::MAX } else { MAX_BYTES_WITHOUT_TOKEN };
        Self::within(Limit(limit, "the limit for a request without a token in its header"), request, app)
            .await
    }
}

impl Payload {
    pub async fn within(limit: Limit, request: Request, app: &App) -> Result<Self, Failure> {
        let (Parts { headers, .. }, body) = request.into_parts();
        let configured = Limit(crate::http_of(&app.gate.config())?.max_body_bytes, "`max_request_body_size`");
        let limit = if configured.0 <= limit.0 { configured } else { limit };
        let too_slow = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body took too long");
        let (bytes, room) =
            tokio::time::timeout(BODY_TIMEOUT, read(body, limit)).await.map_err(too_slow)??;
        let media_type = media_type(&headers);
        if bytes.len() <= MAX_BYTES_PARSED_IN_PLACE {
            return Self::parse(bytes, &media_type);
        }
        let turn = PARSERS.acquire().await;
        let parse = move || {
            let _kept = (turn, room);
            Self::parse(bytes, &media_type)
        };
        tokio::task::spawn_blocking(parse).await.map_err(Failure::internal)?
    }

    fn parse(bytes: Vec<u8>, media_type: &str) -> Result<Self, Failure> {
        let text = String::from_utf8(bytes).map_err(|_| Failure::bad_request("the body is not UTF-8"))?;
        let content = text.trim_start_matches('\u{feff}');
        let is_form = media_type == "application/x-www-form-urlencoded";
        let invalid = |name, error: String| Failure::bad_request(format!("Invalid {name} document: {error}"));
        let value = match media_type {
            _ if content.is_empty() => Value::Null,
            _ if is_form => form(content).into(),
            "application/json" => json::parse(content).map_err(|error| invalid("JSON", error.to_string()))?,
            "application/x-yaml" | "application/yaml" | "text/yaml" => {
                yaml::load_within(content, MAX_ALIAS_BYTES)
                    .map_err(|error| invalid("YAML", error.to_string()))?
            }
            "text/plain" => json::parse(content).unwrap_or_else(|_| content.into()),
            _ => {
                return Err(Failure::new(
                    StatusCode::NOT_ACCEPTABLE,
                    "Content type not supported: send JSON, YAML or a form",
                ));
            }
        };
        Ok(Self { text, value, is_form })
    }
}

impl FromRequest<App> for Lowstate {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &App) -> Result<Self, Failure> {
        let Payload { value, is_form, .. } = Payload::from_request(request, app).await?;
        let chunks = match value {
            Value::List(chunks) if chunks.len() > MAX_CHUNKS => {
                return Err(Failure::bad_request(format!("a lowstate has at most {MAX_CHUNKS} requests")));
            }
            Value::List(chunks) => chunks,
            lone => vec![lone],
        };
        let dict = |chunk| match chunk {
            Value::Map(chunk) => Ok(chunk),
            _ => Err(Failure::bad_request("Lowstates must be a list of dicts")),
        };
        let mut chunks = chunks.into_iter().map(dict).collect::<Result<Vec<_>, _>>()?;
        // Marked, and read only once the sender is known: YAML's aliases can make much of little.
        chunks.iter_mut().filter(|_| is_form).for_each(|chunk| chunk.set(FROM_FORM, true));
        Ok(Self(chunks))
    }
}

const FROM_FORM: &str = "__form__";

/// A form has only text, so its `arg` and `kwarg` are read as on the command line, and so are its switches.
pub fn read_form_arguments(low: &mut Map) {
    fn read(value: &mut Value) {
        match value {
            Value::Str(text) => *value = args::yamlify(text),
            Value::List(items) => items.iter_mut().for_each(read),
            _ => {}
        }
    }
    if low.remove_str(FROM_FORM).is_some() {
        if let Some(lone @ Value::Str(_)) = low.get_str_mut("arg") {
            *lone = vec![std::mem::take(lone)].into();
        }
        ["arg", "kwarg"].into_iter().for_each(|name| low.get_str_mut(name).into_iter().for_each(read));
        let is_a_name = |field: &Value| ["tgt", "match", "id_"].iter().any(|it| field.as_str() == Some(it));
        let is_switch = |text: &str| ["true", "false"].iter().any(|it| text.eq_ignore_ascii_case(it));
        for (field, value) in low.iter_mut() {
            if !is_a_name(field) && value.as_str().is_some_and(is_switch) {
                read(value);
            }
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        Ok(Self(form(parts.uri.query().unwrap_or_default())))
    }
}

async fn read(
    body: Body,
    Limit(max_bytes, name): Limit,
) -> Result<(Vec<u8>, SemaphorePermit<'static>), Failure> {
    let too_large = || {
        let message = format!("the body is above {name}, which is {max_bytes} bytes");
        Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let no_room = |_| Failure::unavailable("too many large requests are being read; try again");
    let (mut bytes, mut pieces, mut room) =
        (Vec::new(), body.into_data_stream(), ROOM_BYTES.try_acquire().map_err(no_room)?);
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| Failure::bad_request(format!("cannot read the body: {error}")))?;
        if bytes.len() + piece.len() > max_bytes {
            return Err(too_large());
        }
        room.merge(ROOM_BYTES.try_acquire_many(piece.len() as u32).map_err(no_room)?);
        bytes.extend(piece);
    }
    Ok((bytes, room))
}

fn media_type(headers: &HeaderMap) -> String {
    let header = headers.get(CONTENT_TYPE).and_then(|header| header.to_str().ok()).unwrap_or("text/plain");
    header.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// As in Salt, a field with no value is left out.
fn form(text: &str) -> Map {
    let mut fields = Map::new();
    for (name, value) in form_urlencoded::parse(text.as_bytes()).filter(|(_, value)| !value.is_empty()) {
        let value = Value::from(&*value);
        match fields.get_str_mut(&name) {
            None => fields.set(&*name, value),
            Some(Value::List(values)) => values.push(value),
            Some(first) => *first = vec![std::mem::take(first), value].into(),
        }
    }
    fields
}
