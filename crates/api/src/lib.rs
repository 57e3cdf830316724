//! A relay's HTTP interface: salt-api's routes, metrics and the console.
//!
//! - It decides nothing about rights. Each request goes to the node through a [`Gate`], with its user's session.
//! - It has a thread of its own, so that no handshake or large answer holds up the relay.
//! - Connections, headers and bodies are bounded before anyone has logged in.
//! - No token or password is logged, or put in an event.

mod body;
mod caller;
mod console;
mod failure;
mod format;
mod monitoring;
mod salt;
mod server;
mod tls;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use brine_node::{Front, Gate};
use brine_topology::{Config, Http};

use self::body::{Lowstate, Parameters};
use self::caller::Caller;
use self::failure::Failure;
use self::format::Format;

pub const FRONT: Front = Front { check: tls::check, start: server::start };

const OPENAPI: &str = include_str!("../openapi.yaml");

#[derive(Clone)]
struct App {
    gate: Gate,
}

fn routes() -> Router<App> {
    Router::new()
        .route("/openapi.yaml", get(async || ([(CONTENT_TYPE, "application/yaml")], OPENAPI)))
        .route("/openapi.json", get(openapi_as_json))
        .merge(console::routes())
        .merge(monitoring::routes())
        .merge(salt::routes())
}

async fn openapi_as_json() -> Result<axum::response::Response, Failure> {
    Ok(Format::Json.reply(brine_value::yaml::load(OPENAPI).map_err(Failure::internal)?))
}

/// A reload cannot take the block away.
fn http_of(config: &Config) -> Result<&Http, Failure> {
    config.http.as_ref().ok_or_else(Failure::no_route)
}
