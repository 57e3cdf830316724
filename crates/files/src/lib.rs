//! File roots, and the cache of files by content.
//!
//! - No path, and no link, leads out of the roots.
//! - A file that cannot be read is an error, and never reads as absent.

mod cache;
mod digest;
mod roots;

use std::path::PathBuf;
use std::sync::Arc;

use brine_proto::files::{FileInfo, Names};

pub use cache::{Cache, Download};
pub use digest::content_of;
pub use roots::{Roots, is_relative_path};

/// The environments behind `salt://`. Every method may block, and its error is a message for the operator.
pub trait Files: Send + Sync {
    /// `base` first.
    fn environments(&self) -> Result<Vec<String>, String>;

    /// An environment that does not exist is empty.
    fn names(&self, saltenv: &str) -> Result<Arc<Names>, String>;

    /// `None` if there is no such file. It does not fetch the file.
    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>, String>;

    /// Where the file can be read on this host. It must not be changed there.
    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>, String>;
}
