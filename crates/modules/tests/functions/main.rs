//! The functions, called as the daemon calls them.

mod commands;
mod file_safety;
mod files;
mod grains;
mod jobs;
mod minion;
mod observed;
mod pillar;
mod recorded;
mod state_cases;
mod state_runs;
mod system;
