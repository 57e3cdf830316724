//! Archives, git repositories, INI files and HTTP.

use crate::function::Subject;

pub const SUBJECT: Subject = Subject { title: "Content", functions: &[], states: &[] };
