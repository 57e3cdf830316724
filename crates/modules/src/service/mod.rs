//! `service`: daemons. Salt's functions and states are written once, over an [`Init`] for each init system.

pub mod functions;
mod offline;
mod openrc;
pub mod states;
mod systemd;
mod sysv;
mod units;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use brine_value::Value;

pub(crate) use self::systemd::restart_own_unit;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};

/// A service's name, which no program can read as an option, a path or a pattern.
#[derive(Clone)]
struct Name(String);

trait Init {
    /// Every service, and whether it starts at boot, unless that is not its own to say, as for a static unit.
    fn list(&self, cx: &Context) -> Result<BTreeMap<String, Option<bool>>>;
    fn exists(&self, cx: &Context, name: &Name) -> Result<bool>;
    /// `sig` is a pattern of its command line, for an init system that does not track processes itself.
    fn is_running(&self, cx: &Context, name: &Name, sig: Option<&str>) -> Result<bool>;
    /// Whether it is not running yet, but will be unless it is stopped.
    fn is_starting(&self, _: &Context, _: &Name) -> Result<bool> {
        Ok(false)
    }
    fn is_enabled(&self, cx: &Context, name: &Name) -> Result<bool>;
    /// Gives what the service said if it failed, where Salt reports only that it did.
    fn act(&self, cx: &Context, name: &Name, action: Action, no_block: bool) -> Result<Option<String>>;
    fn set_enabled(&self, cx: &Context, name: &Name, is_enabled: bool) -> Result<()>;
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Action {
    Start,
    Stop,
    Restart,
    /// A stop and a start, where a restart might keep the process.
    FullRestart,
    Reload,
    ForceReload,
}

pub fn is_systemd_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

fn is_systemd_installed() -> bool {
    crate::cmd::which::find("systemctl").is_some()
}

fn init() -> Result<&'static dyn Init> {
    if is_systemd_running() {
        Ok(&systemd::Systemd)
    } else if Path::new(openrc::RUNLEVELS).is_dir() {
        Ok(&openrc::OpenRc)
    } else if is_systemd_installed() {
        Ok(&offline::Offline)
    } else if Path::new(sysv::SCRIPTS).is_dir() {
        Ok(&sysv::SysV)
    } else {
        Err(Error::Execution(format!(
            "Brine cannot manage services here: systemd is not running, and there is no {}",
            sysv::SCRIPTS
        )))
    }
}

/// Logs the reason of a failure, for which Salt's returns have no place.
fn act(cx: &Context, name: &Name, action: Action, no_block: bool) -> Result<bool> {
    let complaint = init()?.act(cx, name, action, no_block)?;
    if let Some(complaint) = &complaint {
        log::error!("job {}: cannot {} the service {name}: {complaint}", cx.job.jid, action.verb());
    }
    Ok(complaint.is_none())
}

impl Action {
    /// As init scripts and `systemctl` know it.
    fn verb(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Restart | Self::FullRestart => "restart",
            Self::Reload => "reload",
            Self::ForceReload => "force-reload",
        }
    }
}

impl Name {
    fn new(text: String) -> Option<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.@:+\\".contains(c);
        (text.starts_with(|c| c != '-' && c != '.') && text.chars().all(is_allowed)).then_some(Self(text))
    }
}

impl FromValue for Name {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Self::new(String::from_value(value)?)
            .ok_or("that of one service, such as nginx or getty@tty1.service")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub const SUBJECT: crate::function::Subject = crate::function::Subject {
    title: "Services",
    functions: &[functions::FUNCTIONS, units::FUNCTIONS],
    states: &[states::STATES],
};
