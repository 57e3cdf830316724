//! `/login`, `/logout` and `/token`. Salt's two kinds of token, the session's and eauth's, are one here.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use axum::response::IntoResponse;
use brine_node::{Gate, LoginError, Session};
use brine_value::{Map, Value, map};

use super::clients::take_password;
use super::{Answer, returning};
use crate::caller::{COOKIE_NAME, TOKEN_HEADER, token_in};
use crate::server::Peer;
use crate::{App, Failure, Format, Lowstate, http_of};

pub async fn explain(format: Format) -> Answer {
    let body = map! { "status" => Value::Null, "return" => "Please log in" };
    Ok(([(WWW_AUTHENTICATE, "Session")], format.reply(body)).into_response())
}

pub async fn log_in(
    State(App { gate }): State<App>,
    peer: Peer,
    format: Format,
    Lowstate(lows): Lowstate,
) -> Answer {
    if !http_of(&gate.config())?.has_sessions {
        return Err(Failure::no_route());
    }
    let (token, session) = new_token(&gate, peer, lows.into_iter().next().unwrap_or_default()).await?;
    let cookie = cookie(&gate, &token, (session.login.expire - session.login.start).as_secs())?;
    let mut body = describe(&token, &session, "user");
    body.set("perms", session.rules());
    Ok(([(TOKEN_HEADER, token)], [(SET_COOKIE, cookie)], returning(format, vec![body])).into_response())
}

pub async fn make_tokens(
    State(App { gate }): State<App>,
    peer: Peer,
    format: Format,
    Lowstate(lows): Lowstate,
) -> Answer {
    let mut tokens = Vec::new();
    for low in lows {
        if ["username", "password", "eauth"].iter().any(|name| low.get_str(name).is_none()) {
            return Err(Failure::bad_request("give `username`, `password` and `eauth`"));
        }
        let (token, session) = new_token(&gate, peer, low).await?;
        tokens.push(describe(&token, &session, "name"));
    }
    Ok(format.reply(tokens))
}

pub async fn log_out(State(App { gate }): State<App>, headers: HeaderMap, format: Format) -> Answer {
    gate.log_out(token_in(&headers)?.to_owned()).await?;
    Ok(([(SET_COOKIE, cookie(&gate, "", 0)?)], returning(format, "Your token has been cleared"))
        .into_response())
}

async fn new_token(gate: &Gate, Peer(from): Peer, mut low: Map) -> Result<(String, Session), LoginError> {
    gate.log_in(take_password(&mut low).ok_or(LoginError::Password)?, from, low.remove_str("token_expire"))
        .await
}

fn describe(token: &str, Session { login, .. }: &Session, key_of_name: &str) -> Map {
    map! {
        "token" => token,
        "expire" => login.expire.as_secs_f64(),
        "start" => login.start.as_secs_f64(),
        key_of_name => login.user.as_str(),
        "eauth" => login.eauth.as_str(),
    }
}

fn cookie(gate: &Gate, token: &str, seconds: u64) -> Result<String, Failure> {
    let secure = if http_of(&gate.config())?.tls.is_some() { "; Secure" } else { "" };
    Ok(format!("{COOKIE_NAME}={token}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"))
}
