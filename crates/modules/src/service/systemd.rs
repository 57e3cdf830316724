//! Units of a running systemd, through `systemctl`.

use std::collections::BTreeMap;
use std::path::Path;

use nix::unistd::Uid;

use super::{Action, Init, Name, is_systemd_installed, sysv};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::{Output, Tool};

const UNIT_TYPES: [&str; 11] = [
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "slice",
    "scope",
];
const LOCAL_UNITS: &str = "/etc/systemd/system";
const RUNTIME_UNITS: &str = "/run/systemd/system";

pub struct Systemd;

/// What systemd knows of one unit.
struct Unit {
    /// Its own name, if it was asked for by an alias.
    id: String,
    exists: bool,
    is_active: bool,
    /// It is starting, or waits to be started again after a crash.
    is_activating: bool,
    /// Its file is new or has changed since systemd last read it.
    is_stale: bool,
}

impl Init for Systemd {
    fn list(&self, cx: &Context) -> Result<BTreeMap<String, Option<bool>>> {
        let mut services = sysv::SysV.list(cx)?;
        for (name, state) in unit_files(cx)? {
            let is_enabled = services.entry(name).or_default();
            match state.as_str() {
                // A unit that stands for an init script is enabled by the script's links.
                "generated" => {}
                "enabled" | "disabled" => *is_enabled = Some(state == "enabled"),
                _ => *is_enabled = None,
            }
        }
        Ok(services)
    }

    fn exists(&self, cx: &Context, name: &Name) -> Result<bool> {
        Ok(current(cx, name)?.exists)
    }

    fn is_running(&self, cx: &Context, name: &Name, _: Option<&str>) -> Result<bool> {
        Ok(current(cx, name)?.is_active)
    }

    fn is_starting(&self, cx: &Context, name: &Name) -> Result<bool> {
        Ok(show(cx, name)?.is_activating)
    }

    fn is_enabled(&self, cx: &Context, name: &Name) -> Result<bool> {
        let answer = ask_if_enabled(cx, name)?;
        Ok(if answer.stdout == "alias" { ask_if_enabled(cx, &Name(show(cx, name)?.id))? } else { answer }
            .is_success)
    }

    fn act(&self, cx: &Context, name: &Name, action: Action, no_block: bool) -> Result<Option<String>> {
        let unit = current(cx, name)?;
        let is_own = is_within(&std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default(), &unit.id);
        // The rest of the job may take longer than a stopping node waits. Other users get systemd's refusal now.
        if is_own && matches!(action, Action::Restart | Action::FullRestart) && Uid::effective().is_root() {
            cx.control.unit_to_restart.get_or_init(|| unit.id);
            return Ok(None);
        }
        // The node waits for its jobs before it stops, so a job must not wait for the node to stop.
        let no_block = no_block || is_own;
        let words = ["--no-block", action.verb()];
        let output = systemctl(cx, &words[usize::from(!no_block)..], &unit_name(name))?;
        if action == Action::Stop { Ok(output.complaint()) } else { output.checked().map(|_| None) }
    }

    fn set_enabled(&self, cx: &Context, name: &Name, is_enabled: bool) -> Result<()> {
        current(cx, name)?;
        link(cx, name, is_enabled)
    }
}

/// For the end of a job that has asked for it.
pub(crate) fn restart_own_unit(cx: &Context, unit: &str) {
    if let Err(error) = systemctl(cx, &["--no-block", "restart"], unit).and_then(Output::checked) {
        log::error!("cannot restart {unit}: {error}");
    }
}

/// Each with its state, such as `enabled` or `static`.
pub fn unit_files(cx: &Context) -> Result<BTreeMap<String, String>> {
    let table =
        Tool::find("systemctl")?.args(["--full", "--no-legend", "list-unit-files"]).run(cx)?.checked()?;
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        Some((short_name(words.next()?).into(), words.next()?.into()))
    };
    Ok(table.lines().filter_map(parse).collect())
}

