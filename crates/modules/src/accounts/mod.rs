//! Users, groups, their passwords, SSH keys and crontabs.

mod arguments;
mod attempt;
mod cron;
mod crypt;
mod database;
mod group;
mod home;
mod lock;
mod shadow;
mod ssh;
mod user;

use crate::function::Subject;

pub const SUBJECT: Subject = Subject {
    title: "Accounts",
    functions: &[
        user::FUNCTIONS,
        group::FUNCTIONS,
        shadow::FUNCTIONS,
        ssh::authorized::FUNCTIONS,
        ssh::key_pairs::FUNCTIONS,
        ssh::known::FUNCTIONS,
        cron::FUNCTIONS,
    ],
    states: &[
        user::states::STATES,
        group::states::STATES,
        ssh::auth_states::STATES,
        ssh::known_states::STATES,
        cron::states::STATES,
    ],
};
