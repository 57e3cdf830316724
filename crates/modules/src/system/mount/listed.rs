//! The states that are about an entry of the fstab.

use brine_value::{Map, Value, map};

use super::fstab::{self, Change, Entry, Listing, MatchOn};
use super::options::Options;
use super::{Field, active, mount_listed};
use crate::error::{Error, Result};
use crate::file::outcome::change;
use crate::function::{Context, Plan, Report, states};

states!(
    /// Lists the device `name` in the fstab, for the folder `fs_file`, and mounts it if the entry is new.
    ///
    /// mount_by: names the device by its device, label, uuid, partlabel or partuuid.
    /// mount: False leaves a new entry unmounted.
    /// match_on, not_change: as for `mount.set_fstab`.
    #[state("mount.fstab_present")]
    fn fstab_present(
        cx: &mut Context,
        name: Field,
        fs_file: Field,
        fs_vfstype: Field,
        #[default_to("defaults")] fs_mntops: Options,
        #[default_to(0)] fs_freq: u64,
        #[default_to(0)] fs_passno: u64,
        mount_by: Option<String>,
        #[default_to(fstab::PATH)] config: String,
        #[default_to(true)] mount: bool,
        #[default_to("auto")] match_on: MatchOn,
        #[default_to(false)] not_change: bool,
        // It has no effect in Salt either, but on AIX.
        _fs_mount: Option<Value>,
    ) -> Result<Plan> {
        let folder = fs_file.folder().to_owned();
        let entry =
            Entry::new(&spell(cx, &name, mount_by)?, &folder, &fs_vfstype, &fs_mntops, [fs_freq, fs_passno]);
        let listing = Listing { entry, path: config.clone(), match_on, keeps_existing: not_change };
        let should_mount = mount && &*fs_vfstype != "swap" && active::at(&folder)?.is_none();
        let pending = |comment| Report::pending(comment, Map::new());
        let predicted = match listing.pending()? {
            Change::Present => Report::done(format!("{folder} entry is already in {config}."), Map::new()),
            Change::Update => pending(format!("{folder} entry will be updated in {config}.")),
            Change::New if should_mount => {
                pending(format!("{folder} entry will be written in {config}.\nWill mount {name} on {folder}"))
            }
            Change::New => pending(format!("{folder} entry will be written in {config}.")),
        };
        Ok(change(predicted, move |cx, changes| {
            let made = listing.save()?;
            changes.extend((made != Change::Present).then(|| ("persist".into(), made.word().into())));
            let comment = |what| format!("{folder} entry {what} in {config}.");
            match made {
                Change::Present => Ok(comment("was already")),
                Change::Update => Ok(comment("updated")),
                Change::New if !should_mount => Ok(comment("added")),
                Change::New => match mount_listed(cx, &folder, &config, None)? {
                    None => Ok(format!("{}\nMounted {name} on {folder}", comment("added"))),
                    Some(complaint) => {
                        let reason = complaint.trim_start_matches("mount:");
                        Err(Error::Execution(format!("{}\nError while mounting {reason}", comment("added"))))
                    }
                },
            }
        }))
    }

    /// Removes the entry of the fstab for the device `name` and the folder `fs_file`. It unmounts nothing.
    #[state("mount.fstab_absent")]
    fn fstab_absent(
        cx: &mut Context,
        name: Field,
        fs_file: Field,
        mount_by: Option<String>,
        #[default_to(fstab::PATH)] config: String,
    ) -> Result<Plan> {
        let (folder, entries) = (fs_file.folder().to_owned(), fstab::read(&config)?);
        let is_listed = |device| entries.iter().any(|entry| entry.is_for(&folder, device));
        // A device that is gone cannot be looked up, and need not be once its entry is gone too.
        let device = if is_listed(None) { spell(cx, &name, mount_by)? } else { name.0 };
        if !is_listed(Some(&device)) {
            return Ok(Plan::unchanged(format!("{folder} entry is already missing in {config}.")));
        }
        let predicted = Report::pending(format!("{folder} entry will be removed from {config}."), Map::new());
        Ok(Plan::change(predicted, move |_| {
            fstab::remove(&config, &folder, Some(&device))?;
            Ok(Report::done(
                format!("{folder} entry removed from {config}."),
                map! { "persist" => "removed" },
            ))
        }))
    }
);

/// The device, by its path or by one of its tags.
fn spell(cx: &Context, device: &str, mount_by: Option<String>) -> Result<String> {
    let Some(kind) = mount_by.filter(|kind| !kind.is_empty()) else { return Ok(device.into()) };
    let tag = kind.to_uppercase();
    if device.starts_with(&format!("{tag}=")) {
        return Ok(device.into());
    }
    let mut paths =
        if active::is_tag(device) { active::devices_with(cx, device)? } else { vec![device.into()] };
    let spelt = match paths.pop().filter(|_| paths.is_empty()) {
        Some(path) if tag != "DEVICE" => {
            active::tag_of(cx, &path, &tag)?.map(|value| format!("{tag}={value}"))
        }
        path => path,
    };
    spelt.ok_or_else(|| Error::Execution(format!("Device {device} cannot be converted to {kind}")))
}
