//! Interfaces, routes, bridges, the firewall and DNS.

use crate::function::Subject;

pub const SUBJECT: Subject = Subject { title: "Network", functions: &[], states: &[] };
