//! YAML 1.1, as Salt reads and writes it.

mod dump;
mod emitter;
mod error;
mod libyaml;
mod lines;
mod load;
mod quoting;
mod scalar;

pub use dump::{Label, Layout, Style, dump, dump_laid_out, dump_with_flow_leaves};
pub use error::Error;
pub use lines::Lines;
pub use load::{MAX_ALIAS_BYTES, load, load_located, load_to_rewrite, load_within};
