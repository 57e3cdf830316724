//! `disk`: how full the file systems are, and what is on block devices.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use brine_value::{Map, Value, map};

use super::readers::filesystems::{Amounts, Mount, Usage, distinct, measure};
use crate::cmd::execute::split_words;
use crate::error::{Error, Result};
use crate::function::{Context, Line, Word, functions};
use crate::process::Tool;

/// `blkid` exits so when it finds nothing.
const NOTHING_FOUND: i32 = 2;

functions!(
    /// Gives each file system's size and use in KiB, by its mount point. `args` are letters of `df`: `a` for all
    /// mounts, `l` for local ones.
    ///
    /// CLI Example: `salt '*' disk.usage`
    #[function("disk.usage", Reads)]
    fn usage(_: &mut Context, args: Option<String>) -> Result<Map> {
        let listed = listed(&args.unwrap_or_default(), "disk.usage")?;
        Ok(listed.iter().map(|(mount, usage)| (mount.point.as_str(), describe(mount, usage))).collect())
    }

    /// Like `disk.usage`, in inodes.
    ///
    /// CLI Example: `salt '*' disk.inodeusage`
    #[function("disk.inodeusage", Reads)]
    fn inodeusage(_: &mut Context, args: Option<String>) -> Result<Map> {
        let entry = |(mount, Usage { inodes, .. }): (Mount, _)| {
            let entry = map! {
                "inodes" => inodes.total.to_string(),
                "used" => inodes.used.to_string(),
                "free" => inodes.available.to_string(),
                "use" => share(inodes),
                "filesystem" => mount.device,
            };
            (mount.point, entry)
        };
        Ok(listed(&args.unwrap_or_default(), "disk.inodeusage")?.into_iter().map(entry).collect())
    }

    /// Gives how full each file system is, or the one at the mount point `args`.
    ///
    /// CLI Example: `salt '*' disk.percent /var`
    #[function("disk.percent", Reads)]
    fn percent(_: &mut Context, args: Option<String>) -> Result<Value> {
        let listed = distinct(Mount::all()?).into_iter();
        let mut all: Map = listed.map(|(mount, usage)| (mount.point, share(usage.bytes))).collect();
        Ok(match args.filter(|point| !point.is_empty()) {
            Some(point) => all.remove_str(&point).unwrap_or(Map::new().into()),
            None => all.into(),
        })
    }

    /// Gives the label, UUID and type of every block device, of one, or of those with a token such as `TYPE=ext4`.
    ///
    /// CLI Example: `salt '*' disk.blkid /dev/sda1`
    #[function("disk.blkid", Reads)]
    fn blkid(cx: &mut Context, device: Option<String>, token: Option<Line>) -> Result<Map> {
        let search = token.filter(|_| device.is_none()).map(|token| ["-t".into(), token.0]);
        let output = Tool::find("blkid")?.args(search.into_iter().flatten()).operands(device).run(cx)?;
        let mut devices = Map::new();
        if output.code != NOTHING_FOUND {
            for (device, tags) in output.checked()?.lines().filter_map(|line| line.split_once(": ")) {
                devices.set(
                    device,
                    split_words(tags)?.iter().filter_map(|it| it.split_once('=')).collect::<Map>(),
                );
            }
        }
        Ok(devices)
    }

    /// Gives the type of the file system on a block device, or of the one that holds a path, or an empty text.
    ///
    /// CLI Example: `salt '*' disk.fstype /dev/sda1`
    #[function("disk.fstype", Reads)]
    fn fstype(cx: &mut Context, device: String) -> Result<Value> {
        if !std::fs::metadata(&device).is_ok_and(|found| found.file_type().is_block_device()) {
            return get_fstype_from_path(cx, device);
        }
        let found = blkid(cx, Some(device), None)?;
        Ok(found.values().find_map(|tags| tags.as_map()?.get_str("TYPE")).cloned().unwrap_or("".into()))
    }

    /// Gives the type of the file system that holds a path, or an empty text.
    ///
    /// CLI Example: `salt '*' disk.get_fstype_from_path /var/log`
    #[function("disk.get_fstype_from_path", Reads)]
    fn get_fstype_from_path(_: &mut Context, path: String) -> Result<Value> {
        let path = Path::new(&path).canonicalize().unwrap_or_default();
        let holders = Mount::all()?.into_iter().filter(|mount| path.starts_with(&mount.point));
        Ok(holders.max_by_key(|mount| mount.point.len()).map(|mount| mount.kind).unwrap_or_default().into())
    }

    /// Makes a file system, which destroys what was on the device. `fat` is 12, 16 or 32.
    ///
    /// CLI Example: `salt '*' disk.format /dev/sdb1 fs_type=xfs`
    #[function("disk.format" | "disk.format_", Changes)]
    fn format(
        cx: &mut Context,
        device: Word,
        #[default_to("ext4")] fs_type: Word,
        inode_size: Option<u64>,
        lazy_itable_init: Option<u64>,
        fat: Option<u64>,
        #[default_to(false)] force: bool,
    ) -> Result<bool> {
        let options = match &*fs_type {
            "ext2" | "ext3" | "ext4" => vec![
                inode_size.map(|size| format!("-i{size}")),
                lazy_itable_init.map(|flag| format!("-Elazy_itable_init={flag}")),
                force.then(|| "-F".into()),
            ],
            "xfs" => vec![inode_size.map(|size| format!("-isize={size}")), force.then(|| "-f".into())],
            "fat" | "vfat" => vec![fat.map(|bits| format!("-F{bits}"))],
            _ => Vec::new(),
        };
        let mkfs = Tool::find(&format!("mkfs.{fs_type}"))?.args(options.into_iter().flatten());
        succeeds(cx, mkfs.args([device]))
    }

    /// Grows an ext2, ext3 or ext4 file system to the size of its device.
    ///
    /// CLI Example: `salt '*' disk.resize2fs /dev/sdb1`
    #[function("disk.resize2fs", Changes)]
    fn resize2fs(cx: &mut Context, device: Word) -> Result<bool> {
        succeeds(cx, Tool::find("resize2fs")?.args([device]))
    }

    /// Erases the signatures of file systems and partition tables on a device.
    ///
    /// CLI Example: `salt '*' disk.wipe /dev/sdb1`
    #[function("disk.wipe", Changes)]
    fn wipe(cx: &mut Context, device: Word) -> Result<bool> {
        succeeds(cx, Tool::find("wipefs")?.args(["-a", &device]))
    }
);

