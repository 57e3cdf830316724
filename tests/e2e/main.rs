//! End-to-end tests: real `brine node` processes on loopback, driven as an operator would drive them.
//!
//! Each test owns its folder, ports and processes, and waits for conditions instead of for time to pass.
//! `tests/run` builds the binary first; by hand, run `cargo build` before `cargo test -p brine-tests`.

mod batches;
mod commands;
mod daemon;
mod demo;
mod enrolment;
mod exec;
mod fleet;
mod hostile;
mod keys;
mod messages;
mod runners;
mod salt_habits;
mod targeting;
mod topology;
mod waiting;
