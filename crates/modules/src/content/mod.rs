//! Archives, git repositories, INI files and HTTP.

pub mod checksums;
pub mod http;

mod cached;

use crate::function::Subject;

pub const SUBJECT: Subject = Subject {
    title: "Content",
    functions: &[checksums::FUNCTIONS, http::query::FUNCTIONS],
    states: &[cached::STATES, http::states::STATES],
};
