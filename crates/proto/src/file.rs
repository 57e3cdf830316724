//! Writing a whole file safely.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// What a file is called until it is complete.
pub const DRAFT_SUFFIX: &str = ".new";

/// Replaces a file so that a crash leaves the old or the new, and the new is on disk on return.
/// Missing folders are made, for their owner alone.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let folder = folder_of(path);
    let mut draft = path.as_os_str().to_owned();
    draft.push(DRAFT_SUFFIX);
    let write = || {
        create_folder(folder)?;
        // A draft left by a crash would keep its own mode.
        let _ = std::fs::remove_file(&draft);
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        std::fs::rename(&draft, path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(|error| {
        // A draft that filled the disk must not keep it full.
        let _ = std::fs::remove_file(&draft);
        io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
    })
}

/// Makes a folder and its parents where missing, for their owner alone, so that a crash cannot undo it.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    let is_missing = |it: &&Path| !it.as_os_str().is_empty() && !it.exists();
    let missing: Vec<_> = folder.ancestors().take_while(is_missing).collect();
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    missing.into_iter().try_for_each(|made| File::open(folder_of(made))?.sync_all())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
