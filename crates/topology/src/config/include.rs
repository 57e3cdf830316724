//! Finds the files that an `include` pattern names, by the rules of Python's `glob`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use brine_target::Glob;

use crate::Problem;

/// The files in the order of their names. A relative pattern starts beside `including_file`.
pub(super) fn expand(including_file: &Path, pattern: &str) -> Result<Vec<PathBuf>, Problem> {
    let (start, pattern) = match pattern.strip_prefix("~/").zip(env::home_dir()) {
        Some((rest, home)) => (home, rest),
        None if pattern.starts_with('/') => (PathBuf::from("/"), pattern),
        None => (including_file.parent().unwrap_or(including_file).to_owned(), pattern),
    };
    let mut paths = vec![start];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        if Glob::is_literal(part) {
            paths.iter_mut().for_each(|path| path.push(part));
        } else {
            paths = paths.iter().map(|dir| children(dir, part)).collect::<Result<Vec<_>, _>>()?.concat();
        }
    }
    // What cannot be examined stays in, so that reading it gives the reason.
    paths.retain(|path| !path.is_dir() && !path.symlink_metadata().is_err_and(|error| is_absent(&error)));
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// A folder that cannot be listed is an error, since it may hold a restriction.
fn children(dir: &Path, pattern: &str) -> Result<Vec<PathBuf>, Problem> {
    let entries = match fs::read_dir(dir).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        listing => listing.map_err(|error| Problem::unreadable(dir, error))?,
    };
    let glob = Glob::new(pattern);
    let is_wanted = |name: &str| (pattern.starts_with('.') || !name.starts_with('.')) && glob.matches(name);
    let wanted = entries.iter().filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
    Ok(wanted.map(fs::DirEntry::path).collect())
}

fn is_absent(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
