//! The form of an answer, by the request's `Accept`.

use axum::extract::FromRequestParts;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use brine_value::{Value, json, yaml};

use crate::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub fn reply(self, value: impl Into<Value>) -> Response {
        let (media_type, text) = match self {
            Self::Json => ("application/json", json::dump(&value.into(), &json::Style::default())),
            Self::Yaml => ("application/x-yaml", yaml::dump(&value.into(), &yaml::Style::default())),
        };
        ([(CONTENT_TYPE, media_type)], text).into_response()
    }
}

impl<S: Sync> FromRequestParts<S> for Format {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let known = |media_type: &String| match &**media_type {
            "application/json" | "application/*" | "*/*" => Some(Self::Json),
            "application/x-yaml" | "application/yaml" | "text/yaml" => Some(Self::Yaml),
            _ => None,
        };
        let refusal =
            || Failure::new(StatusCode::NOT_ACCEPTABLE, "accept application/json or application/x-yaml");
        accepted(&parts.headers).iter().find_map(known).ok_or_else(refusal)
    }
}

/// The media types that the client takes, its favourite first.
pub fn accepted(headers: &HeaderMap) -> Vec<String> {
    let header =
        headers.get(ACCEPT).and_then(|header| header.to_str().ok()).filter(|it| !it.trim().is_empty());
    let weigh = |range: &str| {
        let mut parts = range.split(';').map(str::trim);
        let media_type = parts.next().unwrap_or_default().to_ascii_lowercase();
        (parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0), media_type)
    };
    let mut ranges: Vec<_> =
        header.unwrap_or("*/*").split(',').map(weigh).filter(|(weight, _)| *weight > 0.0).collect();
    ranges.sort_by(|one, other| {
        other.0.total_cmp(&one.0).then(one.1.contains('*').cmp(&other.1.contains('*')))
    });
    ranges.into_iter().map(|(_, media_type)| media_type).collect()
}
