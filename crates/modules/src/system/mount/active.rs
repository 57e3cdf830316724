//! What is mounted now.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use brine_value::{Map, map};

use super::escape;
use crate::error::{Error, Result};
use crate::function::Context;
use crate::monitoring::readers::filesystems::Mount;
use crate::process::Tool;

/// The mounts on a folder, with the one on top last.
pub fn stack(name: &str) -> Result<Vec<Mount>> {
    let mut mounts = Mount::all()?;
    // To resolve the path could hang on a server that is gone.
    let is_listed = mounts.iter().any(|mount| mount.point == name);
    let real = if is_listed { name.into() } else { Path::new(name).canonicalize().unwrap_or(name.into()) };
    mounts.retain(|mount| Path::new(&mount.point) == real);
    Ok(mounts)
}

pub fn at(name: &str) -> Result<Option<Mount>> {
    Ok(stack(name)?.pop())
}

impl Mount {
    /// An entry of `mount.active`.
    pub fn describe(&self) -> Map {
        // `/proc/mounts` has the flags of the file system first, and then those of the mount.
        let (access, own) = self.options.split_at(self.options.len().min(1));
        let (flags, others): (Vec<_>, Vec<_>) = (self.super_options.iter().skip(1))
            .partition(|it| matches!(it.as_str(), "sync" | "dirsync" | "mand" | "lazytime" | "seclabel"));
        let access = if self.super_options.first().is_some_and(|it| it == "ro") {
            &self.super_options[..1]
        } else {
            access
        };
        map! {
            "device" => escape(&self.device),
            "alt_device" => self.backing_file().unwrap_or(self.device.clone()),
            "fstype" => self.kind.as_str(),
            "opts" => access.iter().chain(flags).chain(own).chain(others).cloned().collect::<Vec<_>>(),
        }
    }

    /// An entry of `mount.active extended=True`.
    pub fn describe_fully(&self, cx: &Context) -> Result<Map> {
        let (major, minor) = self.numbers.split_once(':').unwrap_or_default();
        let mut fields = self.describe();
        fields.extend(map! {
            "mountid" => self.id.as_str(),
            "parentid" => self.parent_id.as_str(),
            "major" => major,
            "minor" => minor,
            "root" => escape(&self.root),
            "device" => self.device.replace(' ', r"\ "),
            "opts" => self.options.clone(),
            "superopts" => self.super_options.clone(),
            "device_uuid" => tag_of(cx, &self.device, "UUID")?.map(|uuid| uuid.to_lowercase()),
            "device_label" => tag_of(cx, &self.device, "LABEL")?,
        });
        Ok(fields)
    }

    /// Of a loop device.
    fn backing_file(&self) -> Option<String> {
        let number: u32 = self.device.strip_prefix("/dev/loop")?.parse().ok()?;
        let path = std::fs::read_to_string(format!("/sys/block/loop{number}/loop/backing_file")).ok()?;
        Some(path.trim_end().into())
    }

    /// Whether this is a mount of `device`. `None` if it is not, and there is no such device.
    pub fn is_of(&self, cx: &Context, device: &str, is_bind: bool) -> Result<Option<bool>> {
        if is_bind {
            let identity = |path: &str| Path::new(path).metadata().ok().map(|it| (it.dev(), it.ino()));
            return Ok(identity(device).map(|wanted| identity(&self.point) == Some(wanted)));
        }
        // As in `sshfs#host:/srv`, which the kernel lists without its first part.
        let source =
            device.split_once('#').filter(|_| self.kind.starts_with("fuse")).map_or(device, |it| it.1);
        if [device, source].iter().any(|it| it.trim_end_matches('/') == self.device.trim_end_matches('/')) {
            return Ok(Some(true));
        }
        let paths = match device {
            _ if is_tag(device) => devices_with(cx, device)?,
            _ if device.starts_with('/') && !device.starts_with("//") => vec![device.into()],
            _ => return Ok(Some(false)),
        };
        let mut verdict = None;
        for path in paths.iter().filter(|path| Path::new(path).exists()) {
            // Any member of a btrfs may stand for it.
            let is_member = || Ok::<_, Error>(tag_of(cx, path, "UUID")? == tag_of(cx, &self.device, "UUID")?);
            verdict = verdict.max(Some(self.is_at(path) || (self.kind == "btrfs" && is_member()?)));
        }
        Ok(verdict)
    }

    fn is_at(&self, path: &str) -> bool {
        let real = |path: &str| Path::new(path).canonicalize().ok();
        let numbers = block_device(path).map(|it| format!("{}:{}", libc::major(it), libc::minor(it)));
        numbers.is_some_and(|numbers| numbers == self.numbers)
            || [Some(self.device.clone()), self.backing_file()]
                .iter()
                .flatten()
                .any(|own| real(own) == real(path))
    }
}

fn block_device(path: &str) -> Option<u64> {
    Path::new(path).metadata().ok().filter(|it| it.file_type().is_block_device()).map(|it| it.rdev())
}

pub fn is_tag(device: &str) -> bool {
    let name = device.split_once('=').map(|(name, _)| name.to_uppercase());
    name.is_some_and(|name| ["UUID", "LABEL", "PARTUUID", "PARTLABEL"].contains(&name.as_str()))
}

/// Those with a tag such as `LABEL=data`.
pub fn devices_with(cx: &Context, tag: &str) -> Result<Vec<String>> {
    let found = Tool::find("blkid")?.args(["-o", "device", "-t", &tag.replace('"', "")]).run(cx)?;
    Ok(found.stdout.lines().map(String::from).collect())
}

/// The value of a tag such as `UUID`.
pub fn tag_of(cx: &Context, device: &str, tag: &str) -> Result<Option<String>> {
    let is_device = device.starts_with('/') && !device.starts_with("//");
    let Some(blkid) = Tool::find("blkid").ok().filter(|_| is_device) else { return Ok(None) };
    let found = blkid.args(["-o", "value", "-s", tag]).operands([device]).run(cx)?;
    Ok(Some(found.stdout).filter(|value| !value.is_empty()))
}
