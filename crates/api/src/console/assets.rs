//! The console's files, which are part of the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::App;

macro_rules! embedded {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../../console/", $name)))),+]
    };
}

const INDEX: &str = "index.html";

const FILES: &[(&str, &str)] = embedded![
    "index.html",
    "icon.svg",
    "api.js",
    "dom.js",
    "feed.js",
    "main.js",
    "overlays.js",
    "parts.js",
    "route.js",
    "target.js",
    "words.js",
    "pages/job.js",
    "pages/jobs.js",
    "pages/keys.js",
    "pages/login.js",
    "pages/minions.js",
    "pages/returns.js",
    "pages/run.js",
    "pages/tree.js",
    "style/base.css",
    "style/frame.css",
    "style/pages.css",
    "style/parts.css",
    "style/tree.css",
];

/// They hold no data, so they need no login.
pub fn routes() -> Router<App> {
    FILES.iter().fold(Router::new(), |routes, &(name, text)| {
        let path = format!("/console/{}", if name == INDEX { "" } else { name });
        routes.route(&path, get(async move || ([(CONTENT_TYPE, content_type(name))], text)))
    })
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}
