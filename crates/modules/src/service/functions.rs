//! The `service` functions.

use brine_target::Glob;
use brine_value::{Map, Value};

use super::{Action, Name, act, init, is_systemd_installed, systemd};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Unsupported, argument_group, functions};

argument_group!(
    /// Options that only systemd has a use for.
    pub struct Manner {
        #[default_to(false)]
        pub no_block: bool,
        #[default_to(false)]
        pub unmask: bool,
        #[default_to(false)]
        pub unmask_runtime: bool,
    }
);

functions!(
    /// Starts a service.
    ///
    /// no_block: True does not wait for systemd to finish.
    /// unmask, unmask_runtime: True first removes systemd's lasting mask, or the one that ends at boot.
    ///
    /// CLI Example: `salt '*' service.start nginx`
    #[function("service.start", Changes)]
    fn start(cx: &mut Context, name: Name, manner: Manner) -> Result<bool> {
        manner.act(cx, &name, Action::Start)
    }

    /// Stops a service.
    ///
    /// CLI Example: `salt '*' service.stop nginx`
    #[function("service.stop", Changes)]
    fn stop(cx: &mut Context, name: Name, #[default_to(false)] no_block: bool) -> Result<bool> {
        act(cx, &name, Action::Stop, no_block)
    }

    /// Restarts a service. Takes the options of `service.start`.
    ///
    /// CLI Example: `salt '*' service.restart nginx`
    #[function("service.restart", Changes)]
    fn restart(cx: &mut Context, name: Name, manner: Manner) -> Result<bool> {
        manner.act(cx, &name, Action::Restart)
    }

    /// Stops a service and starts it, whatever its init script means by a restart.
    ///
    /// CLI Example: `salt '*' service.full_restart nginx`
    #[function("service.full_restart", Changes)]
    fn full_restart(cx: &mut Context, name: Name, manner: Manner) -> Result<bool> {
        manner.act(cx, &name, Action::FullRestart)
    }

    /// Has a service read its config again. Takes the options of `service.start`.
    ///
    /// CLI Example: `salt '*' service.reload nginx`
    #[function("service.reload", Changes)]
    fn reload(cx: &mut Context, name: Name, manner: Manner) -> Result<bool> {
        manner.act(cx, &name, Action::Reload)
    }

    /// Reloads a service, or restarts one that cannot reload. Takes the options of `service.start`.
    ///
    /// CLI Example: `salt '*' service.force_reload nginx`
    #[function("service.force_reload", Changes)]
    fn force_reload(
        cx: &mut Context,
        name: Name,
        #[default_of("no_block", true)] manner: Manner,
    ) -> Result<bool> {
        manner.act(cx, &name, Action::ForceReload)
    }

    /// Says whether a service is running. For a glob, gives a dictionary.
    ///
    /// sig: without systemd, a regular expression to look for in command lines, in place of asking the script.
    ///
    /// CLI Example: `salt '*' service.status 'php*'`
    #[function("service.status", Reads)]
    fn status(cx: &mut Context, name: String, sig: Option<String>) -> Result<Value> {
        let init = init()?;
        if Glob::is_literal(&name) {
            let name = Name::from_value(name.into())
                .map_err(|it| Error::Invocation(format!("name must be {it}")))?;
            return Ok(init.is_running(cx, &name, sig.as_deref())?.into());
        }
        let glob = Glob::new(&name);
        // A template, such as `getty@`, is no unit that could run.
        let names = init.list(cx)?.into_keys().filter(|name| glob.matches(name) && !name.ends_with('@'));
        let states =
            names.filter_map(Name::new).map(|name| Ok((name.to_string(), init.is_running(cx, &name, None)?)));
        Ok(states.collect::<Result<Map>>()?.into())
    }

    /// Has a service start at boot. An init script that is new is registered first.
    ///
    /// CLI Example: `salt '*' service.enable nginx`
    #[function("service.enable", Changes)]
    fn enable(cx: &mut Context, name: Name, manner: Manner, _root: Unsupported) -> Result<bool> {
        manner.remove_masks(cx, &name)?;
        init()?.set_enabled(cx, &name, true).map(|()| true)
    }

    /// Keeps a service from starting at boot.
    ///
    /// CLI Example: `salt '*' service.disable nginx`
    #[function("service.disable", Changes)]
    fn disable(cx: &mut Context, name: Name, _no_block: Option<bool>, _root: Unsupported) -> Result<bool> {
        init()?.set_enabled(cx, &name, false).map(|()| true)
    }

    /// Says whether a service starts at boot.
    ///
    /// CLI Example: `salt '*' service.enabled nginx`
    #[function("service.enabled", Reads)]
    fn enabled(cx: &mut Context, name: Name, _root: Unsupported) -> Result<bool> {
        init()?.is_enabled(cx, &name)
    }

    /// Says whether a service does not start at boot.
    ///
    /// CLI Example: `salt '*' service.disabled nginx`
    #[function("service.disabled", Reads)]
    fn disabled(cx: &mut Context, name: Name, _root: Unsupported) -> Result<bool> {
        Ok(!init()?.is_enabled(cx, &name)?)
    }

    /// Says whether a service exists.
    ///
    /// CLI Example: `salt '*' service.available nginx`
    #[function("service.available", Reads)]
    fn available(cx: &mut Context, name: Name) -> Result<bool> {
        init()?.exists(cx, &name)
    }

    /// Says whether a service does not exist.
    ///
    /// CLI Example: `salt '*' service.missing nginx`
    #[function("service.missing", Reads)]
    fn missing(cx: &mut Context, name: Name) -> Result<bool> {
        Ok(!available(cx, name)?)
    }

    /// Lists the services.
    ///
    /// CLI Example: `salt '*' service.get_all`
    #[function("service.get_all", Reads)]
    fn get_all(cx: &mut Context, _root: Unsupported) -> Result<Value> {
        Ok(init()?.list(cx)?.into_keys().collect())
    }

    /// Lists the services that start at boot.
    ///
    /// CLI Example: `salt '*' service.get_enabled`
    #[function("service.get_enabled", Reads)]
    fn get_enabled(cx: &mut Context, _root: Unsupported) -> Result<Value> {
        names_where(cx, Some(true))
    }

    /// Lists the services that could start at boot, and do not.
    ///
    /// CLI Example: `salt '*' service.get_disabled`
    #[function("service.get_disabled", Reads)]
    fn get_disabled(cx: &mut Context, _root: Unsupported) -> Result<Value> {
        names_where(cx, Some(false))
    }

    /// Keeps systemd from starting a service at all; with runtime=True, until the next boot.
    ///
    /// CLI Example: `salt '*' service.mask bluetooth`
    #[function("service.mask", Changes)]
    fn mask(cx: &mut Context, name: Name, #[default_to(false)] runtime: bool) -> Result<bool> {
        systemd::set_masked(cx, &name, runtime, true).map(|()| true)
    }

    /// Undoes `service.mask`.
    ///
    /// CLI Example: `salt '*' service.unmask bluetooth`
    #[function("service.unmask", Changes)]
    fn unmask(cx: &mut Context, name: Name, #[default_to(false)] runtime: bool) -> Result<bool> {
        systemd::set_masked(cx, &name, runtime, false).map(|()| true)
    }

    /// Says whether a service is masked; with runtime=True, whether it is until the next boot.
    ///
    /// CLI Example: `salt '*' service.masked bluetooth`
    #[function("service.masked", Reads)]
    fn masked(_: &mut Context, name: Name, #[default_to(false)] runtime: bool) -> Result<bool> {
        systemd::is_masked(&name, runtime)
    }

    /// Has systemd read its unit files again.
    ///
    /// CLI Example: `salt '*' service.systemctl_reload`
    #[function("service.systemctl_reload", Changes)]
    fn systemctl_reload(cx: &mut Context) -> Result<bool> {
        systemd::reload_units(cx).map(|()| true)
    }
);

impl Manner {
    pub(super) fn act(&self, cx: &Context, name: &Name, action: Action) -> Result<bool> {
        if action != Action::Stop {
            self.remove_masks(cx, name)?;
        }
        act(cx, name, action, self.no_block)
    }

    pub(super) fn remove_masks(&self, cx: &Context, name: &Name) -> Result<()> {
        for (should_unmask, runtime) in [(self.unmask, false), (self.unmask_runtime, true)] {
            if should_unmask && is_systemd_installed() {
                systemd::set_masked(cx, name, runtime, false)?;
            }
        }
        Ok(())
    }
}

fn names_where(cx: &Context, is_enabled: Option<bool>) -> Result<Value> {
    Ok(init()?
        .list(cx)?
        .into_iter()
        .filter(|(_, state)| *state == is_enabled)
        .map(|(name, _)| name)
        .collect())
}
