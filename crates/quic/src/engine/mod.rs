//! Drives quinn-proto's state machines over one UDP socket, from one task.
//!
//! quinn's own driver gives each connection a task, a channel and a timer. With thousands of connections each of
//! those is cold in the CPU's cache, and together they cost more than the protocol does. Here connections share
//! them, and their packets share system calls.

mod batch;
mod connection;
mod driver;
mod endpoint;
mod socket;
mod stream;
#[cfg(test)]
mod tests;
mod timers;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::connection::Connection;
pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::stream::{RecvStream, SendStream};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
