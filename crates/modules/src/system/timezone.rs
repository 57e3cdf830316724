//! `timezone`: the host's zone, and whether its hardware clock keeps UTC.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value};

use super::assignments;
use crate::error::{Error, Result};
use crate::file::{shared, tree, write};
use crate::function::{Context, FromValue, Plan, Report, Word, functions, states};
use crate::process::Tool;
use crate::service::is_systemd_running;

const ZONES: &str = "/usr/share/zoneinfo";
/// What the C library reads. The files that only name the zone are kept in step with it.
const LOCALTIME: &str = "/etc/localtime";
const DEBIAN_NAME: &str = "/etc/timezone";
const SYSCONFIG: &str = "/etc/sysconfig/clock";
/// Red Hat's and SUSE's.
const SYSCONFIG_NAMES: [&str; 2] = ["ZONE", "TIMEZONE"];
/// Its third line is `UTC` or `LOCAL`.
const ADJTIME: &str = "/etc/adjtime";

/// A name that leads nowhere but into [`ZONES`].
struct Zone(String);

functions!(
    /// Gives the name of the host's time zone.
    ///
    /// CLI Example: `salt '*' timezone.get_zone`
    #[function("timezone.get_zone", Reads)]
    fn get_zone(_: &mut Context) -> Result<String> {
        let link = Path::new(LOCALTIME).read_link().unwrap_or_default();
        if let Some((_, name)) = link.to_string_lossy().split_once("zoneinfo/") {
            return Ok(name.into());
        }
        let Some(rules) = shared::read(LOCALTIME)? else { return Ok("UTC".into()) };
        let has_rules =
            |name: &String| std::fs::read(Path::new(ZONES).join(name)).is_ok_and(|it| it == rules);
        if let Some(name) = written_names()?.into_iter().find(has_rules) {
            return Ok(name);
        }
        let files = tree::walk(Path::new(ZONES), None)?.into_iter().filter(|file| file.found.is_file());
        let mut names =
            files.filter_map(|file| Some(file.path.strip_prefix(ZONES).ok()?.to_str()?.to_owned()));
        let name = names.find(|name| name.starts_with(char::is_uppercase) && has_rules(name));
        name.ok_or_else(|| Error::Execution("Unable to determine timezone".into()))
    }

    /// Gives the zone's abbreviation now, such as CET.
    ///
    /// CLI Example: `salt '*' timezone.get_zonecode`
    #[function("timezone.get_zonecode", Reads)]
    fn get_zonecode(cx: &mut Context) -> Result<String> {
        Tool::find("date")?.args(["+%Z"]).run(cx)?.checked()
    }

    /// Gives the zone's offset from UTC now, such as +0100.
    ///
    /// CLI Example: `salt '*' timezone.get_offset`
    #[function("timezone.get_offset", Reads)]
    fn get_offset(cx: &mut Context) -> Result<String> {
        Tool::find("date")?.args(["+%z"]).run(cx)?.checked()
    }

    /// Sets the host's time zone. A daemon that is running may keep the old one until it restarts.
    ///
    /// CLI Example: `salt '*' timezone.set_zone Europe/Paris`
    #[function("timezone.set_zone", Changes)]
    fn set_zone(cx: &mut Context, timezone: Zone) -> Result<bool> {
        timezone.link(cx)?;
        timezone.write_name(cx).map(|()| true)
    }

    /// Says whether the host has this time zone.
    ///
    /// CLI Example: `salt '*' timezone.zone_compare Europe/Paris`
    #[function("timezone.zone_compare", Reads)]
    fn zone_compare(cx: &mut Context, timezone: Zone) -> Result<bool> {
        timezone.is_set(cx)
    }

    /// Says what the hardware clock keeps: UTC or localtime.
    ///
    /// CLI Example: `salt '*' timezone.get_hwclock`
    #[function("timezone.get_hwclock", Reads)]
    fn get_hwclock(_: &mut Context) -> Result<&'static str> {
        let adjtime = shared::read(ADJTIME)?.unwrap_or_default();
        let is_local = shared::lines(&adjtime).nth(2).is_some_and(|line| line.trim_ascii() == b"LOCAL");
        Ok(if is_local { "localtime" } else { "UTC" })
    }

    /// Sets what the hardware clock keeps: UTC or localtime.
    ///
    /// CLI Example: `salt '*' timezone.set_hwclock UTC`
    #[function("timezone.set_hwclock", Changes)]
    fn set_hwclock(cx: &mut Context, clock: String) -> Result<bool> {
        let is_local = clock == "localtime";
        if !is_local && !clock.eq_ignore_ascii_case("UTC") {
            return Err(Error::Invocation("Only 'UTC' and 'localtime' are allowed".into()));
        }
        if !timedatectl(cx, ["set-local-rtc", &is_local.to_string()])? {
            shared::edit(ADJTIME, |old| {
                let old = String::from_utf8_lossy(old.unwrap_or_default());
                let line = |at, default| old.lines().nth(at).unwrap_or(default);
                let kept = if is_local { "LOCAL" } else { "UTC" };
                Ok(format!("{}\n{}\n{kept}\n", line(0, "0.0 0 0.0"), line(1, "0")).into())
            })?;
        }
        Ok(true)
    }
);

