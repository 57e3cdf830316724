//! Small functions that templates compute with.

use crate::function::Subject;

pub const SUBJECT: Subject = Subject { title: "Hashes and random values", functions: &[], states: &[] };