/// An instance, such as `getty@tty1`, has its template's.
pub fn has_unit_file(name: &Name) -> bool {
    let unit = unit_name(name);
    let template = unit
        .split_once('@')
        .zip(unit.rsplit_once('.'))
        .map(|((stem, _), (_, kind))| format!("{stem}@.{kind}"));
    let is_in =
        |folder| [&unit].into_iter().chain(&template).any(|file| Path::new(folder).join(file).exists());
    [LOCAL_UNITS, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"]
        .into_iter()
        .any(is_in)
}

pub fn ask_if_enabled(cx: &Context, name: &Name) -> Result<Output> {
    systemctl(cx, &["is-enabled"], &unit_name(name))
}

/// Makes or removes the links that start it at boot.
pub fn link(cx: &Context, name: &Name, is_enabled: bool) -> Result<()> {
    systemctl(cx, &[if is_enabled { "enable" } else { "disable" }], &unit_name(name))?.checked().map(drop)
}

/// A `runtime` mask ends at the next boot.
pub fn is_masked(name: &Name, runtime: bool) -> Result<bool> {
    require_masking()?;
    let link = Path::new(if runtime { RUNTIME_UNITS } else { LOCAL_UNITS }).join(unit_name(name));
    Ok(link.read_link().is_ok_and(|target| target == Path::new("/dev/null")))
}

pub fn set_masked(cx: &Context, name: &Name, runtime: bool, should_mask: bool) -> Result<()> {
    if is_masked(name, runtime)? != should_mask {
        let words = ["--runtime", if should_mask { "mask" } else { "unmask" }];
        systemctl(cx, &words[usize::from(!runtime)..], &unit_name(name))?.checked()?;
    }
    Ok(())
}

pub fn reload_units(cx: &Context) -> Result<()> {
    match Tool::find("systemctl")?.args(["daemon-reload"]).run(cx)?.complaint() {
        Some(complaint) => {
            Err(Error::Execution(format!("Problem performing systemctl daemon-reload: {complaint}")))
        }
        None => Ok(()),
    }
}

fn require_masking() -> Result<()> {
    is_systemd_installed()
        .then_some(())
        .ok_or_else(|| Error::Execution("Service masking not available on this minion".into()))
}

/// First has systemd read a new or changed file, as trees expect, unless this is a dry run or a check.
fn current(cx: &Context, name: &Name) -> Result<Unit> {
    let unit = show(cx, name)?;
    if !unit.is_stale || cx.is_test || cx.settings.is_rehearsal {
        return Ok(unit);
    }
    reload_units(cx)?;
    show(cx, name)
}

fn show(cx: &Context, name: &Name) -> Result<Unit> {
    let words = ["show", "--property=Id,LoadState,ActiveState,NeedDaemonReload"];
    let text = systemctl(cx, &words, &unit_name(name))?.checked()?;
    let property = |label| text.lines().find_map(|line| line.strip_prefix(label)).unwrap_or_default();
    let is_loaded = property("LoadState=") != "not-found";
    let has_file =
        Path::new(LOCAL_UNITS).join(unit_name(name)).is_file() || Path::new(&sysv::script(name)).is_file();
    Ok(Unit {
        id: property("Id=").to_owned(),
        exists: is_loaded || has_file,
        is_active: matches!(property("ActiveState="), "active" | "reloading" | "refreshing"),
        is_activating: property("ActiveState=") == "activating",
        is_stale: property("NeedDaemonReload=") == "yes" || (has_file && !is_loaded),
    })
}

fn is_within(cgroups: &str, unit: &str) -> bool {
    cgroups.lines().any(|line| line.rsplit('/').next() == Some(unit))
}

fn systemctl(cx: &Context, words: &[&str], unit: &str) -> Result<Output> {
    Tool::find("systemctl")?.args(words).operands([unit]).run(cx)
}

/// As Salt lists it.
pub fn short_name(unit: &str) -> &str {
    unit.strip_suffix(".service").unwrap_or(unit)
}

pub fn unit_name(Name(name): &Name) -> String {
    let has_type = name.rsplit_once('.').is_some_and(|(_, suffix)| UNIT_TYPES.contains(&suffix));
    if has_type { name.clone() } else { format!("{name}.service") }
}
