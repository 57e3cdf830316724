//! A host where systemd is installed and not running, such as an image that is being built. A service that has an
//! init script is run by that. One that has only a unit can be enabled and disabled, but not started.

use std::collections::BTreeMap;

use super::systemd::{self, Systemd};
use super::sysv::SysV;
use super::{Action, Init, Name};
use crate::error::{Error, Result};
use crate::function::Context;

pub struct Offline;

impl Init for Offline {
    fn list(&self, cx: &Context) -> Result<BTreeMap<String, Option<bool>>> {
        let mut services = Systemd.list(cx)?;
        services.extend(SysV.list(cx)?);
        Ok(services)
    }

    fn exists(&self, cx: &Context, name: &Name) -> Result<bool> {
        Ok(SysV.exists(cx, name)? || systemd::has_unit_file(name))
    }

    fn is_running(&self, cx: &Context, name: &Name, sig: Option<&str>) -> Result<bool> {
        SysV.is_running(cx, name, sig)
    }

    fn is_enabled(&self, cx: &Context, name: &Name) -> Result<bool> {
        if is_only_unit(cx, name)? {
            return Ok(systemd::ask_if_enabled(cx, name)?.is_success);
        }
        SysV.is_enabled(cx, name)
    }

    fn act(&self, cx: &Context, name: &Name, action: Action, no_block: bool) -> Result<Option<String>> {
        if is_only_unit(cx, name)? {
            let verb = action.verb();
            return Err(Error::Execution(format!(
                "Cannot {verb} {name}: systemd is not running, and it has no init script"
            )));
        }
        SysV.act(cx, name, action, no_block)
    }

    fn set_enabled(&self, cx: &Context, name: &Name, is_enabled: bool) -> Result<()> {
        if is_only_unit(cx, name)? {
            systemd::link(cx, name, is_enabled)
        } else {
            SysV.set_enabled(cx, name, is_enabled)
        }
    }
}

fn is_only_unit(cx: &Context, name: &Name) -> Result<bool> {
    Ok(!SysV.exists(cx, name)? && systemd::has_unit_file(name))
}
