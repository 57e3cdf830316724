//! Writes an archive's members into a folder.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, Uid, chownat, linkat, mkdirat, mknodat, openat, renameat,
    symlinkat, unlinkat,
};

use super::listing::place_of;
use super::read::{Account, Archive, Kind, Member};
use crate::JobControl;
use crate::content::folder::Folder;
use crate::error::{Error, Result};
use crate::file::access::Owner;
use crate::file::path::shown;

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Unpacking {
    /// How many leading parts of each name are dropped.
    pub strip: usize,
    pub ignores_modes: bool,
    pub ignores_owners: bool,
    /// Whole names.
    pub excludes: Vec<String>,
}

struct Writer<'a> {
    root: &'a Folder,
    strip: usize,
    /// Each member is made under this name and then renamed, so that none is left half written.
    staging: String,
    ids: HashMap<[Account; 2], [u32; 2]>,
}

impl Unpacking {
    /// Adds each member's name to `written` once it is in place.
    pub fn run(
        &self,
        control: &JobControl,
        archive: &Archive,
        root: &Folder,
        written: &mut Vec<String>,
    ) -> Result<()> {
        let staging = format!(".brine-{:016x}", fastrand::u64(..));
        let mut writer = Writer { root, strip: self.strip, staging, ids: HashMap::new() };
        let keeps_owners = !self.ignores_owners && nix::unistd::geteuid().is_root();
        let failure =
            |name: &Path, error| Error::Execution(format!("Unable to extract {}: {error}", name.display()));
        let mut folders = Vec::new();
        let visited = archive.visit(control, &mut |mut member, content| {
            let name = shown(&member.name);
            let Some(place) = place_of(&member.name, self.strip)?.filter(|_| !self.excludes.contains(&name))
            else {
                return Ok(());
            };
            member.mode.take_if(|_| self.ignores_modes);
            member.owners.take_if(|_| !keeps_owners);
            writer.write(&place, &member, content).map_err(|error| failure(&member.name, error))?;
            written.push(name);
            folders.extend((member.kind == Kind::Folder).then_some((place, member)));
            Ok(())
        });
        // Last and from the inside, since a folder may be read-only, and filling it sets its time.
        folders.sort_by(|a: &(PathBuf, Member), b| a.0.cmp(&b.0));
        let finished = folders.iter().rev().try_for_each(|(place, member)| {
            let finished = root.descend(place, false).and_then(|folder| writer.finish(&folder.0, member));
            finished.map_err(|error| failure(&member.name, error))
        });
        visited.and(finished)
    }
}

impl Writer<'_> {
    fn write(&mut self, place: &Path, member: &Member, content: &mut dyn Read) -> io::Result<()> {
        let (folder, name) = self.root.locate(place, true)?;
        if member.kind == Kind::Folder {
            if folder.type_of(name)?.is_none() {
                mkdirat(&folder.0, name, Mode::from_raw_mode(member.mode.map_or(0o777, |_| 0o700)))?;
            }
            return folder.enter(name).map(drop);
        }
        let staging = self.staging.clone();
        let written = self.stage(&folder, OsStr::new(&staging), member, content);
        let written = written.and_then(|()| Ok(renameat(&folder.0, &staging, &folder.0, name)?));
        // Renaming a hard link onto its twin leaves both.
        if written.is_err() || matches!(member.kind, Kind::HardLink(_)) {
            let _ = unlinkat(&folder.0, &staging, AtFlags::empty());
        }
        written
    }

    fn stage(
        &mut self,
        folder: &Folder,
        name: &OsStr,
        member: &Member,
        content: &mut dyn Read,
    ) -> io::Result<()> {
        let (folder, private) = (&folder.0, Mode::from_raw_mode(member.mode.map_or(0o666, |_| 0o600)));
        match &member.kind {
            Kind::Folder | Kind::File => {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = io::BufWriter::with_capacity(
                    BUFFER_BYTES,
                    File::from(openat(folder, name, flags, private)?),
                );
                io::copy(content, &mut file)?;
                return self.finish(&file.into_inner()?, member);
            }
            Kind::HardLink(target) => {
                let target = place_of(target, self.strip).ok().flatten().ok_or(io::ErrorKind::NotFound)?;
                let (holder, original) = self.root.locate(&target, false)?;
                return Ok(linkat(&holder.0, original, folder, name, AtFlags::empty())?);
            }
            Kind::Symlink(target) => symlinkat(target, folder, name)?,
            Kind::Node(kind, device) => mknodat(folder, name, *kind, private, *device)?,
        }
        if let Some([user, group]) = self.ids(member) {
            chownat(
                folder,
                name,
                Some(Uid::from_raw(user)),
                Some(Gid::from_raw(group)),
                AtFlags::SYMLINK_NOFOLLOW,
            )?;
        }
        if let (Kind::Node(kind, _), Some(mode)) = (&member.kind, member.mode) {
            // Opening a device would set it to work, and changing a mode by name follows links.
            let node =
                openat(folder, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
            if FileType::from_raw_mode(rustix::fs::fstat(&node)?.st_mode) == *kind {
                fs_err::set_permissions(
                    format!("/proc/self/fd/{}", node.as_raw_fd()),
                    Permissions::from_mode(mode),
                )?;
            }
        }
        Ok(())
    }

    /// The owner comes before the mode, since changing it clears the set-id bits.
    fn finish(&mut self, file: &File, member: &Member) -> io::Result<()> {
        if let Some([user, group]) = self.ids(member) {
            match fchown(file, Some(user), Some(group)) {
                // A container may lack the id.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                changed => changed?,
            }
        }
        if let Some(mode) = member.mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        let time = member
            .modified
            .and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds.cast_unsigned())));
        time.map_or(Ok(()), |time| file.set_modified(time))
    }

    fn ids(&mut self, member: &Member) -> Option<[u32; 2]> {
        Some(*self.ids.entry(member.owners.clone()?).or_insert_with_key(|[user, group]| {
            [
                Owner::user(user.name.as_str().into()).id.unwrap_or(user.id),
                Owner::group(group.name.as_str().into()).id.unwrap_or(group.id),
            ]
        }))
    }
}
