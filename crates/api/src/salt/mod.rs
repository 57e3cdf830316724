//! The routes of Salt's `rest_cherrypy`, with its status codes and shapes.

pub mod clients;
mod events;
mod keys;
mod resources;
mod sessions;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use brine_value::{Value, map};

use self::clients::Chunk;
use crate::server::Peer;
use crate::{App, Caller, Failure, Format, Lowstate, format};

type Answer = Result<Response, Failure>;

pub fn routes() -> Router<App> {
    let routes = [
        ("/events", get(events::stream)),
        ("/jobs", get(resources::jobs)),
        ("/jobs/{jid}", get(resources::job)),
        ("/keys", get(keys::list).post(keys::make)),
        ("/keys/{id}", get(keys::finger)),
        ("/login", get(sessions::explain).post(sessions::log_in)),
        ("/logout", post(sessions::log_out)),
        ("/minions", get(resources::minions).post(resources::start_jobs)),
        ("/minions/{id}", get(resources::minion)),
        ("/run", post(run_with_credentials)),
        ("/token", post(sessions::make_tokens)),
    ];
    let add = |router: Router<App>, (path, methods): (&str, axum::routing::MethodRouter<App>)| {
        router.route(&format!("{path}/"), methods.clone()).route(path, methods)
    };
    // The config says where hooks are, and a reload may move them.
    let root = Router::new().route("/", get(welcome).post(run)).fallback(events::hook);
    routes.into_iter().fold(root, add).layer(from_fn(allow_other_origins))
}

async fn welcome(headers: HeaderMap, format: Result<Format, Failure>) -> Answer {
    if format::accepted(&headers).first().is_some_and(|favourite| favourite == "text/html") {
        return Ok(Redirect::to("console/").into_response());
    }
    Ok(format?.reply(map! { "return" => "Welcome", "clients" => clients::NAMES.to_vec() }))
}

async fn run(caller: Caller, format: Format, Lowstate(chunks): Lowstate) -> Answer {
    let mut results = Vec::new();
    for chunk in Chunk::check_all(&caller.gate, chunks)? {
        results.extend(chunk.run(&caller).await?);
    }
    Ok(returning(format, results))
}

/// Each request brings its own password or token. None runs unless all of them are good.
async fn run_with_credentials(
    State(App { gate }): State<App>,
    peer: Peer,
    format: Format,
    Lowstate(chunks): Lowstate,
) -> Answer {
    let (mut admitted, mut results) = (Vec::new(), Vec::new());
    for chunk in Chunk::check_all(&gate, chunks)? {
        admitted.push((chunk.own_caller(&gate, peer).await?, chunk));
    }
    for (caller, chunk) in admitted {
        results.extend(chunk.run(&caller).await?);
    }
    Ok(returning(format, results))
}

fn returning(format: Format, value: impl Into<Value>) -> Response {
    format.reply(map! { "return" => value.into() })
}

/// Any page may use the API with a token that it holds, but none with the browser's cookie.
async fn allow_other_origins(request: Request, next: Next) -> Response {
    let is_preflight = request.method() == Method::OPTIONS;
    let mut response = if is_preflight { Response::default() } else { next.run(request).await };
    let headers = [
        ("access-control-allow-origin", "*"),
        ("access-control-expose-headers", "X-Auth-Token, X-Brine-Denied"),
        ("access-control-allow-methods", "GET, POST"),
        ("access-control-allow-headers", "Authorization, Content-Type, X-Auth-Token, X-Requested-With"),
        ("access-control-max-age", "1400"),
    ];
    for (name, value) in headers.into_iter().take(if is_preflight { headers.len() } else { 2 }) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
