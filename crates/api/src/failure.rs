//! A request that is not carried out: its status, and why.

use std::fmt::Display;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use brine_node::LoginError;
use brine_value::map;

use crate::Format;

#[derive(Debug)]
pub struct Failure {
    pub status: StatusCode,
    pub message: String,
    /// Salt gives 401 for this too, as if the token were bad.
    pub lacks_rights: bool,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), lacks_rights: false }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn denied(message: impl Display) -> Self {
        Self { lacks_rights: true, ..Self::new(StatusCode::UNAUTHORIZED, message) }
    }

    pub fn no_credentials() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "No authentication credentials given")
    }

    pub fn no_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.yaml lists them")
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl From<LoginError> for Failure {
    fn from(error: LoginError) -> Self {
        let status = match error {
            LoginError::Password | LoginError::Token => StatusCode::UNAUTHORIZED,
            LoginError::TooMany => StatusCode::TOO_MANY_REQUESTS,
            LoginError::Broken => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

/// In the shape that Salt gives its own errors of status 500.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = map! { "status" => i32::from(self.status.as_u16()), "return" => self.message };
        let mut response = (self.status, Format::Json.reply(body)).into_response();
        let headers = response.headers_mut();
        match self.status {
            _ if self.lacks_rights => headers.insert("x-brine-denied", HeaderValue::from_static("rights")),
            StatusCode::UNAUTHORIZED => headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Session")),
            StatusCode::TOO_MANY_REQUESTS => headers.insert(RETRY_AFTER, HeaderValue::from_static("6")),
            _ => None,
        };
        response
    }
}
