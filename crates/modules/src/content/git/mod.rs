//! `git`: functions and states over the `git` program.
//!
//! Only `opts` and `git_opts` are read as options. `https_pass` reaches git through its environment.

mod arguments;
mod clone;
mod goal;
mod progress;
mod run;
mod update;

pub mod config;
pub mod detached;
pub mod inspect;
pub mod latest;
pub mod present;
pub mod remote;
pub mod work;
pub mod worktree;
