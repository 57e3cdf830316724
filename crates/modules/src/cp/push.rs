//! `cp.push`: files from the minion to the master.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use brine_proto::files::Piece;
use brine_target::Glob;

use crate::error::{Error, Result};
use crate::function::{Context, functions};

const PIECE_BYTES: u64 = 4 << 20;

functions!(
    /// Sends a file to a master that has `file_recv: True`, which keeps it in `minions/ID/files` in its cache.
    ///
    /// keep_symlinks: keeps it under the path given, and not the one that links lead to.
    /// upload_path: keeps it under this path.
    ///
    /// CLI Example: `salt '*' cp.push /etc/fstab`
    #[function("cp.push", Changes)]
    fn push(
        cx: &mut Context,
        path: String,
        #[default_to(false)] keep_symlinks: bool,
        upload_path: Option<String>,
        #[default_to(false)] remove_source: bool,
    ) -> Result<bool> {
        let Some(real) = resolve(&path).filter(|real| real.is_file()) else { return Ok(false) };
        let path = if keep_symlinks { path.into() } else { real };
        send(cx, &path, upload_path.as_ref().map_or(&path, Path::new))?;
        if remove_source {
            fs_err::remove_file(path)?;
        }
        Ok(true)
    }

    /// Sends the files below a folder, or those whose names match `glob`, as `cp.push` does.
    ///
    /// CLI Example: `salt '*' cp.push_dir /etc/nginx glob='*.conf'`
    #[function("cp.push_dir", Changes)]
    fn push_dir(
        cx: &mut Context,
        path: String,
        glob: Option<String>,
        upload_path: Option<String>,
    ) -> Result<bool> {
        let Some(top) = resolve(&path).filter(|top| top.is_dir()) else {
            return push(cx, path, false, upload_path, false);
        };
        let glob = Glob::new(glob.as_deref().unwrap_or("*"));
        let (mut folders, mut has_sent) = (vec![PathBuf::new()], false);
        while let Some(folder) = folders.pop() {
            for entry in fs_err::read_dir(top.join(&folder))? {
                let entry = entry?;
                let inner = folder.join(entry.file_name());
                if entry.file_type()?.is_dir() {
                    folders.push(inner);
                } else if entry.path().is_file() && glob.matches(&entry.file_name().to_string_lossy()) {
                    let kept_as = upload_path.as_ref().map(|folder| Path::new(folder).join(inner));
                    send(
                        cx,
                        &entry.path(),
                        &kept_as.map_or_else(|| fs_err::canonicalize(entry.path()), Ok)?,
                    )?;
                    has_sent = true;
                }
            }
        }
        Ok(has_sent)
    }
);

fn resolve(path: &str) -> Option<PathBuf> {
    Path::new(path).canonicalize().ok().filter(|_| path.starts_with('/') && !path.contains("../"))
}

fn send(cx: &Context, file: &Path, kept_as: &Path) -> Result<()> {
    let failure = |reason: String| Error::Execution(format!("Cannot push {}: {reason}", file.display()));
    let parts = kept_as.components().filter(|part| !matches!(part, Component::RootDir | Component::CurDir));
    let path = parts.collect::<PathBuf>().to_string_lossy().into_owned();
    let (mut input, sources, mut offset) = (fs_err::File::open(file)?, cx.sources()?, 0);
    while cx.control.stopped_by().is_none() {
        let mut bytes = Vec::new();
        let length = input.by_ref().take(PIECE_BYTES).read_to_end(&mut bytes)? as u64;
        sources.upload(Piece { path: path.clone(), offset, bytes: bytes.into() }).map_err(failure)?;
        offset += length;
        if length < PIECE_BYTES {
            return Ok(());
        }
    }
    Err(failure("the job was stopped".into()))
}
