//! Init scripts, and the links by which runlevels start them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use brine_render::regex::{Flags, Regex};

use super::{Action, Init, Name};
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::{Output, Tool};

pub const SCRIPTS: &str = "/etc/init.d";
/// Debian's. It stands in where no init has set one, as in a container.
const DEFAULT_RUNLEVEL: &str = "2";

pub struct SysV;

impl Init for SysV {
    fn list(&self, cx: &Context) -> Result<BTreeMap<String, Option<bool>>> {
        let scripts =
            file_names(SCRIPTS)?.into_iter().filter(|name| name != "README" && !name.starts_with('.'));
        let enabled = enabled(cx)?.into_iter().map(|name| (name, Some(true)));
        Ok(scripts.map(|name| (name, Some(false))).chain(enabled).collect())
    }

    fn exists(&self, _: &Context, name: &Name) -> Result<bool> {
        Ok(Path::new(&script(name)).is_file())
    }

    fn is_running(&self, cx: &Context, name: &Name, sig: Option<&str>) -> Result<bool> {
        match sig.filter(|sig| !sig.is_empty()) {
            Some(pattern) => has_process(pattern),
            None => Ok(run_script(cx, name, "status")?.is_success),
        }
    }

    fn is_enabled(&self, cx: &Context, name: &Name) -> Result<bool> {
        Ok(enabled(cx)?.contains(&name.0))
    }

    fn act(&self, cx: &Context, name: &Name, action: Action, _: bool) -> Result<Option<String>> {
        if action == Action::FullRestart {
            // A script may fail to stop what is not running.
            run_script(cx, name, "stop")?;
            return Ok(run_script(cx, name, "start")?.complaint());
        }
        Ok(run_script(cx, name, action.verb())?.complaint())
    }

    fn set_enabled(&self, cx: &Context, name: &Name, is_enabled: bool) -> Result<()> {
        // The first makes the links of a new script, and leaves those of any other as they are.
        let steps = if is_enabled { ["defaults", "enable"] } else { ["defaults-disabled", "disable"] };
        for step in steps {
            Tool::find("update-rc.d")?.args([&name.0, step]).run(cx)?.checked()?;
        }
        Ok(())
    }
}

pub fn script(name: &Name) -> String {
    format!("{SCRIPTS}/{name}")
}

fn run_script(cx: &Context, name: &Name, verb: &str) -> Result<Output> {
    let path = script(name);
    if !which::is_executable(Path::new(&path)) {
        let stderr = format!("{path} is missing or not executable");
        return Ok(Output { is_success: false, code: 1, stdout: String::new(), stderr });
    }
    Tool::find(&path)?.with_clean_env().args([verb]).run(cx)
}

/// Those with a link such as `S01name` in the folder of the boot or of the current runlevel.
fn enabled(cx: &Context) -> Result<BTreeSet<String>> {
    let reported = Tool::find("runlevel").ok().map(|tool| tool.run(cx)).transpose()?;
    let reported = reported.as_ref().filter(|output| output.is_success);
    let runlevel = reported.and_then(|output| output.stdout.split(' ').nth(1)).unwrap_or(DEFAULT_RUNLEVEL);
    let links = [file_names("/etc/rcS.d")?, file_names(&format!("/etc/rc{runlevel}.d"))?].concat();
    Ok(links.iter().filter_map(|link| Some(link.strip_prefix('S')?.get(2..)?.to_owned())).collect())
}

pub fn file_names(folder: &str) -> io::Result<Vec<String>> {
    match fs_err::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

/// Leaves out our own process, whose command line holds the pattern in a `call`.
fn has_process(pattern: &str) -> Result<bool> {
    let invalid = |error| Error::Invocation(format!("sig is not a usable regular expression: {error}"));
    let regex = Regex::new(pattern, Flags::NONE).map_err(invalid)?;
    for pid in file_names("/proc")? {
        if pid.parse::<u32>().is_ok_and(|pid| pid != std::process::id())
            && let Ok(words) = std::fs::read(format!("/proc/{pid}/cmdline"))
            && regex
                .search(String::from_utf8_lossy(&words).replace('\0', " ").trim_end())
                .map_err(invalid)?
                .is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}
