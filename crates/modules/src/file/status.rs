//! What the kernel says of files and file systems.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use brine_value::{Map, map};
use nix::sys::stat::{major, minor};

use super::outcome::refuse;
use super::path::{Name, shown};
use super::tree;
use crate::error::{Error, Result};
use crate::function::{Context, functions};

functions!(
    /// The fields of `lstat(2)`, or an empty dictionary if nothing is there.
    ///
    /// CLI Example: `salt '*' file.lstat /etc/localtime`
    #[function("file.lstat", Reads)]
    fn lstat(_: &mut Context, path: Name) -> Result<Map> {
        if !path.is_absolute() {
            return Err(Error::Invocation("Path to file must be absolute.".into()));
        }
        let Ok(found) = path.symlink_metadata() else { return Ok(Map::new()) };
        let time = |seconds: i64, nanoseconds: i64| seconds as f64 + nanoseconds as f64 * 1e-9;
        Ok(map! {
            "st_atime" => time(found.atime(), found.atime_nsec()),
            "st_ctime" => time(found.ctime(), found.ctime_nsec()),
            "st_gid" => found.gid(),
            "st_mode" => found.mode(),
            "st_mtime" => time(found.mtime(), found.mtime_nsec()),
            "st_nlink" => found.nlink(),
            "st_size" => found.len(),
            "st_uid" => found.uid(),
        })
    }

    /// The fields of `statvfs(3)` for the file system that holds a path.
    ///
    /// CLI Example: `salt '*' file.statvfs /var`
    #[function("file.statvfs", Reads)]
    fn statvfs(_: &mut Context, path: Name) -> Result<Map> {
        path.require_absolute_argument()?;
        let Ok(found) = rustix::fs::statvfs(&*path) else { refuse!("Could not statvfs '{path}'") };
        Ok(map! {
            "f_bavail" => found.f_bavail,
            "f_bfree" => found.f_bfree,
            "f_blocks" => found.f_blocks,
            "f_bsize" => found.f_bsize,
            "f_favail" => found.f_favail,
            "f_ffree" => found.f_ffree,
            "f_files" => found.f_files,
            // The kernel's mark that the flags are valid, which the C library takes off.
            "f_flag" => found.f_flag.bits() & !0x20,
            "f_frsize" => found.f_frsize,
            "f_namemax" => found.f_namemax,
        })
    }

    /// The bytes in a file, or in all the files under a folder. A file with several names counts once.
    ///
    /// CLI Example: `salt '*' file.diskusage /var/log`
    #[function("file.diskusage", Reads)]
    fn diskusage(_: &mut Context, path: Name) -> Result<u64> {
        let inner = if path.is_dir() { tree::walk(&path, None)? } else { Vec::new() };
        let files =
            inner.iter().map(|entry| &*entry.path).chain([&*path]).filter_map(|it| it.metadata().ok());
        let mut seen = HashSet::new();
        let sizes = files.filter(|it| it.is_file() && seen.insert((it.dev(), it.ino()))).map(|it| it.len());
        Ok(sizes.fold(0, u64::saturating_add))
    }

    /// Whether a path leads to a character device.
    ///
    /// CLI Example: `salt '*' file.is_chrdev /dev/null`
    #[function("file.is_chrdev", Reads)]
    fn is_chrdev(_: &mut Context, name: Name) -> Result<bool> {
        Ok(name.metadata().is_ok_and(|found| found.file_type().is_char_device()))
    }

    /// Whether a path leads to a block device.
    ///
    /// CLI Example: `salt '*' file.is_blkdev /dev/sda`
    #[function("file.is_blkdev", Reads)]
    fn is_blkdev(_: &mut Context, name: Name) -> Result<bool> {
        Ok(name.metadata().is_ok_and(|found| found.file_type().is_block_device()))
    }

    /// Whether a path leads to a named pipe.
    ///
    /// CLI Example: `salt '*' file.is_fifo /run/initctl`
    #[function("file.is_fifo", Reads)]
    fn is_fifo(_: &mut Context, name: Name) -> Result<bool> {
        Ok(name.metadata().is_ok_and(|found| found.file_type().is_fifo()))
    }

    /// The major and minor numbers of a device, and zeros for anything else.
    ///
    /// CLI Example: `salt '*' file.get_devmm /dev/null`
    #[function("file.get_devmm", Reads)]
    fn get_devmm(_: &mut Context, name: Name) -> Result<Vec<u64>> {
        let device = name.metadata().map_or(0, |found| found.rdev());
        Ok(vec![major(device), minor(device)])
    }

    /// The name of a folder's parent, `..`.
    ///
    /// CLI Example: `salt '*' file.pardir`
    #[function("file.pardir", Instant)]
    fn pardir(_: &mut Context) -> Result<&'static str> {
        Ok("..")
    }

    /// Each open file or running program with the ids of its processes; with `by_pid`, the other way round.
    ///
    /// CLI Example: `salt '*' file.open_files by_pid=True`
    #[function("file.open_files", Reads)]
    fn open_files(_: &mut Context, #[default_to(false)] by_pid: bool) -> Result<Map> {
        let pids =
            fs_err::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let processes = pids.map(|pid| (pid, files_of(pid)));
        if by_pid {
            return Ok(processes.map(|(pid, files)| (pid, Vec::from_iter(files))).collect());
        }
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for (pid, files) in processes {
            files.into_iter().for_each(|file| users.entry(file).or_default().push(pid));
        }
        Ok(users.into_iter().collect())
    }
);

/// None for a process that has ended meanwhile.
fn files_of(pid: u32) -> BTreeSet<String> {
    let folder = Path::new("/proc").join(pid.to_string());
    let links = folder.join("fd").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let targets = links.chain([folder.join("exe")]).filter_map(|link| link.read_link().ok());
    targets.filter(|target| target.is_absolute() && target.exists()).map(|target| shown(&target)).collect()
}
