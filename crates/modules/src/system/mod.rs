//! The host's own settings.

mod sysctl;

use crate::function::Subject;

pub const SUBJECT: Subject =
    Subject { title: "System", functions: &[sysctl::FUNCTIONS], states: &[sysctl::STATES] };
