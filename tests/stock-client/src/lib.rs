//! A client that speaks Salt's ZeroMQ protocol as a stock minion does, at a small part of a minion's cost.
//!
//! It shares no protocol code with Brine's listener, so that each checks the other, and it works against a
//! stock `salt-master` too. It verifies every signature, nonce and serial number that a minion can.

mod client;
mod crypto;
mod minion;
mod packing;
pub mod zmtp;

pub use client::{Admission, Client, Session};
pub use crypto::{BoxKey, KeyPair};
pub use minion::{Job, Minion};
pub use packing::pack;
