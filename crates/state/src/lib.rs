//! The state compiler and engine: top files to SLS names, those to [`High`] data, that to a [`Program`], and
//! that to results.
//!
//! - It knows no particular state. It reads files only through a [`Tree`], and acts only through a [`Host`].
//! - Only a tree that compiled without error gives a [`Program`].
//! - Work grows with the number of states, and of the pairs of them that requisites join.
//! - An error opens with Salt's words, which scripts match on. The place and a hint follow on lines of their own.

mod chunk;
mod compile;
mod gather;
mod high;
mod hint;
mod run;
mod top;
mod tree;

pub use chunk::Chunk;
pub use compile::{CompileOptions, Program};
pub use high::High;
pub use hint::nearest;
pub use run::{Call, Finished, Host, Parameters, RunOptions, Work, is_for_any_state, run_alone};
pub use top::{Matches, TopOptions};
pub use tree::{Catalog, Document, Tree};

/// Every fault that a step found, in the form in which Salt returns them.
pub type Errors = Vec<String>;
