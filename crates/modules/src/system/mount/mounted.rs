//! `mount.mounted`.

use std::path::Path;

use brine_render::regex::{Flags, Regex};
use brine_value::Map;

use super::fstab::{self, Change, Entry, Listing, MatchOn};
use super::options::{self, Hints, Options};
use super::{Field, Mounting, make_folder, unmount};
use super::{Mount, active};
use crate::error::{Error, Result};
use crate::file::outcome::change;
use crate::function::{Context, Keywords, Plan, Report, argument_group, states};

const ALREADY_MOUNTED: &str = "Target was already mounted";

argument_group!(
    pub struct Wanted {
        name: Field,
        device: Field,
        fstype: Field,
        #[default_to(false)]
        mkmnt: bool,
        #[default_to("defaults")]
        opts: Options,
        #[default_to(0)]
        dump: u64,
        #[default_to(0)]
        pass_num: u64,
        #[default_to(fstab::PATH)]
        config: String,
        #[default_to(true)]
        persist: bool,
        #[default_to(true)]
        mount: bool,
        user: Option<String>,
        device_name_regex: Option<Vec<String>>,
        hints: Hints,
        // With it, Salt writes other options to the fstab on the second run than on the first.
        _bind_mount_copy_active_opts: Option<bool>,
    }
);

enum Step {
    /// With the comment.
    Nothing(String),
    MakeFolder,
    Mount,
    /// With the options that differ.
    Remount(String),
    /// With the device that is mounted instead.
    Replace(String),
}

states!(
    /// Mounts a device on the folder `name`, and lists it in the fstab. Other options bring a remount.
    ///
    /// mkmnt: True makes a missing folder.
    /// persist, mount: False leaves out the fstab, or the mounting.
    /// match_on: as for `mount.set_fstab`.
    /// device_name_regex: patterns of other devices that may stay mounted there.
    /// hidden_opts, extra_mount_*: options that the kernel does not list, or spells otherwise.
    #[state("mount.mounted")]
    fn mounted(cx: &mut Context, wanted: Wanted, #[default_to("auto")] match_on: MatchOn) -> Result<Plan> {
        let Wanted { name, device, fstype, opts, dump, pass_num, config, .. } = &wanted;
        let entry = Entry::new(device, name.folder(), fstype, opts, [*dump, *pass_num]);
        let listing =
            wanted.persist.then(|| Listing { entry, path: config.clone(), match_on, keeps_existing: false });
        let step = wanted.step(cx)?;
        let predicted = wanted.predict(&step, listing.as_ref().map(Listing::pending).transpose()?);
        Ok(change(predicted, move |cx, changes| {
            let mut comment = wanted.take(cx, step, changes)?;
            if let Some(listing) = listing {
                listing.save()?.report(&mut comment, changes);
            }
            Ok(comment)
        }))
    }

    /// Remounts the file system of a `mount.mounted`, after a change in a state that it watches.
    #[state("mount.mod_watch")]
    fn mod_watch(
        _: &mut Context,
        name: Field,
        sfun: String,
        device: Option<Field>,
        fstype: Option<Field>,
        #[default_to("defaults")] opts: Options,
        #[default_to(true)] mount: bool,
        user: Option<String>,
        _others: Keywords,
    ) -> Result<Plan> {
        let Some((device, fstype)) = device.zip(fstype).filter(|_| sfun == "mounted") else {
            return Ok(Plan::unchanged(format!("Watch not supported in {sfun} at this time")));
        };
        if !mount && active::at(name.folder())?.is_none() {
            return Ok(Plan::unchanged(format!("{name} not mounted")));
        }
        Ok(Plan::change(Report::pending(format!("{name} would be remounted"), Map::new()), move |cx| {
            let mounting = Mounting {
                name: &name,
                device: &device,
                fstype: &fstype,
                options: &opts.0,
                user: user.as_deref(),
            };
            Ok(match mounting.remount(cx)? {
                None => Report::done(format!("{name} remounted"), Map::new()),
                Some(complaint) => {
                    Report::failed(format!("{name} failed to remount: {complaint}"), Map::new())
                }
            })
        }))
    }
);

