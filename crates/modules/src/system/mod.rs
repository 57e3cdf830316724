//! The host's own settings.

mod aliases;
mod assignments;
mod clock;
mod environ;
mod hosts;
mod kmod;
mod locale;
mod machine;
mod mount;
mod sysctl;
mod timezone;

use crate::function::Subject;

pub const SUBJECT: Subject = Subject {
    title: "System",
    functions: &[
        aliases::FUNCTIONS,
        clock::FUNCTIONS,
        environ::FUNCTIONS,
        hosts::FUNCTIONS,
        kmod::FUNCTIONS,
        locale::FUNCTIONS,
        machine::FUNCTIONS,
        mount::functions::FUNCTIONS,
        mount::swap::FUNCTIONS,
        sysctl::FUNCTIONS,
        timezone::FUNCTIONS,
    ],
    states: &[
        aliases::STATES,
        environ::STATES,
        hosts::states::STATES,
        kmod::states::STATES,
        locale::STATES,
        mount::listed::STATES,
        mount::mounted::STATES,
        mount::swap::STATES,
        mount::unmounted::STATES,
        sysctl::STATES,
        timezone::STATES,
    ],
};
