//! Finding the files to copy, and where each goes. A bad source is found before anything is sent.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

#[derive(Debug, thiserror::Error)]
#[error("{} does not exist", .0.display())]
pub struct Missing(PathBuf);

pub struct Entry {
    /// `None` for an empty folder. Other folders are made for the files in them.
    pub file: Option<PathBuf>,
    /// The path on the minion.
    pub dest: String,
}

/// As in Salt, a source that is a link is copied under the name of what it leads to.
pub fn resolve(path: &str) -> Result<PathBuf> {
    std::fs::canonicalize(path).map_err(|error| explain(error, path.as_ref()))
}

/// All that is in or below `sources`, through links. `dest` names the copy only if that is one file.
pub fn list(sources: &[PathBuf], dest: &str) -> Result<Vec<Entry>> {
    let mut walk = Walk::default();
    for source in sources {
        let is_the_copy = sources.len() == 1 && !source.is_dir() && !names_a_folder(dest);
        walk.visit(source, if is_the_copy { dest.to_owned() } else { join(dest, source)? })?;
    }
    Ok(walk.found.into_iter().map(|(dest, file)| Entry { file, dest }).collect())
}

/// The minion may run Windows.
pub fn names_a_folder(dest: &str) -> bool {
    dest.ends_with(['/', '\\'])
}

pub fn name(path: &Path) -> Result<&str> {
    let name = path.file_name().unwrap_or_default().to_str();
    name.with_context(|| format!("the name of {} is not UTF-8", path.display()))
}

/// Refuses a pipe or a device, which may never end.
pub fn open(path: &Path) -> Result<fs_err::File> {
    if !fs_err::metadata(path)?.is_file() {
        bail!("{} is neither a regular file nor a folder", path.display());
    }
    Ok(fs_err::File::open(path)?)
}

#[derive(Default)]
struct Walk {
    /// By destination.
    found: BTreeMap<String, Option<PathBuf>>,
    /// The device and inode of each folder that led here.
    ancestors: Vec<(u64, u64)>,
}

impl Walk {
    fn visit(&mut self, path: &Path, dest: String) -> Result<()> {
        let metadata = std::fs::metadata(path).map_err(|error| explain(error, path))?;
        if !metadata.is_dir() {
            open(path)?;
            return self.add(dest, Some(path.to_owned()));
        }
        let identity = (metadata.dev(), metadata.ino());
        if self.ancestors.contains(&identity) {
            return Err(link_loop(path));
        }
        let children = fs_err::read_dir(path)?.map(|child| Ok(child?.path())).collect::<Result<Vec<_>>>()?;
        if children.is_empty() {
            return self.add(dest, None);
        }
        self.ancestors.push(identity);
        for child in children {
            self.visit(&child, join(&dest, &child)?)?;
        }
        self.ancestors.pop();
        Ok(())
    }

    fn add(&mut self, dest: String, file: Option<PathBuf>) -> Result<()> {
        if self.found.get(&dest).is_some_and(|other| *other != file) {
            bail!("two different sources would be copied to {dest}");
        }
        self.found.insert(dest, file);
        Ok(())
    }
}

fn join(folder: &str, source: &Path) -> Result<String> {
    let slash = if names_a_folder(folder) { "" } else { "/" };
    Ok(format!("{folder}{slash}{}", name(source)?))
}

fn explain(error: io::Error, path: &Path) -> anyhow::Error {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Missing(path.to_owned()).into(),
        _ if error.raw_os_error() == Some(libc::ELOOP) => link_loop(path),
        _ => anyhow!(error).context(format!("cannot read {}", path.display())),
    }
}

fn link_loop(path: &Path) -> anyhow::Error {
    anyhow!("symbolic links form a loop at {}", path.display())
}
