//! `/events`, which streams events out, and `/hook`, which takes them in.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::IntoResponse;
use brine_node::Session;
use brine_proto::local;
use brine_value::{Map, Value, json, map};
use futures_util::{StreamExt, stream};
use percent_encoding::percent_decode_str;

use super::Answer;
use crate::body::{Limit, Payload};
use crate::caller::{Answers, TOKEN_HEADER, token_in};
use crate::{App, Caller, Failure, Format, Parameters, http_of};

/// How soon a quiet stream ends after its token has.
const TOKEN_POLL: Duration = Duration::from_secs(1);

/// An event has 1 MiB, and this one holds the body twice, and the headers.
const HOOK_LIMIT: Limit = Limit(448 << 10, "the limit for a hook");

pub async fn stream(
    Parameters(query): Parameters,
    headers: HeaderMap,
    caller: Result<Caller, Failure>,
) -> Answer {
    if !query.is_empty() {
        return Err(Failure::bad_request(
            "/events takes no query, since URLs get logged; send X-Auth-Token or the cookie",
        ));
    }
    let caller = caller?;
    let mut answers = caller.ask(local::Request::Low(map! { "client" => "all_events" }));
    // The node's word that it is listening, so that the client misses nothing that follows the headers.
    answers.value().await?;
    let events = stream::unfold(
        (caller, token_in(&headers)?.to_owned(), answers),
        async |(caller, token, mut answers)| {
            Some((next_event(&caller, &token, &mut answers).await?, (caller, token, answers)))
        },
    );
    let body = stream::iter(["retry: 400\n".to_owned()]).chain(events).map(Ok::<_, Infallible>);
    Ok(([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(body)).into_response())
}

async fn next_event(caller: &Caller, token: &str, answers: &mut Answers) -> Option<String> {
    loop {
        let next = tokio::time::timeout(TOKEN_POLL, answers.value()).await;
        caller.gate.session(token).ok()?;
        if let Ok(event) = next {
            let event = event.ok()??;
            let tag = event.as_map()?.get_str("tag")?.to_string().replace(char::is_control, " ");
            // Python's clients split lines at more characters than the standard does.
            let style = json::Style { ensure_ascii: true, ..Default::default() };
            return Some(format!(
                "tag: {}\ndata: {}\n\n",
                tag.replace(['\u{2028}', '\u{2029}'], " "),
                json::dump(&event, &style)
            ));
        }
    }
}

/// It gets every request that has no route.
pub async fn hook(State(app): State<App>, request: Request) -> Answer {
    let ((mut parts, body), config) = (request.into_parts(), app.gate.config());
    let http = http_of(&config)?;
    let path = parts
        .uri
        .path()
        .strip_prefix(&http.hook_path)
        .filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let path = percent_decode_str(path.ok_or_else(Failure::no_route)?.trim_matches('/'))
        .decode_utf8_lossy()
        .into_owned();
    if parts.method != Method::POST {
        return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "a hook takes POST"));
    }
    let caller = match Caller::from_request_parts(&mut parts, &app).await {
        _ if !http.hook_needs_login => Caller { gate: app.gate.clone(), session: Session::for_open_hooks() },
        caller => caller?,
    };
    let (format, headers) =
        (Format::from_request_parts(&mut parts, &app).await?, shown(&parts.headers, http.hook_needs_login));
    let Payload { text, value, .. } =
        Payload::within(HOOK_LIMIT, Request::from_parts(parts, body), &app).await?;
    let data = map! { "body" => text, "post" => if value.is_truthy() { value } else { Map::new().into() }, "headers" => headers };
    let fired = caller
        .call(map! { "client" => "hook", "path" => Some(path).filter(|it| !it.is_empty()), "data" => data });
    Ok(format.reply(map! { "success" => fired.await? }))
}

/// With names as CherryPy spells them, which reactors look up. Open hooks keep `Authorization`, for a reactor to check.
fn shown(headers: &HeaderMap, is_logged_in: bool) -> Map {
    let is_secret =
        |name: &str| name == TOKEN_HEADER || name == "cookie" || (is_logged_in && name == "authorization");
    let spell = |name: &str| {
        let mut follows_letter = false;
        let letter = |c: char| {
            if std::mem::replace(&mut follows_letter, c.is_alphabetic()) { c } else { c.to_ascii_uppercase() }
        };
        name.chars().map(letter).collect::<String>()
    };
    let kept = headers.iter().filter(|(name, _)| !is_secret(name.as_str()));
    kept.map(|(name, value)| (spell(name.as_str()), Value::from(&*String::from_utf8_lossy(value.as_bytes()))))
        .collect()
}
