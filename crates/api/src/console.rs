//! The web console: its files, and the routes behind its pages.
//!
//! Reading goes to the node's client `survey`. What changes anything is in [`actions`].

mod actions;
mod assets;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::middleware::map_response;
use axum::response::{Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use brine_value::{Map, Value, map};

use crate::{App, Caller, Failure, Format, Parameters};

/// With no policy for Trusted Types, the browser refuses every string as markup or as a script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

/// Those that the console's actions need.
const CLIENTS: [&str; 3] = ["local_async", "runner", "wheel"];

type Answer = Result<Response, Failure>;

pub fn routes() -> Router<App> {
    assets::routes()
        .route("/console", get(async || Redirect::to("console/")))
        .route("/console/methods", get(login_methods))
        .route("/console/api/session", get(session))
        .route("/console/api/tree", view("tree"))
        .route("/console/api/minions", view("minions"))
        .route("/console/api/keys", view("keys").post(actions::decide_keys))
        .route("/console/api/jobs", view("jobs").post(actions::run_job))
        .route("/console/api/jobs/{jid}", view_of_job("job"))
        .route("/console/api/jobs/{jid}/minions", view_of_job("job_minions"))
        .route("/console/api/jobs/{jid}/return", view_of_job("job_return"))
        .route("/console/api/jobs/{jid}/cancel", post(actions::cancel_job))
        .route_layer(map_response(confine))
}

async fn confine(mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

/// The form that signs in needs them first.
async fn login_methods(State(App { gate }): State<App>) -> Response {
    Format::Json.reply(map! { "methods" => gate.login_methods() })
}

async fn session(caller: Caller) -> Answer {
    let mut session = survey(&caller, map! { "view" => "session" }, Map::new()).await?;
    if let Value::Map(session) = &mut session {
        let clients = CLIENTS.into_iter().map(|name| (name, caller.gate.enables_client(name)));
        session.set("clients", clients.collect::<Map>());
    }
    Ok(Format::Json.reply(session))
}

fn view(name: &'static str) -> MethodRouter<App> {
    get(async move |caller: Caller, Parameters(query): Parameters| -> Answer {
        Ok(Format::Json.reply(survey(&caller, map! { "view" => name }, query).await?))
    })
}

fn view_of_job(name: &'static str) -> MethodRouter<App> {
    get(async move |caller: Caller, Path(jid): Path<String>, Parameters(query): Parameters| -> Answer {
        Ok(Format::Json.reply(survey(&caller, map! { "view" => name, "jid" => jid }, query).await?))
    })
}

async fn survey(caller: &Caller, mut low: Map, query: Map) -> Result<Value, Failure> {
    low.extend(map! { "client" => "survey", "__cause__" => Value::Null });
    if let Some(name) = query.keys().find(|name| low.contains_key(*name)) {
        return Err(Failure::bad_request(format!("`{name}` is not supported in this request")));
    }
    low.extend(query);
    caller.call(low).await
}
