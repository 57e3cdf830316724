//! End-to-end tests: real `brine node` processes, driven as an operator would drive them.
//!
//! Each test owns its folder, ports and processes, and waits for conditions instead of for time to pass.
//! Nodes talk over loopback, or over a network of the test's own where it needs faults.
//! `tests/run` builds the binary first; by hand, run `cargo build` before `cargo test -p brine-tests`.
//! It also installs stock Salt, which is looked for in `$SALT_VENVS`, or else in `target/salt`.

mod access;
mod api;
mod batches;
mod beacons;
mod cloud;
mod commands;
mod console;
mod copying;
mod crashes;
mod daemon;
mod demo;
mod disks;
mod enrolment;
mod events;
mod exec;
mod failover;
mod files;
mod fleet;
mod git;
mod grouping;
mod haproxy;
mod hostile;
mod job_history;
mod keys;
mod logs;
mod masters;
mod messages;
mod migration;
mod mine;
mod monitoring;
mod orchestration;
mod packages;
mod partitions;
mod python;
mod resuming;
mod returners;
mod rotation;
mod runners;
mod salt_habits;
mod schedule;
mod state_checks;
mod state_runs;
mod stock;
mod stock_guards;
mod targeting;
mod topology;
mod waiting;
