//! Swap devices and files.

use std::path::Path;

use brine_value::{Map, Value, map};

use super::fstab::{self, Entry, Listing, MatchOn};
use super::options::Options;
use super::{Field, active, unescape};
use crate::error::{Error, Result};
use crate::file::outcome::change;
use crate::file::shared;
use crate::function::{Context, Plan, Report, functions, states};
use crate::process::Tool;

functions!(
    /// Gives each active swap with its type, priority, and size and use in KiB.
    ///
    /// CLI Example: `salt '*' mount.swaps`
    #[function("mount.swaps", Reads)]
    fn swaps(_: &mut Context) -> Result<Map> {
        let table = shared::read("/proc/swaps")?.unwrap_or_default();
        let describe = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, kind, size, used, priority] => Some((
                name.to_owned(),
                map! { "type" => kind, "size" => size, "used" => used, "priority" => priority },
            )),
            _ => None,
        };
        Ok(String::from_utf8_lossy(&table).lines().skip(1).filter_map(describe).collect())
    }

    /// Activates a swap. Gives its figures as `stats`, and whether it was inactive as `new`.
    ///
    /// CLI Example: `salt '*' mount.swapon /swapfile`
    #[function("mount.swapon", Changes)]
    fn swapon(cx: &mut Context, name: Field, priority: Option<i32>) -> Result<Map> {
        let (stats, is_new) = match stats(cx, &name)? {
            Some(stats) => (stats, false),
            None => (activate(cx, &name, priority)?, true),
        };
        Ok(map! { "stats" => stats, "new" => is_new })
    }

    /// Deactivates a swap, and says whether that worked. Gives None if it was not active.
    ///
    /// CLI Example: `salt '*' mount.swapoff /swapfile`
    #[function("mount.swapoff", Changes)]
    fn swapoff(cx: &mut Context, name: Field) -> Result<Option<bool>> {
        if stats(cx, &name)?.is_none() {
            return Ok(None);
        }
        Ok(Some(Tool::find("swapoff")?.operands([&*name]).run(cx)?.is_success))
    }
);

states!(
    /// Activates a swap device or file, and unless persist=False lists it in the fstab.
    #[state("mount.swap")]
    fn swap(
        cx: &mut Context,
        name: Field,
        #[default_to(true)] persist: bool,
        #[default_to(fstab::PATH)] config: String,
    ) -> Result<Plan> {
        let is_active = stats(cx, &name)?.is_some();
        // An entry under any name of the device will do, and keeps its options.
        let (mut needs_entry, own_path) = (persist, real_path(cx, &name)?);
        for entry in fstab::read(&config)?.iter().filter(|entry| persist && entry.fstype() == "swap") {
            needs_entry &= real_path(cx, entry.device())? != own_path;
        }
        let entry = Entry::new(&name, "none", "swap", &Options(vec!["defaults".into()]), [0, 0]);
        let listing = needs_entry.then_some(Listing {
            entry,
            path: config,
            match_on: MatchOn::AUTO,
            keeps_existing: false,
        });
        let predicted = match listing.as_ref().map(Listing::pending).transpose()? {
            _ if !is_active => format!("Swap {name} is set to be activated"),
            Some(_) => format!("Swap {name} is set to be added to the fstab and to be activated"),
            None => return Ok(Plan::unchanged(format!("Swap {name} already active"))),
        };
        Ok(change(Report::pending(predicted, Map::new()), move |cx, changes| {
            let mut comment =
                format!("Swap {name} {}", if is_active { "already active" } else { "activated" });
            if !is_active {
                *changes = activate(cx, &name, None)?;
            }
            if let Some(listing) = listing {
                listing.save()?.report(&mut comment, changes);
            }
            Ok(comment)
        }))
    }
);

fn activate(cx: &mut Context, name: &str, priority: Option<i32>) -> Result<Map> {
    let swapon = Tool::find("swapon")?.args(priority.iter().flat_map(|it| ["-p".into(), it.to_string()]));
    let said = swapon.operands([name]).run(cx)?.stderr;
    stats(cx, name)?.ok_or_else(|| Error::Execution(format!("Swap {name} failed to activate: {said}")))
}

/// `None` if it is not active.
fn stats(cx: &mut Context, name: &str) -> Result<Option<Map>> {
    let path = real_path(cx, name)?;
    let is_ours = |(listed, _): &(Value, Value)| unescape(&listed.to_string()) == path;
    Ok(swaps(cx)?.into_iter().find(is_ours).and_then(|(_, stats)| stats.as_map().cloned()))
}

fn real_path(cx: &Context, name: &str) -> Result<String> {
    let tagged = if active::is_tag(name) { active::devices_with(cx, name)?.pop() } else { None };
    let path = tagged.unwrap_or(name.into());
    Ok(Path::new(&path).canonicalize().map_or(path, |real| real.to_string_lossy().into()))
}
