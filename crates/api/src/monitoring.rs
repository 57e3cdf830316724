//! The routes for Prometheus, load balancers and supervisors, none of which can log in.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async |State(app): State<App>| verdict(app.gate.health())))
        .route("/readyz", get(async |State(app): State<App>| verdict(app.gate.readiness())))
}

async fn metrics(State(app): State<App>) -> impl IntoResponse {
    let (content_type, page) = app.gate.metrics().await;
    ([(header::CONTENT_TYPE, content_type)], page)
}

fn verdict(verdict: Result<(), String>) -> (StatusCode, String) {
    match verdict {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    }
}
