//! Users, groups, SSH keys and crontabs, against the real programs.

mod cron;
mod ssh;
mod users;
