//! Files that others write to as well, such as `/etc/hosts`.

use std::io::{ErrorKind, Read};
use std::path::Path;

use super::access::{Access, Mode};
use super::write::{Content, replace};
use crate::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// `None` if there is no such file.
pub fn read(path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
    let path = path.as_ref();
    let file = match fs_err::File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let mut bytes = Vec::new();
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(Error::Execution(format!("{} is above {} MiB", path.display(), MAX_FILE_BYTES >> 20)));
    }
    Ok(Some(bytes))
}

/// Each with its line ending.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// Before more is added to a text whose last line has no newline.
pub fn end_line(text: &mut Vec<u8>) {
    text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
}

/// Adds a line and its newline.
pub fn push_line(text: &mut Vec<u8>, line: &[u8]) {
    end_line(text);
    text.extend(line);
    text.push(b'\n');
}

/// Replaces the file by what `change` makes of it, and says whether that differs. A link to it, its owner and its
/// mode stay. A missing file is made, with its folders, unless it would be empty.
pub fn edit(path: impl AsRef<Path>, change: impl FnOnce(Option<&[u8]>) -> Result<Vec<u8>>) -> Result<bool> {
    let path = path.as_ref().canonicalize().or_else(|_| std::path::absolute(&path))?;
    let folder = path.parent().unwrap_or(&path);
    fs_err::create_dir_all(folder)?;
    // Writers take turns, so that none loses another's line. The file itself is replaced, and cannot hold a lock.
    let locked_folder = fs_err::File::open(folder)?.into_file();
    locked_folder.lock()?;
    let old = read(&path)?;
    let new = change(old.as_deref())?;
    let is_changed = new != old.as_deref().unwrap_or_default();
    if is_changed {
        let access = Access { mode: old.is_none().then_some(Mode(0o644)), ..Access::default() };
        replace(&path, &Content::Bytes(new), &access)?;
    }
    Ok(is_changed)
}
