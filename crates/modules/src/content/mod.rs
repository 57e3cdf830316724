//! Archives, git repositories, INI files and HTTP.

pub mod checksums;
pub mod http;

mod archive;
mod cached;
mod folder;
mod git;
mod ini;

use crate::function::Subject;

pub const SUBJECT: Subject = Subject {
    title: "Content",
    functions: &[
        archive::functions::FUNCTIONS,
        checksums::FUNCTIONS,
        git::config::FUNCTIONS,
        git::inspect::FUNCTIONS,
        git::remote::FUNCTIONS,
        git::work::FUNCTIONS,
        git::worktree::FUNCTIONS,
        http::query::FUNCTIONS,
        ini::FUNCTIONS,
    ],
    states: &[
        archive::extracted::STATES,
        cached::STATES,
        git::config::STATES,
        git::detached::STATES,
        git::latest::STATES,
        git::present::STATES,
        http::states::STATES,
        ini::states::STATES,
    ],
};
