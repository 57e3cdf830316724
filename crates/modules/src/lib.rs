//! Execution functions and grains: what a minion can do, and what it knows about its host.
//!
//! The code is synchronous and knows nothing of the network. [`run`] never panics, and its return is bounded
//! in size and depth. Nothing happens at start-up: the registry is static, and grains are detected on first
//! use, without starting a program or sending a packet. Arguments may be secret, and are never logged.
//!
//! To add a function, declare it in its subject's `functions!` block; see `function/declare.rs`.

mod cmd;
mod config;
mod control;
mod cp;
mod defaults;
mod error;
mod file;
mod function;
mod gpg;
mod grains;
mod host;
mod job;
mod limit;
mod local;
mod logging;
mod matching;
mod merge;
mod pillar;
mod pkg;
mod policy;
mod process;
mod saltutil;
mod service;
mod slsutil;
mod state;
mod sys;
mod sysctl;
mod test;

pub use control::JobControl;
pub use function::Sources;
pub use grains::detect_grains;
pub use host::{Host, Node, Settings};
pub use job::{Traits, run, traits};
pub use local::LocalSources;
pub use merge::Strategy;
pub use pillar::compile_pillar;

/// The Salt release whose behaviour we follow.
pub const SALT_VERSION: &str = "3008.4";

const BRINE_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Every function, by the file that declares it.
static REGISTRY: &[&[function::Function]] = &[
    test::FUNCTIONS,
    cmd::FUNCTIONS,
    cmd::script::FUNCTIONS,
    state::FUNCTIONS,
    state::show::FUNCTIONS,
    grains::read::FUNCTIONS,
    grains::write::FUNCTIONS,
    saltutil::FUNCTIONS,
    sys::FUNCTIONS,
    file::absent::FUNCTIONS,
    file::append::FUNCTIONS,
    file::blockreplace::FUNCTIONS,
    file::comment::FUNCTIONS,
    file::copy::FUNCTIONS,
    file::directory::FUNCTIONS,
    file::find::FUNCTIONS,
    file::hardlink::FUNCTIONS,
    file::inspect::FUNCTIONS,
    file::line::FUNCTIONS,
    file::managed::FUNCTIONS,
    file::ownership::FUNCTIONS,
    file::rename::FUNCTIONS,
    file::replace::FUNCTIONS,
    file::symlink::FUNCTIONS,
    file::tidied::FUNCTIONS,
    file::touch::FUNCTIONS,
    pkg::change::FUNCTIONS,
    pkg::query::FUNCTIONS,
    service::functions::FUNCTIONS,
    sysctl::FUNCTIONS,
    pillar::read::FUNCTIONS,
    config::FUNCTIONS,
    cp::get::FUNCTIONS,
    cp::list::FUNCTIONS,
    cp::receive::FUNCTIONS,
    defaults::FUNCTIONS,
    logging::FUNCTIONS,
    matching::FUNCTIONS,
    slsutil::FUNCTIONS,
    slsutil::text::FUNCTIONS,
];

/// Every state, by the file that declares it.
static STATES: &[&[function::State]] = &[
    cmd::states::STATES,
    state::module::STATES,
    state::test::STATES,
    file::absent::STATES,
    file::accumulated::STATES,
    file::append::STATES,
    file::blockreplace::STATES,
    file::comment::STATES,
    file::copy::STATES,
    file::decode::STATES,
    file::directory::STATES,
    file::hardlink::STATES,
    file::keyvalue::STATES,
    file::line::STATES,
    file::managed::STATES,
    file::mknod::STATES,
    file::patch::STATES,
    file::recurse::STATES,
    file::rename::STATES,
    file::replace::STATES,
    file::retention::STATES,
    file::serialize::STATES,
    file::symlink::STATES,
    file::tidied::STATES,
    file::touch::STATES,
    pkg::installed::STATES,
    pkg::removed::STATES,
    pkg::upgraded::STATES,
    pkg::watch::STATES,
    service::states::STATES,
    sysctl::STATES,
];
