//! Files that only one user is to read, for as long as a program runs.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::Result;
use crate::process::Account;

pub struct PrivateFolder {
    root: TempDir,
    paths: Vec<PathBuf>,
}

impl PrivateFolder {
    pub fn new() -> Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let root = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        Ok(Self { root, paths: Vec::new() })
    }

    /// `name` is relative, and has no `..`.
    pub fn write(&mut self, name: &str, bytes: &[u8]) -> Result<String> {
        let path = self.root.path().join(name);
        fs_err::create_dir_all(path.parent().unwrap_or(self.root.path()))?;
        fs_err::write(&path, bytes)?;
        self.paths.extend(path.ancestors().take_while(|it| *it != self.root.path()).map(Path::to_owned));
        Ok(path.display().to_string())
    }

    /// Nothing can be written after this, since the user could then plant a link.
    pub fn hand_to(self, user: Option<&str>) -> Result<TempDir> {
        let uid = Account::look_up(user, None)?.credentials.uid.map(|uid| uid.as_raw());
        for path in self.paths.iter().map(PathBuf::as_path).chain([self.root.path()]) {
            std::os::unix::fs::chown(path, uid, None)?;
        }
        Ok(self.root)
    }
}