pub fn describe(mount: &Mount, Usage { bytes, .. }: &Usage) -> Map {
    let kibibytes = |bytes: u64| bytes.div_ceil(1024).to_string();
    map! {
        "filesystem" => mount.device.as_str(),
        "1K-blocks" => kibibytes(bytes.total),
        "used" => kibibytes(bytes.used),
        "available" => kibibytes(bytes.available),
        "capacity" => share(*bytes),
    }
}

fn share(amounts: Amounts) -> String {
    amounts.percent_used().map_or("-".into(), |percent| format!("{percent}%"))
}

/// Salt lets more letters through, and cannot read what `df` then prints.
fn listed(letters: &str, function: &str) -> Result<Vec<(Mount, Usage)>> {
    if !letters.chars().all(|letter| "alkPv".contains(letter)) {
        return Err(Error::Execution(format!("Invalid flag passed to {function}")));
    }
    let mut mounts = Mount::all()?;
    mounts.retain(|mount| !(letters.contains('l') && mount.is_remote()));
    Ok(if letters.contains('a') { measure(mounts) } else { distinct(mounts) })
}

fn succeeds(cx: &mut Context, tool: Tool) -> Result<bool> {
    let output = tool.run(cx)?;
    cx.retcode = output.code;
    Ok(output.is_success)
}
