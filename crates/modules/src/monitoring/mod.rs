//! How the host is doing.

use crate::function::Subject;

pub const SUBJECT: Subject = Subject { title: "Monitoring", functions: &[], states: &[] };
