//! PostgreSQL and MySQL servers.

use crate::function::Subject;

pub const SUBJECT: Subject = Subject { title: "Databases", functions: &[], states: &[] };
