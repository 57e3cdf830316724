//! The `mount` functions for file systems.

use std::path::Path;

use brine_value::{Map, Value};

use super::fstab::{self, Entry, Listing, MatchOn};
use super::options::Options;
use super::{Field, Mount, Mounting, active, escape, make_folder, mount_listed, unmount};
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, argument_group, functions};
use crate::process::Tool;

argument_group!(
    pub struct Manner {
        #[default_to(false)]
        mkmnt: bool,
        #[default_to("")]
        fstype: String,
        #[default_to("defaults")]
        opts: Options,
        user: Option<String>,
    }
);

/// Salt's `util`, of which only `mount` is supported.
struct Utility;

functions!(
    /// Gives what is mounted, by folder. `extended` adds ids, the file system's own options, its UUID and label.
    ///
    /// CLI Example: `salt '*' mount.active`
    #[function("mount.active", Reads)]
    fn list(cx: &mut Context, #[default_to(false)] extended: bool) -> Result<Map> {
        let describe = |mount: Mount| {
            Ok((escape(&mount.point), if extended { mount.describe_fully(cx)? } else { mount.describe() }))
        };
        Mount::all()?.into_iter().map(describe).collect()
    }

    /// Says whether something is mounted on a folder.
    ///
    /// CLI Example: `salt '*' mount.is_mounted /srv`
    #[function("mount.is_mounted", Reads)]
    fn is_mounted(_: &mut Context, name: Field) -> Result<bool> {
        Ok(active::at(name.folder())?.is_some())
    }

    /// Gives the mount point that a path is under.
    ///
    /// CLI Example: `salt '*' mount.get_mount_from_path /var/log`
    #[function("mount.get_mount_from_path", Reads)]
    fn get_mount_from_path(_: &mut Context, path: String) -> Result<String> {
        let path = std::path::absolute(path)?;
        let real = path.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        let above = Mount::all()?.into_iter().map(|mount| mount.point).filter(|name| real.starts_with(name));
        Ok(above.max_by_key(String::len).unwrap_or("/".into()))
    }

    /// Gives the device that a path is on.
    ///
    /// CLI Example: `salt '*' mount.get_device_from_path /var/log`
    #[function("mount.get_device_from_path", Reads)]
    fn get_device_from_path(cx: &mut Context, path: String) -> Result<Option<String>> {
        Ok(active::at(&get_mount_from_path(cx, path)?)?.map(|mount| mount.device))
    }

    /// Mounts a device on a folder, or without one what /etc/fstab has for it. Gives True, or why it failed.
    ///
    /// mkmnt: True makes a missing folder.
    ///
    /// CLI Example: `salt '*' mount.mount /mnt/data /dev/sdb1 mkmnt=True fstype=ext4`
    #[function("mount.mount", Changes)]
    fn mount(
        cx: &mut Context,
        name: Field,
        #[default_to(false)] device: Value,
        manner: Manner,
        #[default_to("mount")] _util: Utility,
    ) -> Result<Value> {
        let device = device.is_truthy().then(|| Field::from_value(device)).transpose();
        let device = device.map_err(|expected| Error::Invocation(format!("device must be {expected}")))?;
        if manner.mkmnt && !Path::new(&*name).exists() {
            make_folder(&name, manner.user.as_deref())?;
        }
        let complaint = match device {
            Some(device) => manner.of(&name, &device).mount(cx)?,
            None => mount_listed(cx, &name, fstab::PATH, manner.user.as_deref())?,
        };
        Ok(verdict(cx, complaint))
    }

    /// Gives a mount new options, or mounts it if it is not mounted. Gives True, or why it failed.
    ///
    /// CLI Example: `salt '*' mount.remount /mnt/data /dev/sdb1 opts=ro`
    #[function("mount.remount", Changes)]
    fn remount(cx: &mut Context, name: Field, device: Field, manner: Manner) -> Result<Value> {
        if active::at(name.folder())?.is_none() {
            return mount(cx, name, device.0.into(), manner, Utility);
        }
        let complaint = manner.of(&name, &device).remount(cx)?;
        Ok(verdict(cx, complaint))
    }

    /// Unmounts a folder; with `device`, only if that is what is mounted there. Gives True, or why it failed.
    ///
    /// lazy: True detaches it even while it is in use.
    ///
    /// CLI Example: `salt '*' mount.umount /mnt/data`
    #[function("mount.umount", Changes)]
    fn umount(
        cx: &mut Context,
        name: Field,
        device: Option<Field>,
        user: Option<String>,
        #[default_to("mount")] _util: Utility,
        #[default_to(false)] lazy: bool,
    ) -> Result<Value> {
        let Some(mount) = active::at(name.folder())? else {
            return Ok(format!("{name} does not have anything mounted").into());
        };
        let complaint = match super::unmounted::mismatch(cx, &mount, device.as_deref())? {
            None => unmount(cx, &mount.point, user.as_deref(), lazy)?,
            mismatch => mismatch,
        };
        Ok(verdict(cx, complaint))
    }

    /// Gives the entries of an fstab, by folder.
    ///
    /// CLI Example: `salt '*' mount.fstab`
    #[function("mount.fstab", Reads)]
    fn read_fstab(_: &mut Context, #[default_to(fstab::PATH)] config: String) -> Result<Map> {
        fstab::describe(&config)
    }

    /// Adds or corrects an entry of an fstab. Gives `new`, `change` or `present`.
    ///
    /// match_on: the fields that make a line the one to correct; `auto` is the device, or for tmpfs, NFS and the
    /// like the name.
    /// not_change: True leaves such a line as it is.
    ///
    /// CLI Example: `salt '*' mount.set_fstab /mnt/data /dev/sdb1 ext4`
    #[function("mount.set_fstab", Changes)]
    fn set_fstab(
        _: &mut Context,
        name: Field,
        device: Field,
        fstype: Field,
        #[default_to("defaults")] opts: Options,
        #[default_to(0)] dump: u64,
        #[default_to(0)] pass_num: u64,
        #[default_to(fstab::PATH)] config: String,
        #[default_to(false)] test: bool,
        #[default_to("auto")] match_on: MatchOn,
        #[default_to(false)] not_change: bool,
    ) -> Result<&'static str> {
        let entry = Entry::new(&device, &name, &fstype, &opts, [dump, pass_num]);
        let listing = Listing { entry, path: config, match_on, keeps_existing: not_change };
        Ok(if test { listing.pending()? } else { listing.save()? }.word())
    }

    /// Removes the entry of an fstab for a folder and a device.
    ///
    /// CLI Example: `salt '*' mount.rm_fstab /mnt/data /dev/sdb1`
    #[function("mount.rm_fstab", Changes)]
    fn rm_fstab(
        _: &mut Context,
        name: Field,
        device: Option<Field>,
        #[default_to(fstab::PATH)] config: String,
    ) -> Result<bool> {
        fs_err::metadata(&config)?;
        fstab::remove(&config, &name, device.as_deref()).map(|_| true)
    }

    /// Says whether a program is linked with libfuse.
    ///
    /// CLI Example: `salt '*' mount.is_fuse_exec sshfs`
    #[function("mount.is_fuse_exec", Changes)]
    fn is_fuse_exec(cx: &mut Context, cmd: String) -> Result<bool> {
        let Some(program) = which::find(&cmd) else { return Ok(false) };
        Ok(Tool::find("ldd")?.operands([program]).run(cx)?.stdout.contains("libfuse"))
    }
);

impl Manner {
    fn of<'a>(&'a self, name: &'a str, device: &'a str) -> Mounting<'a> {
        Mounting { name, device, fstype: &self.fstype, options: &self.opts.0, user: self.user.as_deref() }
    }
}

impl FromValue for Utility {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        (value.as_str() == Some("mount")).then_some(Self).ok_or("mount: Brine supports no other")
    }
}

fn verdict(cx: &mut Context, complaint: Option<String>) -> Value {
    cx.retcode = complaint.is_some().into();
    complaint.map_or(true.into(), Value::from)
}
