//! Jinja as Python runs it, Salt's additions to it, and Salt's pipelines of renderers.
//!
//! A template reaches files and functions only through its [`Host`]. Whatever it says, rendering ends in a
//! result or an [`Error`] on a stack of 8 MiB.

pub mod addresses;
mod builtins;
mod context;
mod error;
mod interpreter;
mod limits;
mod object;
mod pipeline;
pub mod random;
pub mod regex;
mod session;
mod survey;
mod syntax;

pub use error::Error;
pub use pipeline::Rendered;
pub use session::{Host, Session, Source};
pub use survey::{COMPUTED, FunctionCall, Survey, survey};
