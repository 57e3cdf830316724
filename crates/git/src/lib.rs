//! States and pillar from git repositories, by way of the `git` program.
//!
//! - Nothing is checked out. A commit is read as a list of names, and each content is stored once, under its hash.
//!   So no name in a repository is ever a path on this host, and no attribute, filter or hook applies.
//! - Readers follow the record of the last good fetch, never git's own refs, and never wait for a later fetch.
//! - A remote that was never fetched is told apart from an empty one.
//! - A password reaches `git` in its environment, and no argument, file or message.
//!
//! Everything here may block. An error is a message for the operator.

mod config;
mod fileserver;
mod gitfs;
mod listing;
mod pillar;
mod program;
mod refresh;
mod remote;
mod repository;
mod standing;
mod store;
mod trees;

pub use fileserver::{Backend, Fileserver, View};
pub use pillar::{PillarRemote, PillarRun, PillarTree};
pub use program::check_program;
pub use refresh::{Refresher, refresh_all};
pub use repository::{Refreshed, Repository};
pub use standing::Standing;
pub use trees::lay_over;

type Result<T, E = String> = std::result::Result<T, E>;

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

fn text(error: impl std::fmt::Display) -> String {
    error.to_string()
}
