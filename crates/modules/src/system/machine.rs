//! `system`: stopping and restarting the host, and what it is called.

use std::path::Path;

use brine_value::{Map, Value};

use super::assignments;
use crate::error::{Error, Result};
use crate::function::{Context, Line, Word, functions};
use crate::process::Tool;
use crate::service::is_systemd_running;

const MACHINE_INFO: &str = "/etc/machine-info";
const DESCRIPTION: &str = "PRETTY_HOSTNAME";
/// In a folder that each boot empties.
const REBOOT_MARK: &str = "/run/brine-reboot-required";

functions!(
    /// Restarts the host, now or after `at_time` minutes.
    ///
    /// CLI Example: `salt '*' system.reboot 1`
    #[function("system.reboot", Changes)]
    fn reboot(cx: &mut Context, at_time: Option<Value>) -> Result<String> {
        run(cx, "shutdown", &["-r", &when(at_time)?])
    }

    /// Shuts the host down, now or after `at_time` minutes.
    ///
    /// CLI Example: `salt '*' system.shutdown 5`
    #[function("system.shutdown", Changes)]
    fn shutdown(cx: &mut Context, at_time: Option<Value>) -> Result<String> {
        run(cx, "shutdown", &["-h", &when(at_time)?])
    }

    /// Halts the host.
    ///
    /// CLI Example: `salt '*' system.halt`
    #[function("system.halt", Changes)]
    fn halt(cx: &mut Context) -> Result<String> {
        run(cx, "halt", &[])
    }

    /// Turns the host off.
    ///
    /// CLI Example: `salt '*' system.poweroff`
    #[function("system.poweroff", Changes)]
    fn poweroff(cx: &mut Context) -> Result<String> {
        run(cx, "poweroff", &[])
    }

    /// Changes the runlevel.
    ///
    /// CLI Example: `salt '*' system.init 3`
    #[function("system.init", Changes)]
    fn init(cx: &mut Context, runlevel: Word) -> Result<String> {
        run(cx, "init", &[&runlevel])
    }

    /// Gives the host's description, its "pretty" name, or False if it has none.
    ///
    /// CLI Example: `salt '*' system.get_computer_desc`
    #[function("system.get_computer_desc", Reads)]
    fn get_computer_desc(_: &mut Context) -> Result<Value> {
        Ok(assignments::get(MACHINE_INFO, DESCRIPTION)?.map_or(false.into(), Value::from))
    }

    /// Sets the host's description, its "pretty" name.
    ///
    /// CLI Example: `salt '*' system.set_computer_desc 'The second cache'`
    #[function("system.set_computer_desc", Changes)]
    fn set_computer_desc(cx: &mut Context, desc: Line) -> Result<bool> {
        if let Some(hostnamectl) = Tool::find("hostnamectl").ok().filter(|_| is_systemd_running())
            && hostnamectl.args(["set-hostname", "--pretty"]).operands([&desc]).run(cx)?.is_success
        {
            return Ok(true);
        }
        assignments::set(MACHINE_INFO, DESCRIPTION, &desc).map(|()| true)
    }

    /// Gives the host's name, as `network.get_hostname` does.
    ///
    /// CLI Example: `salt '*' system.get_computer_name`
    #[function("system.get_computer_name", Reads)]
    fn get_computer_name(cx: &mut Context) -> Result<Value> {
        cx.call("network.get_hostname", &[], &Map::new())
    }

    /// Sets the host's name, as `network.mod_hostname` does.
    ///
    /// CLI Example: `salt '*' system.set_computer_name cache2`
    #[function("system.set_computer_name", Changes)]
    fn set_computer_name(cx: &mut Context, hostname: Value) -> Result<Value> {
        cx.call("network.mod_hostname", &[hostname], &Map::new())
    }

    /// Notes that the host needs a restart. The note lasts until it has had one.
    ///
    /// CLI Example: `salt '*' system.set_reboot_required_witnessed`
    #[function("system.set_reboot_required_witnessed", Changes)]
    fn set_reboot_required_witnessed(_: &mut Context) -> Result<bool> {
        Ok(fs_err::write(REBOOT_MARK, "").map(|()| true)?)
    }

    /// Says whether `system.set_reboot_required_witnessed` has run since the host started.
    ///
    /// CLI Example: `salt '*' system.get_reboot_required_witnessed`
    #[function("system.get_reboot_required_witnessed", Reads)]
    fn get_reboot_required_witnessed(_: &mut Context) -> Result<bool> {
        Ok(Path::new(REBOOT_MARK).exists())
    }
);

/// A count of minutes, or a time of day.
fn when(at_time: Option<Value>) -> Result<String> {
    let time = at_time.filter(Value::is_truthy).map_or("now".into(), |time| time.to_string());
    let is_valid = time == "now" || time.chars().all(|c| c.is_ascii_digit() || "+:".contains(c));
    let invalid = || Error::Invocation("at_time must be a number of minutes, or such as '23:30'".into());
    is_valid.then_some(time).ok_or_else(invalid)
}

/// Gives all that the program said, and fails the job if it failed.
fn run(cx: &mut Context, program: &str, args: &[&str]) -> Result<String> {
    let output = Tool::find(program)?.args(args).run(cx)?;
    cx.retcode = output.code;
    Ok(format!("{}\n{}", output.stdout, output.stderr).trim().into())
}
