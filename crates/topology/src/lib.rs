//! Config files and the topology: a node's id, role, parents and paths, and the hash ring of a site.
//!
//! Loading only reads: it writes no file and asks no name server, since the command line does it on every
//! run. It reports every mistake at once, with file and line. A setting that restricts access is either
//! honoured or an error. No message quotes a secret.

mod config;
mod document;
mod problem;
pub mod ring;
mod topology;

pub use config::{Config, Http, KeySigning, Serving, Stock, TlsFiles, config_dir};
pub use config::{Finding, Side, Survey, Verdict};
pub use config::{LogField, LogLayout, LogPiece, LogStyle, LogTemplate};
pub use problem::{Problem, Problems};
pub use topology::{Site, Topology};
