//! The packages of Python, Ruby and Node.js.

use crate::function::Subject;

pub const SUBJECT: Subject = Subject { title: "Languages' packages", functions: &[], states: &[] };
