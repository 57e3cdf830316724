//! Makes the writers of key files and crontabs take turns, so that none loses another's line.

use std::fs::File;

use fs_err::os::unix::fs::OpenOptionsExt;

use crate::error::Result;
use crate::function::Context;

/// The lock is on a file of our own, since a user could hold one on theirs for ever.
pub fn take_turn(cx: &Context) -> Result<File> {
    let folder = &cx.settings.cache_dir;
    fs_err::create_dir_all(folder)?;
    let file = fs_err::OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(folder.join("accounts.lock"))?;
    let file = file.into_file();
    file.lock()?;
    Ok(file)
}
