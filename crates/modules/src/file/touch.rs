//! `file.touch`.

use std::os::unix::fs::MetadataExt;

use brine_value::{Map, map};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::access::Access;
use super::outcome::{change, refuse};
use super::path::Name;
use super::tree;
use crate::error::Result;
use crate::function::{Context, Plan, Report, functions, states};

states!(
    /// Creates an empty file, or sets the times of one that exists. A time that is not given is now.
    #[state("file.touch")]
    fn touch(
        _: &mut Context,
        name: Name,
        atime: Option<u64>,
        mtime: Option<u64>,
        #[default_to(false)] makedirs: bool,
    ) -> Result<Plan> {
        name.require_absolute()?;
        let (key, predicted, comment) = match name.metadata() {
            Err(_) => {
                ("new", format!("File {name} is set to be created"), format!("Created empty file {name}"))
            }
            Ok(found) => {
                let is_right =
                    |given: Option<u64>, actual: i64| given.is_none_or(|time| time as i64 == actual);
                if atime.or(mtime).is_some()
                    && is_right(atime, found.atime())
                    && is_right(mtime, found.mtime())
                {
                    return Ok(Plan::Settled(Report::done(
                        format!("File {name} exists and has the correct times"),
                        Map::new(),
                    )));
                }
                let kind = if found.is_dir() { "directory" } else { "file" };
                (
                    "touched",
                    format!("Times set to be updated on file {name}"),
                    format!("Updated times on {kind} {name}"),
                )
            }
        };
        Ok(change(Report::pending(predicted, map! { key => name.as_str() }), move |_, changes| {
            if !name.has_folder() && !makedirs {
                refuse!("Directory not present to touch file {name}");
            }
            tree::make_folders(name.folder().as_ref(), &Access::default())?;
            set_times(&name, atime, mtime)?;
            changes.set(key, name.as_str());
            Ok(comment)
        }))
    }
);

functions!(
    /// Creates an empty file, or sets the times of one that exists, in seconds since 1970.
    ///
    /// CLI Example: `salt '*' file.touch /var/run/app.stamp`
    #[function("file.touch", Changes)]
    fn touch_now(_: &mut Context, name: Name, atime: Option<u64>, mtime: Option<u64>) -> Result<bool> {
        set_times(&name, atime, mtime).map(|()| true)
    }
);

fn set_times(name: &Name, atime: Option<u64>, mtime: Option<u64>) -> Result<()> {
    if !name.exists() {
        fs_err::OpenOptions::new().append(true).create(true).open(name.as_str())?;
    }
    let [atime, mtime] =
        [atime, mtime].map(|time| time.map_or(TimeSpec::UTIME_NOW, |time| TimeSpec::new(time as _, 0)));
    match utimensat(nix::fcntl::AT_FDCWD, name.as_str(), &atime, &mtime, UtimensatFlags::FollowSymlink) {
        Ok(()) => Ok(()),
        Err(error) => refuse!("Failed to set the times of {name}: {}", error.desc()),
    }
}
