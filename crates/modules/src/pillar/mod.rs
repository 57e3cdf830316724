//! Pillar: the data that the master renders for one minion alone.

mod compile;
pub mod external;
mod located;
pub mod read;
mod sls;
mod top;

pub use compile::{compile_pillar, compile_pillar_at, pillar_top};

/// The key under which a pillar lists what failed.
const ERRORS: &str = "_errors";
