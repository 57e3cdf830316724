//! An open folder, under which no link is followed, whoever changes what is in it meanwhile.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, Dir, FileType, Gid, Mode, OFlags, Uid, chownat, mkdirat, openat, statat, unlinkat,
};
use rustix::io::Errno;

use crate::file::access::Access;

const MAX_DEPTH: usize = 256;

pub struct Folder(pub File);

impl Folder {
    /// The way to it may have root's links, and a user's links to their own folders.
    /// With `new`, what is missing is made, and gets those owners.
    pub fn open(path: &Path, new: Option<&Access>) -> io::Result<Self> {
        let describe =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let step = |folder: Self, name: &OsStr| {
            let is_new = new.is_some() && mkdirat(&folder.0, name, Mode::from_raw_mode(0o777)).is_ok();
            // Not for reading, which a user may not be allowed.
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            let found = File::from(openat(&folder.0, name, flags | OFlags::NOFOLLOW, Mode::empty())?);
            let own = found.metadata()?;
            if !own.is_symlink() {
                let found = Self(found);
                new.filter(|_| is_new).map_or(Ok(()), |access| found.set_owners(OsStr::new("."), access))?;
                return Ok(found);
            }
            let linked = File::from(openat(&folder.0, name, flags, Mode::empty())?);
            if ![0, nix::unistd::geteuid().as_raw(), linked.metadata()?.uid()].contains(&own.uid()) {
                return Err(io::Error::other(format!(
                    "{} is a user's link to another's folder",
                    name.display()
                )));
            }
            Ok(Self(linked))
        };
        let found = path.iter().skip(1).try_fold(Self(File::open("/")?), step);
        found.and_then(|found| found.enter(OsStr::new("."))).map_err(describe)
    }

    /// `makes` has the missing folders made.
    pub fn descend(&self, relative: &Path, makes: bool) -> io::Result<Self> {
        relative.iter().try_fold(Self(self.0.try_clone()?), |folder, name| match folder.enter(name) {
            Err(error) if makes && error.kind() == io::ErrorKind::NotFound => {
                mkdirat(&folder.0, name, Mode::from_raw_mode(0o777))?;
                folder.enter(name)
            }
            entered => entered,
        })
    }

    pub fn enter(&self, name: &OsStr) -> io::Result<Self> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        match openat(&self.0, name, flags, Mode::empty()) {
            Err(Errno::NOTDIR | Errno::LOOP) if self.type_of(name)? == Some(FileType::Symlink) => {
                Err(io::Error::other(format!("{} is a link, which is not followed", name.display())))
            }
            opened => Ok(Self(opened?.into())),
        }
    }

    /// The folder that holds `relative`, and its name there.
    pub fn locate<'a>(&self, relative: &'a Path, makes: bool) -> io::Result<(Self, &'a OsStr)> {
        let folder = self.descend(relative.parent().unwrap_or(relative), makes)?;
        Ok((folder, relative.file_name().unwrap_or(OsStr::new("."))))
    }

    pub fn type_of(&self, name: &OsStr) -> io::Result<Option<FileType>> {
        match statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            found => Ok(Some(FileType::from_raw_mode(found?.st_mode))),
        }
    }

    /// With all that it holds. Says whether it was there.
    pub fn remove(&self, name: &OsStr) -> io::Result<bool> {
        let is_there = self.type_of(name)?.is_some();
        self.walk(name, 0, &mut |folder, name, is_folder| {
            Ok(unlinkat(&folder.0, name, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
        })?;
        Ok(is_there)
    }

    pub fn has_owners(&self, name: &OsStr, access: &Access) -> io::Result<bool> {
        let found = statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let wanted = [(&access.user, found.st_uid), (&access.group, found.st_gid)];
        Ok(wanted.into_iter().all(|(owner, id)| owner.as_ref().is_none_or(|owner| owner.id == Some(id))))
    }

    pub fn set_owners(&self, name: &OsStr, access: &Access) -> io::Result<()> {
        let (user, group) = (access.uid().map(Uid::from_raw), access.gid().map(Gid::from_raw));
        Ok(chownat(&self.0, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Visits `name`, if it exists, after all that it holds. The visitor is told whether each is a folder.
    pub fn walk(
        &self,
        name: &OsStr,
        depth: usize,
        visit: &mut dyn FnMut(&Self, &OsStr, bool) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(found) = self.type_of(name)? else { return Ok(()) };
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("folders are nested over {MAX_DEPTH} deep")));
        } else if found == FileType::Directory {
            let inner = self.enter(name)?;
            let entries = Dir::read_from(&inner.0)?.collect::<Result<Vec<_>, _>>()?;
            let names = entries.iter().map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()));
            for name in names.filter(|name| *name != "." && *name != "..") {
                inner.walk(name, depth + 1, visit)?;
            }
        }
        visit(self, name, found == FileType::Directory)
    }
}