impl Wanted {
    fn step(&self, cx: &Context) -> Result<Step> {
        let name = self.name.folder();
        Ok(match active::at(name)? {
            Some(mount) if self.mount => self.compare(cx, &mount)?,
            Some(_) => Step::Nothing(String::new()),
            None if self.mount => Step::Mount,
            None if Path::new(name).exists() => Step::Nothing(format!("{name} not mounted")),
            None if self.mkmnt => Step::MakeFolder,
            None => Step::Nothing(format!("{name} not present and not mounted")),
        })
    }

    fn compare(&self, cx: &Context, mount: &Mount) -> Result<Step> {
        let (mut comment, verdict) =
            (ALREADY_MOUNTED.into(), mount.is_of(cx, &self.device, self.opts.is_bind())?);
        if verdict != Some(true) {
            let mut is_allowed = false;
            for pattern in self.device_name_regex.iter().flatten() {
                is_allowed |= Regex::new(pattern, Flags::NONE)?.match_start(&mount.device)?.is_some();
            }
            if !is_allowed {
                return Ok(Step::Replace(mount.device.clone()));
            }
            comment = format!(
                "An umount will not be forced because device matched device_name_regex: {}",
                mount.device
            );
        }
        let applied = options::recall(cx, self.name.folder())?;
        // Salt's entry for a bind mount has the options of the file system under it, which are not to be dropped.
        let listed =
            if self.persist && !self.opts.is_bind() { fstab::read(&self.config)? } else { Vec::new() };
        let listed = listed.iter().rfind(|entry| entry.is_for(self.name.folder(), Some(&self.device)));
        let earlier = self.hints.visible(listed.into_iter().flat_map(Entry::options), &self.fstype);
        Ok(
            match options::differences(
                mount,
                &self.visible_options(),
                &applied,
                &[earlier, applied.clone()].concat(),
            ) {
                changed if changed.is_empty() => Step::Nothing(comment),
                changed => Step::Remount(changed.join(",")),
            },
        )
    }

    fn visible_options(&self) -> Vec<String> {
        self.hints.visible(self.opts.0.iter().map(String::as_str), &self.fstype)
    }

    fn predict(&self, step: &Step, listing: Option<Change>) -> Report {
        let name = self.name.folder();
        let exists = || Path::new(name).exists();
        let mut comment = match step {
            Step::Nothing(comment) if self.mount || comment.is_empty() => comment.clone(),
            Step::Nothing(_) if exists() => format!("{name} would not be mounted"),
            Step::Nothing(_) => format!("{name} does not exist and would neither be created nor mounted"),
            Step::MakeFolder => format!("{name} would be created, but not mounted"),
            Step::Mount if exists() => format!("{name} would be mounted"),
            Step::Mount if self.mkmnt => format!("{name} would be created and mounted"),
            Step::Mount => format!("{name} does not exist and would not be created"),
            Step::Remount(changed) => format!("Remount would be forced because options ({changed}) changed"),
            Step::Replace(_) => {
                format!(
                    "An umount would have been forced because devices do not match.  Watched: {}",
                    self.device
                )
            }
        };
        let to_write = "needs to be written to the fstab in order to be made persistent";
        match listing {
            _ if matches!(step, Step::Mount | Step::Remount(_)) => {}
            Some(Change::New) if self.mount => comment += &format!(". {name} is mounted, but {to_write}."),
            Some(Change::New) => comment += &format!(". {name} {to_write}."),
            Some(Change::Update) if self.mount => {
                comment += &format!(". {name} is mounted, but its fstab entry must be updated.");
            }
            Some(Change::Update) => comment += &format!(". The {name} fstab entry must be updated."),
            Some(Change::Present) => Change::Present.report(&mut comment, &mut Map::new()),
            None => {}
        }
        let is_settled = matches!(step, Step::Nothing(_)) && listing.is_none_or(|it| it == Change::Present);
        Report { result: is_settled.then_some(true), ..Report::pending(comment, Map::new()) }
    }

