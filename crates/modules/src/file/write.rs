//! Puts content in place atomically.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, statfs};
use rustix::fs::XattrFlags;
use tempfile::{Builder, NamedTempFile};

use super::access::{Access, Mode};
use super::outcome::refuse;
use crate::error::{Error, Result};

const TEMPORARY_PREFIX: &str = ".brine-";
const ACL: &[u8] = b"system.posix_acl_access";
/// The kernel's limit on a list of extended attributes, and on each value.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

pub enum Content {
    Bytes(Vec<u8>),
    /// Streamed, since it may be large.
    File(PathBuf),
}

impl Content {
    pub fn open(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Bytes(bytes) => Box::new(&bytes[..]),
            Self::File(path) => Box::new(fs_err::File::open(path)?),
        })
    }

    /// Up to `limit` bytes.
    pub fn head(&self, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.take(limit as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn copy_to(&self, output: &mut File) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => io::Write::write_all(output, bytes),
            Self::File(path) => io::copy(fs_err::File::open(path)?.file_mut(), output).map(drop),
        }
    }
}

/// Makes `path` a file with this content. What `access` leaves open comes from the file that was there.
///
/// Returns the metadata that the new file was born with, against which Salt reports a new file's changes.
pub fn replace(path: &Path, content: &Content, access: &Access) -> Result<Metadata> {
    access.require_accounts()?;
    let old = path.symlink_metadata().ok().filter(|found| !found.is_symlink());
    if old.as_ref().is_some_and(|found| !found.is_file()) {
        refuse!("{} is not a regular file", path.display());
    }
    let describe = |error| Error::Execution(format!("Failed to write {}: {error}", path.display()));
    let is_setting =
        statfs(path).is_ok_and(|it| [PROC_SUPER_MAGIC, SYSFS_MAGIC].contains(&it.filesystem_type()));
    if is_setting && old.is_some() {
        return overwrite(path, content, access);
    }
    let (staged, born) = stage(path, content, access, old.as_ref()).map_err(describe)?;
    match staged.persist(path) {
        Ok(_) => Ok(born),
        // A mount point, such as a container's /etc/hosts, cannot be renamed over.
        Err(failure) if failure.error.kind() == io::ErrorKind::ResourceBusy => {
            overwrite(path, content, access)
        }
        Err(failure) => Err(describe(failure.error)),
    }
}

fn stage(
    path: &Path,
    content: &Content,
    access: &Access,
    old: Option<&Metadata>,
) -> io::Result<(NamedTempFile, Metadata)> {
    let folder = folder_of(path);
    let mut staged = Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(folder)?;
    let file = staged.as_file_mut();
    let born = file.metadata()?;
    content.copy_to(file)?;
    fchown(&*file, access.uid().or(old.map(Metadata::uid)), access.gid().or(old.map(Metadata::gid)))?;
    let mode = access.mode.or(old.map(Mode::of)).map_or_else(|| default_mode(folder), Ok)?;
    if let Some(old) = old {
        copy_attributes(path, file, mode == Mode::of(old))?;
    }
    file.set_permissions(Permissions::from_mode(mode.0))?;
    file.sync_all()?;
    Ok((staged, born))
}

fn overwrite(path: &Path, content: &Content, access: &Access) -> Result<Metadata> {
    access.apply(path, true, &mut brine_value::Map::new())?;
    let mut file = fs_err::File::create(path)?;
    let written = content.copy_to(file.file_mut());
    written.map_err(|error| Error::Execution(format!("Failed to write {}: {error}", path.display())))?;
    Ok(file.metadata()?)
}

/// Tried out on an empty file, since the umask cannot be read without changing it for every thread.
fn default_mode(folder: &Path) -> io::Result<Mode> {
    let open_to_all = Permissions::from_mode(0o666);
    let probe = Builder::new().prefix(TEMPORARY_PREFIX).permissions(open_to_all).tempfile_in(folder)?;
    Ok(Mode::of(&probe.as_file().metadata()?))
}

/// Carries over labels, users' attributes and the ACL. An ACL sets the mode too, so a new mode drops it.
fn copy_attributes(from: &Path, to: &File, keeps_acl: bool) -> io::Result<()> {
    // The folder's default ACL must not open up a file that lacked it. Failure means that there is none.
    let _ = rustix::fs::fremovexattr(to, ACL);
    let (mut names, mut value) = (vec![0; MAX_ATTRIBUTE_BYTES], vec![0; MAX_ATTRIBUTE_BYTES]);
    let length = rustix::fs::listxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0) {
        if name.starts_with(b"user.") || name == b"security.selinux" || (name == ACL && keeps_acl) {
            let length = rustix::fs::getxattr(from, name, &mut value[..])?;
            match rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty()) {
                Ok(()) | Err(rustix::io::Errno::NOTSUP) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(())
}

/// Has `make` create a link beside `path`, and renames that over whatever is there, unless it is a folder.
pub fn replace_with_link(path: &Path, make: impl FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
    Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .make_in(folder_of(path), make)?
        .persist(path)
        .map_err(|it| it.error)
}

/// Copies a file with its owner and mode.
pub fn back_up(path: &Path, backup: &Path) -> Result<()> {
    replace(backup, &Content::File(path.into()), &Access::of(&fs_err::metadata(path)?)).map(drop)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
