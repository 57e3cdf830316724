//! OpenRC, as on Alpine. Its scripts are run as any init script is, but it has runlevels of its own.

use std::collections::BTreeMap;
use std::path::Path;

use super::sysv::{SysV, file_names};
use super::{Action, Init, Name};
use crate::error::Result;
use crate::function::Context;
use crate::process::Tool;

/// A folder for each runlevel, with a link for each of its services.
pub const RUNLEVELS: &str = "/etc/runlevels";

pub struct OpenRc;

impl Init for OpenRc {
    fn list(&self, cx: &Context) -> Result<BTreeMap<String, Option<bool>>> {
        let scripts = SysV.list(cx)?.into_keys().filter_map(Name::new);
        scripts.map(|name| Ok((name.to_string(), Some(self.is_enabled(cx, &name)?)))).collect()
    }

    fn exists(&self, cx: &Context, name: &Name) -> Result<bool> {
        SysV.exists(cx, name)
    }

    fn is_running(&self, cx: &Context, name: &Name, sig: Option<&str>) -> Result<bool> {
        SysV.is_running(cx, name, sig)
    }

    fn is_enabled(&self, _: &Context, name: &Name) -> Result<bool> {
        Ok(!runlevels_of(name)?.is_empty())
    }

    fn act(&self, cx: &Context, name: &Name, action: Action, no_block: bool) -> Result<Option<String>> {
        SysV.act(cx, name, action, no_block)
    }

    fn set_enabled(&self, cx: &Context, name: &Name, is_enabled: bool) -> Result<()> {
        let (verb, runlevels) = match runlevels_of(name)? {
            runlevels if runlevels.is_empty() != is_enabled => return Ok(()),
            _ if is_enabled => ("add", vec!["default".into()]),
            runlevels => ("delete", runlevels),
        };
        Tool::find("rc-update")?.args([verb, &name.0]).args(runlevels).run(cx)?.checked().map(drop)
    }
}

fn runlevels_of(name: &Name) -> Result<Vec<String>> {
    let has_link = |runlevel: &String| Path::new(RUNLEVELS).join(runlevel).join(&name.0).is_symlink();
    Ok(file_names(RUNLEVELS)?.into_iter().filter(has_link).collect())
}
