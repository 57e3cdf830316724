//! The `brine` binary: one program that is the daemon and every Salt command.
//!
//! Commands other than `node`, `call` and `cloud` do no work of their own: they ask the local node over its Unix
//! socket, with blocking I/O and no runtime, and print the answer. Data goes to stdout, and nothing else does
//! when the outputter is one that programs read. A closed stdout or stderr never panics.

mod call;
mod check;
mod client;
mod cloud;
mod cp;
mod demo;
mod exec;
mod key;
mod logging;
mod login;
mod manual;
mod node;
mod options;
mod printer;
mod program;
mod run;
mod signals;
mod target;
mod tree;

use std::process::ExitCode;

/// The exit code for wrong usage, and for a target that matches nothing.
const EXIT_USAGE: u8 = 2;

/// An error in what the operator typed, as opposed to one in carrying it out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

fn main() -> ExitCode {
    program::dispatch(std::env::args_os().collect()).unwrap_or_else(|error| {
        if !brine_node::logging::print_as_json(&format!("{error:#}")) {
            printer::to_stderr(format_args!("error: {error:#}"));
        }
        if error.is::<Usage>() { ExitCode::from(EXIT_USAGE) } else { ExitCode::FAILURE }
    })
}
