//! Execution functions and grains: what a minion can do, and what it knows about its host.
//!
//! The code is synchronous and knows nothing of the network. [`run`] never panics, and its return is bounded
//! in size and depth. Nothing happens at start-up: the registry is static, and grains are detected on first
//! use, without starting a program or sending a packet. Arguments may be secret, and are never logged.
//!
//! To add a function, declare it in its subject's `functions!` block; see `function/declare.rs`.

mod cmd;
mod control;
mod error;
mod function;
mod gpg;
mod grains;
mod host;
mod job;
mod limit;
mod local;
mod policy;
mod process;
mod saltutil;
mod sys;
mod test;

pub use control::JobControl;
pub use function::Sources;
pub use grains::detect_grains;
pub use host::{Host, Node, Settings};
pub use job::{Traits, run, traits};
pub use local::LocalSources;

/// The Salt release whose behaviour we follow.
pub const SALT_VERSION: &str = "3008.4";

const BRINE_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Every function, by the file that declares it.
static REGISTRY: &[&[function::Function]] = &[
    test::FUNCTIONS,
    cmd::FUNCTIONS,
    grains::read::FUNCTIONS,
    grains::write::FUNCTIONS,
    saltutil::FUNCTIONS,
    sys::FUNCTIONS,
];

/// Every state, by the file that declares it.
static STATES: &[&[function::State]] = &[];
