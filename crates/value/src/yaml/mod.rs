//! YAML 1.1, as Salt reads and writes it.

mod error;
mod libyaml;
mod lines;
mod load;
mod scalar;

pub use error::Error;
pub use lines::Lines;
pub use load::{MAX_ALIAS_BYTES, load, load_located};
