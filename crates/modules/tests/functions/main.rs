//! The functions, called as the daemon calls them.

mod commands;
mod debian_root;
mod extensions;
mod file_safety;
mod files;
mod grains;
mod jobs;
mod library;
mod minion;
mod observed;
mod pillar;
mod recorded;
mod reference;
mod state_cases;
mod state_runs;
mod system;
mod timetable;
