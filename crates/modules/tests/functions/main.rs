//! The functions, called as the daemon calls them.

mod commands;
mod grains;
mod jobs;
mod minion;
mod recorded;
