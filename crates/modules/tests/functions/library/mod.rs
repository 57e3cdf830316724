//! The modules that manage a host, against its real programs.

mod accounts;
mod aliases;
mod content;
mod databases;
mod languages;
mod mine;
mod monitoring;
mod network;
mod packages;
mod system;
mod templates;
mod toolbox;