states!(
    /// Sets the host's time zone, and has the hardware clock keep UTC. With utc=False, that clock is left as it is.
    #[state("timezone.system")]
    fn system(cx: &mut Context, name: Zone, #[default_to(true)] utc: bool) -> Result<Plan> {
        let (needs_zone, needs_utc) = (!name.is_set(cx)?, utc && get_hwclock(cx)? != "UTC");
        let zone = name.0.clone();
        if !needs_zone && !needs_utc {
            let clock = if utc { format!(", UTC already set to {zone}") } else { String::new() };
            return Ok(Plan::unchanged(format!("Timezone {zone} already set{clock}")));
        }
        let describe = move |of_zone: String, of_clock: &str| {
            let parts = [needs_zone.then_some(&*of_zone), needs_utc.then_some(of_clock)];
            parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
        };
        let predicted = describe(format!("Timezone {zone} needs to be set"), "UTC needs to be set to True");
        Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
            let mut changes = Map::new();
            let mut apply = || {
                if needs_zone {
                    name.link(cx)?;
                    changes.set("timezone", zone.as_str());
                    name.write_name(cx)?;
                }
                if needs_utc {
                    changes.set("utc", set_hwclock(cx, "UTC".into())?);
                }
                Ok::<_, Error>(())
            };
            Ok(match apply() {
                Ok(()) => Report::done(describe(format!("Set timezone {zone}"), "Set UTC to True"), changes),
                Err(error) => Report::failed(format!("Failed to set timezone: {error}"), changes),
            })
        }))
    }
);

impl Zone {
    fn path(&self) -> PathBuf {
        Path::new(ZONES).join(&self.0)
    }

    /// As in Salt, another name of the same rules will do, such as `Etc/UTC` for `UTC`.
    fn is_set(&self, cx: &mut Context) -> Result<bool> {
        let rules = |name: &str| std::fs::read(Path::new(ZONES).join(name)).ok();
        let own = rules(&self.0);
        let is_same = |name: &String| *name == self.0 || (own.is_some() && rules(name) == own);
        Ok(get_zone(cx).is_ok_and(|name| is_same(&name)) && written_names()?.iter().all(is_same))
    }

    fn link(&self, cx: &Context) -> Result<()> {
        let path = self.path();
        if !std::fs::read(&path).is_ok_and(|rules| rules.starts_with(b"TZif")) {
            return Err(Error::Execution(format!("Zone does not exist: {}", path.display())));
        }
        if !timedatectl(cx, ["set-timezone", &self.0])? {
            write::replace_with_link(Path::new(LOCALTIME), |link| std::os::unix::fs::symlink(&path, link))
                .map_err(|error| Error::Execution(format!("Cannot replace {LOCALTIME}: {error}")))?;
        }
        Ok(())
    }

    fn write_name(&self, cx: &Context) -> Result<()> {
        let is_debian = cx.host.grains().get_str("os_family").and_then(Value::as_str) == Some("Debian");
        if is_debian || Path::new(DEBIAN_NAME).is_file() {
            shared::edit(DEBIAN_NAME, |_| Ok(format!("{}\n", self.0).into()))?;
        }
        for name in SYSCONFIG_NAMES {
            if assignments::get(SYSCONFIG, name)?.is_some() {
                assignments::set(SYSCONFIG, name, &self.0)?;
            }
        }
        Ok(())
    }
}

impl FromValue for Zone {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let name = Word::from_value(value)
            .ok()
            .filter(|it| it.split('/').all(|part| !matches!(part, "" | "." | "..")));
        name.map(|name| Self(name.0)).ok_or("that of a time zone, such as Europe/Paris")
    }
}

/// What the distribution's own files call the zone.
fn written_names() -> Result<Vec<String>> {
    let debian = shared::read(DEBIAN_NAME)?.map(|name| String::from_utf8_lossy(&name).trim().to_owned());
    let sysconfig =
        assignments::read(SYSCONFIG)?.into_iter().filter(|(name, _)| SYSCONFIG_NAMES.contains(&&**name));
    Ok(debian.into_iter().chain(sysconfig.map(|(_, zone)| zone)).collect())
}

/// Says whether systemd did it, and so told those who listen. It cannot in many containers.
fn timedatectl(cx: &Context, args: [&str; 2]) -> Result<bool> {
    match Tool::find("timedatectl") {
        Ok(tool) if is_systemd_running() => Ok(tool.args(args).run(cx)?.is_success),
        _ => Ok(false),
    }
}
