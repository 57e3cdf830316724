//! Links between native nodes: QUIC with mutual TLS, and frames on its streams.
//!
//! - A [`Link`]'s peer is whoever its certificate says, checked against the pinned CA.
//! - A peer that is malformed, oversized or slow loses its own connection, and nothing else.
//! - Control messages and reports travel on separate streams, so a large return delays no job.

mod congestion;
mod dialer;
mod engine;
mod error;
mod link;
mod listener;
mod places;
mod queries;
mod reader;
mod settings;
mod tls;
mod writer;

pub use dialer::{Dialer, Introduction};
pub use error::LinkError;
pub use link::{Incoming, Link, Message, Pump, Sender};
pub use listener::Listener;
pub use queries::{Answers, Inquiry, Queries};
pub use reader::{Budget, Hold, Limits};
pub use settings::{SOCKET_BUFFER_BYTES, Timing};
pub use tls::Pin;
