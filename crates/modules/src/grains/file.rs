//! The `grains` file, in which functions store the grains that they set.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brine_value::{MAX_DEPTH, Map, Value, text, yaml};

use crate::error::{Error, Result};
use crate::function::Context;
use crate::{Host, limit};

/// Leaves room for the levels that returns and messages put around a grain.
pub const MAX_GRAIN_DEPTH: usize = MAX_DEPTH - 16;

/// The right to change the file. Writers in every thread and process take turns, so none loses another's change.
pub struct GrainsFile<'a> {
    host: &'a Host,
    path: PathBuf,
    /// The lock is on the folder, since the file itself is replaced.
    _locked_folder: File,
    /// The host's grains, with all that earlier writers stored.
    pub grains: Arc<Map>,
}

impl<'a> GrainsFile<'a> {
    pub fn lock(cx: &Context<'a>) -> Result<Self> {
        let folder = &cx.settings.config_dir;
        fs_err::create_dir_all(folder)?;
        let locked_folder = fs_err::File::open(folder)?.into_file();
        locked_folder.lock()?;
        cx.host.reload_static_grains().map_err(unreadable)?;
        let path = folder.join("grains");
        // If it is a symbolic link, it stays one.
        let path = path.canonicalize().unwrap_or(path);
        Ok(Self { host: cx.host, path, _locked_folder: locked_folder, grains: cx.host.grains() })
    }

    /// Sets top-level grains. If `destructive`, a None removes its grain.
    pub fn store(self, changes: &Map, destructive: bool) -> Result<()> {
        let old = self.read()?;
        let mut stored = self.parse(&old)?;
        for (key, value) in changes {
            if limit::depth(value) > MAX_GRAIN_DEPTH {
                return Err(too_deep());
            } else if destructive && *value == Value::Null {
                stored.shift_remove(key);
            } else {
                stored.set(key.clone(), value.clone());
            }
        }
        self.write(yaml::dump(&stored.into(), &yaml::Style { flow: false, indent: 2 }).as_bytes())?;
        if let Err(problem) = self.host.reload_static_grains() {
            // A file that the minion refuses would keep it from starting.
            self.write(&old)?;
            return Err(Error::Execution(format!("The grains were not stored: {problem}")));
        }
        self.host.node().grains_changed();
        Ok(())
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        match fs_err::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            result => result,
        }
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        replace(&self.path, bytes)
            .map_err(|error| Error::Execution(format!("Unable to write {}: {error}", self.path.display())))
    }

    fn parse(&self, bytes: &[u8]) -> Result<Map> {
        let invalid = |problem: String| unreadable(format!("{}: {problem}", self.path.display()));
        let text = text::decode(bytes).map_err(|error| invalid(error.to_string()))?;
        match yaml::load(&text).map_err(|error| invalid(error.to_string()))? {
            Value::Null => Ok(Map::new()),
            Value::Map(stored) => Ok(stored),
            other => Err(invalid(format!("expected `name: value` lines, found a {}", other.type_name()))),
        }
    }
}

pub fn too_deep() -> Error {
    Error::Invocation(format!("A grain may nest at most {MAX_GRAIN_DEPTH} levels deep"))
}

fn unreadable(problem: String) -> Error {
    Error::Execution(format!("Unable to read existing grains file: {problem}"))
}

/// Replaces a file in one step, keeping its owner and mode.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let old = path.metadata().ok();
    let mode = old.as_ref().map_or(Permissions::from_mode(0o644), |old| old.permissions());
    let mut file = tempfile::Builder::new().prefix(".grains-").permissions(mode).tempfile_in(folder)?;
    if let Some(old) = old {
        // Only root may give a file away; for anyone else it becomes their own.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}
