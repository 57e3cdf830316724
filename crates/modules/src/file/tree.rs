//! Walks, makes, copies and removes trees of folders.

use std::fs::{DirBuilder, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use brine_value::Map;

use super::access::{Access, Mode};
use super::outcome::refuse;
use super::write::{self, Content};
use crate::error::Result;

pub struct Entry {
    pub path: PathBuf,
    /// Of a link itself.
    pub found: Metadata,
    /// 1 for what is directly in the root.
    pub depth: u64,
}

/// Everything under `root`, down to `max_depth`: each folder before what it holds, in order of name.
/// It follows no link.
pub fn walk(root: &Path, max_depth: Option<u64>) -> Result<Vec<Entry>> {
    walk_through(root, max_depth, false)
}

/// With `follow_symlinks`, each folder is still entered only once.
pub fn walk_through(root: &Path, max_depth: Option<u64>, follow_symlinks: bool) -> Result<Vec<Entry>> {
    let identity = |path: &Path| path.metadata().ok().filter(Metadata::is_dir).map(|it| (it.dev(), it.ino()));
    let mut entered = std::collections::HashSet::from([identity(root), None]);
    let (mut entries, mut pending) =
        (Vec::new(), if max_depth == Some(0) { Vec::new() } else { list(root, 1)? });
    while let Some(entry) = pending.pop() {
        let enters =
            if follow_symlinks { entered.insert(identity(&entry.path)) } else { entry.found.is_dir() };
        if enters && max_depth.is_none_or(|most| entry.depth < most) {
            pending.extend(list(&entry.path, entry.depth + 1)?);
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// Last name first. What vanishes meanwhile is left out.
fn list(folder: &Path, depth: u64) -> Result<Vec<Entry>> {
    let listing = match fs_err::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let mut entries = Vec::new();
    for entry in listing {
        let entry = entry?;
        match entry.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => entries.push(Entry { path: entry.path(), found: found?, depth }),
        }
    }
    entries.sort_by(|a, b| b.path.cmp(&a.path));
    Ok(entries)
}

/// Makes a folder and those above it. Only the new ones get `access`.
pub fn make_folders(path: &Path, access: &Access) -> Result<()> {
    access.require_accounts()?;
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.is_dir();
    for folder in path.ancestors().take_while(is_missing).collect::<Vec<_>>().into_iter().rev() {
        match DirBuilder::new().mode(access.mode.map_or(0o777, |mode| mode.0 & 0o700)).create(folder) {
            Ok(()) => access.apply(folder, false, &mut Map::new())?,
            Err(_) if folder.is_dir() => {}
            Err(error) => refuse!("Failed to create directory {}: {error}", folder.display()),
        }
    }
    Ok(())
}

/// Returns whether anything was there. It follows no link.
pub fn remove(path: &Path) -> Result<bool> {
    let removed = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path),
        Ok(_) => std::fs::remove_file(path),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(false);
        }
        Err(error) => Err(error),
    };
    match removed {
        Ok(()) => Ok(true),
        Err(error) => refuse!("Could not remove '{}': {error}", path.display()),
    }
}

/// Copies the folder `from` as or into `to`. The top gets `top`, and the rest what `inner` makes of the original's.
pub fn copy(from: &Path, to: &Path, top: &Access, inner: impl Fn(&Metadata) -> Access) -> Result<()> {
    let entries = walk(from, None)?;
    // Folders stay private until they are full, which also lets read-only ones be filled.
    let private = Access::default().with_mode(Some(Mode(0o700)));
    make_folders(to.parent().unwrap_or(to), &Access::default())?;
    make_folders(to, &private)?;
    let place = |entry: &Entry| to.join(entry.path.strip_prefix(from).expect("an entry is under its root"));
    for entry in &entries {
        match entry.found.is_dir() {
            true => make_folders(&place(entry), &private)?,
            false => copy_entry(&entry.path, &entry.found, &place(entry), &inner(&entry.found))?,
        }
    }
    for entry in entries.iter().rev().filter(|entry| entry.found.is_dir()) {
        inner(&entry.found).apply(&place(entry), false, &mut Map::new())?;
    }
    top.apply(to, true, &mut Map::new())
}

fn copy_entry(from: &Path, found: &Metadata, to: &Path, access: &Access) -> Result<()> {
    if found.is_symlink() {
        let target = fs_err::read_link(from)?;
        write::replace_with_link(to, |link| fs_err::os::unix::fs::symlink(&target, link))?;
        return access.apply(to, false, &mut Map::new());
    }
    if !found.is_file() {
        refuse!("Cannot copy {}, which is not a regular file", from.display());
    }
    write::replace(to, &Content::File(from.into()), access)?;
    Ok(copy_times(to, found)?)
}

fn copy_times(path: &Path, original: &Metadata) -> std::io::Result<()> {
    let times =
        std::fs::FileTimes::new().set_accessed(original.accessed()?).set_modified(original.modified()?);
    fs_err::File::open(path)?.file().set_times(times)
}

/// Renames, or copies and removes if that would cross file systems.
pub fn relocate(from: &Path, to: &Path) -> Result<()> {
    match fs_err::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        renamed => return Ok(renamed?),
    }
    let found = fs_err::symlink_metadata(from)?;
    match found.is_dir() {
        true => copy(from, to, &Access::of(&found), Access::of)?,
        false => copy_entry(from, &found, to, &Access::of(&found))?,
    }
    remove(from).map(drop)
}

/// Refuses a copy or move that would destroy its own source, or go inside it.
pub fn require_apart(from: &Path, to: &Path) -> Result<()> {
    let real = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let (source, target) = (real(from).unwrap_or(from.into()), real(to).unwrap_or(to.into()));
    if source.starts_with(&target) || target.starts_with(&source) {
        refuse!("Cannot put {} at {}: one is, or is inside, the other", from.display(), to.display());
    }
    Ok(())
}
