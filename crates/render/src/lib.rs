//! Jinja as Python runs it, Salt's additions to it, and Salt's pipelines of renderers.
//!
//! A template reaches files and functions only through its [`Host`]. Whatever it says, rendering ends in a
//! result or an [`Error`] on a stack of 8 MiB.

#[allow(dead_code)]
mod error;
mod pipeline;
pub mod regex;
mod session;

pub use error::Error;
pub use pipeline::Rendered;
pub use session::{Host, Session, Source};
