//! Salt's ZeroMQ protocol, from the master's side. Nothing outside this crate knows that protocol.
//!
//! - A caller is whoever holds the session key that a request is sealed with, never whom a field names.
//! - Signing in proves nothing, so it changes nothing: no session, no presence, no stored key.
//! - The [`Server`] publishes what it is told to, once. Whether a job may have started is the relay's to know.
//! - A return is answered only when the relay says that it is stored.

mod audience;
mod forwarding;
mod notice;
mod own_jobs;
mod pace;
pub mod packed;
mod publisher;
mod replays;
mod requests;
mod rsa_keys;
mod salt_pki;
pub mod seal;
mod secrets;
mod server;
mod subscribers;
mod visitors;
mod watches;
pub mod zmtp;

pub use notice::{Found, Notice, Standing, Stored, Wanted};
pub use requests::parse;
pub use rsa_keys::{Hash, KeyPair, PublicKey};
pub use salt_pki::{ListedKey, SaltPki};
pub use secrets::discard_secrets;
pub use server::{LISTEN_BACKLOG, Order, Ports, Server, Settings, open_files_for};
