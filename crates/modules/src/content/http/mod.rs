//! HTTP and HTTPS: sources on the web, and the `http` module.
//!
//! A URL's credentials reach only its own origin, and no message, log or file name.

mod client;
mod download;
mod route;
mod tls;
mod url;

pub mod query;
pub mod states;

pub use client::{Client, Request, Response};
pub use download::Download;
pub use tls::Tls;
pub use url::{Url, quote, redact};
