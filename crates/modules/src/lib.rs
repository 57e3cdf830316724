//! Execution functions and grains: what a minion can do, and what it knows about its host.
//!
//! The code is synchronous and knows nothing of the network. [`run`] never panics, and its return is bounded
//! in size and depth. Nothing happens at start-up: the registry is static, and grains are detected on first
//! use, without starting a program or sending a packet. Arguments may be secret, and are never logged.
//!
//! To add a function, declare it in its subject's `functions!` block; see `function/declare.rs`.

mod accounts;
mod automation;
mod cmd;
mod config;
mod content;
mod control;
mod cp;
mod databases;
mod defaults;
mod error;
mod extensions;
mod file;
mod function;
mod gpg;
mod grains;
mod host;
mod job;
mod languages;
mod limit;
mod local;
mod logging;
mod matching;
mod merge;
mod monitoring;
mod network;
mod pillar;
mod pkg;
mod policy;
mod process;
mod reference;
mod saltutil;
mod service;
mod slsutil;
mod state;
mod sys;
mod system;
mod test;
mod toolbox;

use function::Subject;

pub use automation::{
    Beacon, Now, Reaction, Scheduled, Stimulus, Table, Timetable, render_reactions, report_of, sound_pillar,
    standing_pillar, states_succeeded,
};
pub use control::JobControl;
pub use extensions::grains::refresh_custom_grains;
pub use extensions::returners::{LateReturners, ReturnerNews, hand_to_returners};
pub use extensions::sync::{Choice as SyncChoice, sync_extensions};
pub use extensions::{PythonBeacon, may_have_runner, run_runner, runner_docs};
pub use function::Sources;
pub use grains::detect_grains;
pub use host::{Host, Node, Replies, Reply, Settings};
pub use job::{Traits, has_function, run, run_instant, run_promptly, traits};
pub use local::LocalSources;
pub use merge::Strategy;
pub use pillar::{compile_pillar, compile_pillar_at, pillar_top};
pub use reference::reference;
pub use state::check::check_states;

/// The HTTP client and its TLS settings, for returners and cloud providers.
pub mod http {
    pub use crate::content::http::{Client, Request, Response, Tls, Url, quote, redact};
}

/// The Salt release whose behaviour we follow.
pub const SALT_VERSION: &str = "3008.4";

const BRINE_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Every function and state.
static SUBJECTS: &[Subject] = &[
    Subject {
        title: "Commands",
        functions: &[cmd::FUNCTIONS, cmd::script::FUNCTIONS],
        states: &[cmd::states::STATES],
    },
    file::SUBJECT,
    Subject {
        title: "The file server",
        functions: &[cp::get::FUNCTIONS, cp::list::FUNCTIONS, cp::push::FUNCTIONS, cp::receive::FUNCTIONS],
        states: &[],
    },
    content::SUBJECT,
    pkg::SUBJECT,
    languages::SUBJECT,
    service::SUBJECT,
    accounts::SUBJECT,
    system::SUBJECT,
    databases::SUBJECT,
    network::SUBJECT,
    monitoring::SUBJECT,
    grains::SUBJECT,
    Subject { title: "Pillar", functions: &[pillar::read::FUNCTIONS], states: &[] },
    Subject {
        title: "Template helpers",
        functions: &[
            config::FUNCTIONS,
            defaults::FUNCTIONS,
            logging::FUNCTIONS,
            matching::FUNCTIONS,
            slsutil::FUNCTIONS,
            slsutil::text::FUNCTIONS,
        ],
        states: &[],
    },
    toolbox::SUBJECT,
    extensions::SUBJECT,
    automation::SUBJECT,
    Subject {
        title: "State runs",
        functions: &[state::FUNCTIONS, state::show::FUNCTIONS],
        states: &[state::module::STATES, state::test::STATES],
    },
    Subject {
        title: "The minion",
        functions: &[test::FUNCTIONS, saltutil::FUNCTIONS, sys::FUNCTIONS],
        states: &[],
    },
];
