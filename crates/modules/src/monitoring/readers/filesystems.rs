//! What is mounted, and how full it is.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::read_proc;

/// A line of `/proc/self/mountinfo`.
pub struct Mount {
    pub id: String,
    pub parent_id: String,
    /// `major:minor`.
    pub numbers: String,
    /// The folder of the file system that is mounted, which is not `/` for a bind mount.
    pub root: String,
    pub point: String,
    pub device: String,
    pub kind: String,
    pub options: Vec<String>,
    /// Those of the file system, which all of its mounts share.
    pub super_options: Vec<String>,
}

/// Bytes, or inodes.
#[derive(Clone, Copy)]
pub struct Amounts {
    pub total: u64,
    pub used: u64,
    /// To users other than root.
    pub available: u64,
}

pub struct Usage {
    pub bytes: Amounts,
    pub inodes: Amounts,
}

impl Usage {
    /// Of the file system that holds `path`.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        let found = rustix::fs::statvfs(path.as_ref())?;
        let amounts = |total: u64, free, available: u64, unit| Amounts {
            total: total.saturating_mul(unit),
            used: total.saturating_sub(free).saturating_mul(unit),
            available: available.saturating_mul(unit),
        };
        Ok(Self {
            bytes: amounts(found.f_blocks, found.f_bfree, found.f_bavail, found.f_frsize),
            inodes: amounts(found.f_files, found.f_ffree, found.f_ffree, 1),
        })
    }
}

impl Amounts {
    /// Without root's reserve.
    pub fn usable(self) -> u64 {
        self.used.saturating_add(self.available)
    }

    /// Rounded up, as by `df`. `None` if there is no room at all.
    pub fn percent_used(self) -> Option<u64> {
        (self.usable() > 0).then(|| (u128::from(self.used) * 100).div_ceil(self.usable().into()) as u64)
    }
}

impl Mount {
    /// Those that are covered by another come before it.
    pub fn all() -> io::Result<Vec<Self>> {
        Ok(read_proc("self/mountinfo")?.lines().filter_map(Self::parse).collect())
    }

    /// To look at an automount point would mount it.
    pub fn is_automount(&self) -> bool {
        self.kind == "autofs"
    }

    pub fn is_remote(&self) -> bool {
        self.device.contains(':') || self.device.starts_with("//")
    }

    fn parse(line: &str) -> Option<Self> {
        let (of_mount, of_file_system) = line.split_once(" - ")?;
        let [id, parent_id, numbers, root, point, own, ..] = of_mount.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let [kind, device, shared, ..] = of_file_system.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let [id, parent_id, numbers, root, point, kind, device] =
            [id, parent_id, numbers, root, point, kind, device].map(unescape);
        let [options, super_options] = [own, shared].map(|list| list.split(',').map(unescape).collect());
        Some(Self { id, parent_id, numbers, root, point, device, kind, options, super_options })
    }

    /// Which of two mounts of one file system `df` lists.
    fn supersedes(&self, earlier: &Self) -> bool {
        (self.device.contains('/') && !earlier.device.contains('/'))
            || (self.point.len() < earlier.point.len() && self.root.len() <= earlier.root.len())
            || (self.point == earlier.point && self.device != earlier.device)
    }
}

/// What `df` lists: each file system once, and none that has no size.
pub fn distinct(mounts: Vec<Mount>) -> Vec<(Mount, Usage)> {
    let mut kept = Vec::<(u64, Mount)>::new();
    for mount in mounts.into_iter().filter(|mount| !mount.is_automount()) {
        let Ok(id) = std::fs::metadata(&mount.point).map(|found| found.dev()) else { continue };
        let is_other_export = |it: &Mount| it.is_remote() && mount.is_remote() && it.device != mount.device;
        match kept.iter_mut().find(|(seen, earlier)| *seen == id && !is_other_export(earlier)) {
            Some((_, earlier)) if mount.supersedes(earlier) => *earlier = mount,
            Some(_) => {}
            None => kept.push((id, mount)),
        }
    }
    let mut measured = measure(kept.into_iter().map(|(_, mount)| mount));
    measured.retain(|(_, usage)| usage.bytes.total > 0);
    measured
}

/// Leaves out the mounts that cannot be reached.
pub fn measure(mounts: impl IntoIterator<Item = Mount>) -> Vec<(Mount, Usage)> {
    let mounts = mounts.into_iter().filter(|mount| !mount.is_automount());
    mounts.filter_map(|mount| Usage::read(&mount.point).ok().map(|usage| (mount, usage))).collect()
}

/// A field of the kernel's tables, or of `fstab`.
pub fn unescape(field: &str) -> String {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\043", "#"), ("\\134", "\\")];
    escapes.iter().fold(field.into(), |text, (escape, plain)| text.replace(escape, plain))
}
