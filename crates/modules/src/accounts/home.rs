//! Files in folders that their users control.
//!
//! A path is walked one open folder at a time, so that nothing can be swapped in behind a check. A symlink that a
//! user could have planted is followed only to what that same user owns.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Component, Path};

use nix::unistd::geteuid;
use rustix::fs::{self as at, AtFlags, Mode, OFlags, XattrFlags};

use super::database::User;
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::Tool;

const MAX_FILE_BYTES: u64 = 64 << 20;
/// As in the kernel.
const MAX_LINKS: usize = 40;
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// What a file, and its folder, get if they are new. Folders above those are the daemon's, and open to all.
#[derive(Clone, Copy)]
pub struct Fresh<'a> {
    pub owner: Option<&'a User>,
    pub file_mode: u32,
    pub folder_mode: u32,
    /// Makes the folder like those above it.
    pub is_folder_shared: bool,
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let read = || {
        let Some(file) = Place::find(path, None)?.open()? else { return Ok(None) };
        let mut bytes = Vec::new();
        let is_whole = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_FILE_BYTES;
        is_whole.then_some(Some(bytes)).ok_or_else(|| io::Error::from(ErrorKind::FileTooLarge))
    };
    match read() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        bytes => bytes.map_err(|error| failure("read", path, &error)),
    }
}

/// Replaces a file in one step. It keeps its owner, mode, label and ACL.
pub fn write(cx: &Context, path: &Path, bytes: &[u8], fresh: Fresh) -> Result<()> {
    let written = Place::find(path, Some(fresh)).and_then(|place| place.replace(bytes, fresh));
    let was_new = written.map_err(|error| failure("write", path, &error))?;
    // Under SELinux, sshd reads only files with the right label.
    if let (true, Ok(restorecon)) = (was_new, Tool::find("restorecon")) {
        restorecon.operands(path.parent().into_iter().chain([path]).map(Path::to_string_lossy)).run(cx)?;
    }
    Ok(())
}

/// Makes an empty home.
pub fn create(path: &Path, owner: &User) -> Result<()> {
    let fresh = Fresh { owner: Some(owner), file_mode: 0, folder_mode: 0o755, is_folder_shared: false };
    Place::find(&path.join("any"), Some(fresh)).map(drop).map_err(|error| failure("create", path, &error))
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::Execution(format!("Unable to {verb} {}: {error}", path.display()))
}

/// A name in an open folder.
struct Place {
    folder: File,
    name: OsString,
    /// The users who could have planted a link on the way here.
    planters: Vec<u32>,
}

impl Place {
    fn find(path: &Path, fresh: Option<Fresh>) -> io::Result<Self> {
        if !path.is_absolute() {
            return Err(io::Error::other("the path is not absolute"));
        }
        let mut place = Self { folder: File::open("/")?, name: OsString::new(), planters: Vec::new() };
        let (mut steps, mut links): (Vec<_>, _) = (steps_backwards(path).collect(), 0);
        while let Some(name) = steps.pop() {
            place.name = name;
            let next = match (place.open_with(OFlags::PATH), fresh) {
                (Err(error), _) if error.kind() == ErrorKind::NotFound && steps.is_empty() => break,
                (Err(error), Some(fresh)) if error.kind() == ErrorKind::NotFound => {
                    place.make_folder(Some(fresh).filter(|_| steps.len() == 1 && !fresh.is_folder_shared))?
                }
                (next, _) => next?,
            };
            let found = next.metadata()?;
            if found.is_symlink() {
                links += 1;
                if links > MAX_LINKS {
                    return Err(rustix::io::Errno::LOOP.into());
                }
                let owners = [found.uid(), place.folder.metadata()?.uid()];
                place
                    .planters
                    .extend(owners.into_iter().filter(|uid| *uid != 0 && *uid != geteuid().as_raw()));
                let target = at::readlinkat(&next, "", Vec::new())?;
                steps.extend(steps_backwards(Path::new(OsStr::from_bytes(target.as_bytes()))));
            } else if !steps.is_empty() {
                place.folder = next;
            }
        }
        place.require_planters_own(&place.folder.metadata()?)?;
        Ok(place)
    }

    fn require_planters_own(&self, found: &Metadata) -> io::Result<()> {
        match self.planters.iter().find(|uid| **uid != found.uid()) {
            Some(uid) => {
                Err(io::Error::other(format!("a symlink of uid {uid} leads to what they do not own")))
            }
            None => Ok(()),
        }
    }

    fn open_with(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(at::openat(&self.folder, &self.name, flags, Mode::empty())?.into())
    }

    fn open(&self) -> io::Result<Option<File>> {
        // A FIFO would otherwise hold the job for ever.
        let file = match self.open_with(OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let found = file.metadata()?;
        self.require_planters_own(&found)?;
        found.is_file().then_some(Some(file)).ok_or_else(|| io::Error::other("it is not a regular file"))
    }

    fn make_folder(&self, fresh: Option<Fresh>) -> io::Result<File> {
        self.require_planters_own(&self.folder.metadata()?)?;
        at::mkdirat(&self.folder, &self.name, Mode::RWXU)?;
        let folder = self.open_with(OFlags::RDONLY | OFlags::DIRECTORY)?;
        // The owner of the folder above could have renamed another into its place, to be given that one.
        if at::Dir::read_from(&folder)?.nth([".", ".."].len()).is_some() {
            return Err(io::Error::other("a new folder was replaced"));
        }
        if let Some(owner) = fresh.and_then(|fresh| fresh.owner) {
            give(&folder, owner.uid, owner.gid)?;
        }
        folder.set_permissions(Permissions::from_mode(fresh.map_or(0o755, |fresh| fresh.folder_mode)))?;
        Ok(folder)
    }

    /// Says whether the file is new.
    fn replace(&self, bytes: &[u8], fresh: Fresh) -> io::Result<bool> {
        let old = self.open()?;
        let staged = format!(".brine-{:016x}", fastrand::u64(..));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(at::openat(&self.folder, &staged, flags, Mode::RUSR | Mode::WUSR)?);
        let mut finish = || {
            file.write_all(bytes)?;
            match &old {
                Some(old) => copy_access(old, &file)?,
                None => {
                    fresh.owner.map_or(Ok(()), |owner| give(&file, owner.uid, owner.gid))?;
                    file.set_permissions(Permissions::from_mode(fresh.file_mode))?;
                }
            }
            file.sync_all()?;
            Ok(at::renameat(&self.folder, &staged, &self.folder, &self.name)?)
        };
        finish().map(|()| old.is_none()).inspect_err(|_| {
            let _ = at::unlinkat(&self.folder, &staged, AtFlags::empty());
        })
    }
}

/// `/` is a step too: opening it in any folder gives the root.
fn steps_backwards(path: &Path) -> impl Iterator<Item = OsString> {
    path.components().rev().map(Component::as_os_str).map(OsStr::to_owned)
}

/// A minion that is not root keeps what it makes.
fn give(file: &File, uid: u32, gid: u32) -> io::Result<()> {
    if geteuid().is_root() { fchown(file, Some(uid), Some(gid)) } else { Ok(()) }
}

fn copy_access(from: &File, to: &File) -> io::Result<()> {
    let old = from.metadata()?;
    give(to, old.uid(), old.gid())?;
    to.set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    for name in ["security.selinux", "system.posix_acl_access"] {
        if let Ok(length) = at::fgetxattr(from, name, &mut value[..]) {
            match at::fsetxattr(to, name, &value[..length], XattrFlags::empty()) {
                Ok(()) | Err(rustix::io::Errno::NOTSUP) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(())
}
