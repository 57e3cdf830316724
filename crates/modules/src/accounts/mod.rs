//! Users, groups, their passwords, SSH keys and crontabs.

use crate::function::Subject;

pub const SUBJECT: Subject = Subject { title: "Accounts", functions: &[], states: &[] };
