//! The child process that runs users' Python, and the calls that go both ways between it and us.
//!
//! - Nothing starts before it is needed, and nothing is written to disk: the child is sent its own code, which is
//!   `brine_host/` here and the package in the repository's `python/`.
//! - Whatever the child does, a call ends in a value or a [`Raised`] within its time limit.
//! - This crate knows no particular request. `brine_host/requests.py` lists what the child answers.
//!
//! A message is four bytes of big-endian length and a MessagePack list: `["call", request, arguments]`,
//! `["return", value]`, `["raise", class, text]`, or from the child `["log", level, text]`. Either side may
//! make a call of its own before it answers one.

mod pool;
mod process;
mod worker;

pub use pool::{keep_warm, take_warm};
pub use worker::{Peer, Worker};

/// How a call failed, in either direction.
#[derive(Debug)]
pub struct Raised {
    pub class: Class,
    pub text: String,
}

/// The exceptions that Salt words differently.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Class {
    Execution,
    Invocation,
    Signature,
    Other,
}

impl Class {
    fn name(self) -> &'static str {
        match self {
            Self::Execution => "CommandExecutionError",
            Self::Invocation => "SaltInvocationError",
            Self::Signature => "TypeError",
            Self::Other => "Exception",
        }
    }

    fn named(name: &str) -> Self {
        let known = [Self::Execution, Self::Invocation, Self::Signature];
        known.into_iter().find(|class| class.name() == name).unwrap_or(Self::Other)
    }
}