    /// Gives the comment.
    fn take(&self, cx: &Context, step: Step, changes: &mut Map) -> Result<String> {
        let (name, user) = (self.name.folder(), self.user.as_deref());
        let mounting =
            Mounting { name, device: &self.device, fstype: &self.fstype, options: &self.opts.0, user };
        let comment = match step {
            Step::Nothing(comment) => return Ok(comment),
            Step::MakeFolder => {
                make_folder(name, user)?;
                changes.set("mkmnt", true);
                return Ok(format!("{name} was created, not mounted"));
            }
            Step::Remount(changed) => {
                self.renew(cx, &mounting, &changed, changes)?;
                ALREADY_MOUNTED
            }
            Step::Replace(current) => {
                self.displace(cx, &current, changes)?;
                self.attach(cx, &mounting, changes)?
            }
            Step::Mount => self.attach(cx, &mounting, changes)?,
        };
        options::remember(cx, name, &self.visible_options())?;
        Ok(comment.into())
    }

    fn attach(&self, cx: &Context, mounting: &Mounting, changes: &mut Map) -> Result<&'static str> {
        let is_new = !Path::new(mounting.name).exists();
        if is_new {
            succeed((!self.mkmnt).then(|| "Mount directory is not present".into()))?;
            make_folder(mounting.name, mounting.user)?;
        }
        // With `nofail`, a missing device is no error to `mount`.
        let complaint = match mounting.mount(cx)? {
            None if active::at(mounting.name)?.is_none() => Some(format!("{} was not mounted", self.device)),
            complaint => complaint,
        };
        changes.extend((is_new && complaint.is_some()).then(|| ("mkmnt".into(), true.into())));
        succeed(complaint)?;
        changes.set("mount", true);
        Ok("Target was successfully mounted")
    }

    fn renew(&self, cx: &Context, mounting: &Mounting, changed: &str, changes: &mut Map) -> Result<()> {
        let (name, reason) = (mounting.name, format!("options ({changed}) changed"));
        // These cannot change their options while they are mounted.
        if !matches!(&*self.fstype, "nfs" | "cvfs") && !self.fstype.starts_with("fuse") {
            succeed(mounting.remount(cx)?)?;
            changes.set("umount", format!("Forced remount because {reason}"));
            return Ok(());
        }
        let mut action = "unmount and mount because";
        if unmount(cx, name, mounting.user, false)?.is_some() {
            succeed(
                unmount(cx, name, mounting.user, true)?.map(|it| format!("Unable to unmount {name}: {it}.")),
            )?;
            action = "a lazy unmount and mount because the previous unmount failed and because the";
        }
        changes.set("umount", format!("Forced {action} {reason}"));
        succeed(mounting.mount(cx)?)
    }

    /// Nothing is unmounted for the sake of a device that does not exist.
    fn displace(&self, cx: &Context, current: &str, changes: &mut Map) -> Result<()> {
        let (name, device) = (self.name.folder(), &self.device);
        if let Some(mount) = active::at(name)? {
            let is_missing = mount.is_of(cx, device, self.opts.is_bind())?.is_none();
            succeed(
                is_missing.then(|| format!("Unable to find the device {device}, so {current} stays mounted")),
            )?;
            succeed(
                unmount(cx, name, self.user.as_deref(), false)?.map(|it| format!("Unable to unmount: {it}")),
            )?;
        }
        changes.set(
            "umount",
            format!("Forced unmount because devices don't match. Wanted: {device}, current: {current}"),
        );
        Ok(())
    }
}

fn succeed(complaint: Option<String>) -> Result<()> {
    complaint.map_or(Ok(()), |complaint| Err(Error::Execution(complaint)))
}
