//! The `service` states.

use std::time::Duration;

use brine_value::{Map, Value, map};

use super::functions::Manner;
use super::{Action, Name, act, init, is_systemd_running, systemd};
use crate::cmd::options::Blank;
use crate::error::{Error, Result};
use crate::function::{
    Context, FromValue, Keywords, Plan, Report, Switch, Unsupported, argument_group, states,
};

argument_group!(
    /// What `running` and `dead` take, and so `mod_watch` too.
    pub struct Service {
        name: Name,
        enable: Option<Switch>,
        sig: Blank<String>,
        init_delay: Blank<Delay>,
        manner: Manner,
        #[default_to(false)]
        reload: bool,
        #[default_to(false)]
        full_restart: bool,
        #[default_to(false)]
        force: bool,
        // A common slip for `enable`, which must not pass as a mere stray.
        enabled: Option<Value>,
        _root: Unsupported,
        // Neither has an effect in Salt on Linux.
        _timeout: Option<Value>,
        _wait: Option<Value>,
    }
);

struct Delay {
    duration: Duration,
    /// As written.
    seconds: String,
}

states!(
    /// Starts a service that is not running, and restarts it when a state that it watches has changed.
    ///
    /// enable: whether it should start at boot.
    /// sig: without systemd, a regular expression of its command line, in place of asking its script.
    /// init_delay: seconds to wait after starting it.
    /// reload: True reloads in place of the restart; with force=True, by force-reload.
    /// full_restart: True stops and starts it in place of the restart.
    /// no_block, unmask, unmask_runtime: as for `service.start`.
    #[state("service.running")]
    fn running(cx: &mut Context, service: Service) -> Result<Plan> {
        let mut unmasking = None;
        if service.manner.unmask && is_systemd_running() {
            unmasking = Some(plan_mask(service.name.clone(), service.manner.unmask_runtime, false)?);
        }
        let plan = service.plan(cx, true)?;
        Ok(match unmasking {
            Some(unmasking) => after(unmasking, plan),
            None => plan,
        })
    }

    /// Stops a service that is running. Takes the arguments of `service.running`.
    #[state("service.dead")]
    fn dead(cx: &mut Context, service: Service) -> Result<Plan> {
        service.plan(cx, false)
    }

    /// Has a service start at boot. An init script that is new is registered first.
    #[state("service.enabled")]
    fn enabled(cx: &mut Context, name: Name, manner: Manner, _root: Unsupported) -> Result<Plan> {
        if !init()?.exists(cx, &name)? {
            return Ok(plan_for_absent(&name, "enabled", false));
        }
        plan_boot(cx, name, true, manner)
    }

    /// Keeps a service from starting at boot.
    #[state("service.disabled")]
    fn disabled(cx: &mut Context, name: Name, manner: Manner, _root: Unsupported) -> Result<Plan> {
        if !init()?.exists(cx, &name)? {
            return Ok(Plan::unchanged(unavailable(&name)));
        }
        plan_boot(cx, name, false, manner)
    }

    /// Keeps systemd from starting a service at all; with runtime=True, until the next boot.
    #[state("service.masked")]
    fn masked(_: &mut Context, name: Name, #[default_to(false)] runtime: bool) -> Result<Plan> {
        plan_mask(name, runtime, true)
    }

    /// Undoes `service.masked`.
    #[state("service.unmasked")]
    fn unmasked(_: &mut Context, name: Name, #[default_to(false)] runtime: bool) -> Result<Plan> {
        plan_mask(name, runtime, false)
    }

    /// Restarts, reloads, starts or stops a service, after a change in a state that it watches.
    #[state("service.mod_watch")]
    fn mod_watch(cx: &mut Context, service: Service, sfun: String, _others: Keywords) -> Result<Plan> {
        if sfun != "running" && sfun != "dead" {
            return Ok(Plan::failed(format!("Unable to trigger watch for service.{sfun}")));
        }
        let (action, verb) = match (sfun == "running", service.is_running(cx)?) {
            (false, false) => return Ok(Plan::unchanged("Service is already stopped")),
            (false, true) => (Action::Stop, "stop"),
            (true, false) => (Action::Start, "start"),
            _ if service.reload && service.force => (Action::ForceReload, "forcefully reload"),
            _ if service.reload => (Action::Reload, "reload"),
            _ if service.full_restart => (Action::FullRestart, "fully restart"),
            _ => (Action::Restart, "restart"),
        };
        let done = if action == Action::Stop { "stopped".to_owned() } else { format!("{verb}ed") };
        Ok(Plan::change(Report::pending(format!("Service is set to be {done}"), Map::new()), move |cx| {
            if action == Action::Start {
                // Clears what a crash left behind, such as a pid file.
                act(cx, &service.name, Action::Stop, false)?;
            }
            let has_worked = service.manner.act(cx, &service.name, action)?;
            service.wait(cx);
            let changes = map! { service.name.0 => has_worked };
            Ok(if has_worked {
                Report::done(format!("Service {done}"), changes)
            } else {
                Report::failed(format!("Failed to {verb} the service"), changes)
            })
        }))
    }
);

impl Service {
    fn plan(self, cx: &Context, should_run: bool) -> Result<Plan> {
        let name = &self.name;
        if self.enabled.is_some() {
            let hint = r#"Perhaps "enable" option was intended?"#;
            return Ok(Plan::failed(format!(
                r#"Service {name} uses non-existent option "enabled".  {hint}"#
            )));
        } else if !init()?.exists(cx, name)? {
            return Ok(plan_for_absent(name, if should_run { "started" } else { "stopped" }, !should_run));
        } else if self.is_running(cx)? != should_run || (!should_run && init()?.is_starting(cx, name)?) {
            let comment =
                format!("Service {name} is set to {}", if should_run { "start" } else { "be killed" });
            return Ok(Plan::change(Report::pending(comment, Map::new()), move |cx| {
                self.switch(cx, should_run)
            }));
        }
        match self.enable {
            Some(Switch(enable)) if init()?.is_enabled(cx, name)? != enable => {
                Ok(plan_boot_change(self.name, enable, self.manner))
            }
            _ => {
                Ok(Plan::unchanged(format!("The service {name} is already {}", condition(Some(should_run)))))
            }
        }
    }

    /// Starts or stops it, and then sees to `enable`.
    fn switch(&self, cx: &Context, should_run: bool) -> Result<Report> {
        let name = &self.name;
        let has_acted = self.manner.act(cx, name, if should_run { Action::Start } else { Action::Stop })?;
        if has_acted {
            self.wait(cx);
        }
        let is_queued = self.manner.no_block && self.init_delay.0.is_none() && is_systemd_running();
        let is_running = match has_acted {
            true if is_queued => should_run,
            true => self.is_running(cx)?,
            false => !should_run,
        };
        let changes = map! { name.to_string() => is_running };
        let mut report = match (should_run, is_running) {
            (true, true) => Report::done(format!("Started service {name}"), changes),
            (false, false) => Report::done(format!("Service {name} was killed"), changes),
            (true, false) => Report::failed(format!("Service {name} failed to start"), Map::new()),
            (false, true) => Report::failed(format!("Service {name} failed to die"), Map::new()),
        };
        if let Some(Switch(enable)) = self.enable {
            let boot = if init()?.is_enabled(cx, name)? == enable {
                boot_unchanged(name, enable, Some(is_running))
            } else {
                change_boot(cx, name, enable, Some(is_running))
            };
            report.comment = boot.comment;
            report.result = report.result.min(boot.result);
            report.changes.extend(boot.changes);
        }
        if let Some(delay) =
            self.init_delay.0.as_ref().filter(|it| should_run && has_acted && !it.duration.is_zero())
        {
            report.comment += &format!("\nDelayed return for {} seconds", delay.seconds);
        }
        Ok(report)
    }

    fn is_running(&self, cx: &Context) -> Result<bool> {
        init()?.is_running(cx, &self.name, self.sig.0.as_deref())
    }

    fn wait(&self, cx: &Context) {
        self.init_delay.0.iter().for_each(|delay| cx.control.sleep(delay.duration));
    }
}

impl FromValue for Delay {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let seconds = value.to_string();
        let duration = seconds.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
        Ok(Self { duration: duration.ok_or("a number of seconds")?, seconds })
    }
}

fn unavailable(name: &Name) -> String {
    format!("The named service {name} is not available")
}

/// In a dry run, the state that would have made the service has not.
fn plan_for_absent(name: &Name, fate: &str, is_success: bool) -> Plan {
    let comment =
        format!("Service {name} not present; if created in this state run, it would have been {fate}");
    let report = Report { result: Some(is_success), ..Report::done(unavailable(name), Map::new()) };
    Plan::change(Report::pending(comment, Map::new()), |_| Ok(report))
}

/// `is_running` is `None` if the state has neither started nor stopped the service.
fn condition(is_running: Option<bool>) -> &'static str {
    is_running.map_or("in the desired state", |is_running| if is_running { "running" } else { "dead" })
}

fn boot_word(enable: bool) -> &'static str {
    if enable { "enabled" } else { "disabled" }
}

fn plan_boot(cx: &Context, name: Name, enable: bool, manner: Manner) -> Result<Plan> {
    if init()?.is_enabled(cx, &name)? == enable {
        return Ok(Plan::Settled(boot_unchanged(&name, enable, None)));
    }
    Ok(plan_boot_change(name, enable, manner))
}

fn plan_boot_change(name: Name, enable: bool, manner: Manner) -> Plan {
    let predicted = Report::pending(format!("Service {name} set to be {}", boot_word(enable)), Map::new());
    Plan::change(predicted, move |cx| {
        if enable {
            manner.remove_masks(cx, &name)?;
        }
        Ok(change_boot(cx, &name, enable, None))
    })
}

fn boot_unchanged(name: &Name, enable: bool, is_running: Option<bool>) -> Report {
    Report::done(
        format!("Service {name} is already {}, and is {}", boot_word(enable), condition(is_running)),
        Map::new(),
    )
}

fn change_boot(cx: &Context, name: &Name, enable: bool, is_running: Option<bool>) -> Report {
    let has_changed = init().and_then(|init| {
        init.set_enabled(cx, name, enable)?;
        Ok(init.is_enabled(cx, name)? == enable)
    });
    match has_changed {
        // A static unit can be neither enabled nor disabled, which Salt lets pass.
        Ok(has_changed) => Report::done(
            format!("Service {name} has been {}, and is {}", boot_word(enable), condition(is_running)),
            has_changed.then(|| (name.to_string(), true)).into_iter().collect(),
        ),
        Err(error) => Report::failed(describe_boot_failure(name, enable, is_running, error), Map::new()),
    }
}

fn describe_boot_failure(name: &Name, enable: bool, is_running: Option<bool>, error: Error) -> String {
    let goal = if enable { "start" } else { "not start" };
    let otherwise = match is_running {
        Some(true) if enable => "but the service is running",
        Some(true) => "and is running",
        Some(false) => "and the service is dead",
        None => "but the service was already running",
    };
    let reason = error.into_text();
    format!(
        "Failed when setting service {name} to {goal} at boot, {otherwise}. Additional information follows:\n\n{reason}"
    )
}

fn plan_mask(name: Name, runtime: bool, should_mask: bool) -> Result<Plan> {
    let kind = if runtime { "runtime " } else { "" };
    let goal = format!("{kind}{}", if should_mask { "masked" } else { "unmasked" });
    if systemd::is_masked(&name, runtime)? == should_mask {
        return Ok(Plan::unchanged(format!(
            "Service {name} {} already {goal}",
            if should_mask { "is" } else { "was" }
        )));
    }
    let changes = map! { format!("{kind}masked") => map! { "old" => !should_mask, "new" => should_mask } };
    Ok(Plan::change(Report::pending(format!("Service {name} would be {goal}"), changes.clone()), move |cx| {
        systemd::set_masked(cx, &name, runtime, should_mask)?;
        Ok(Report::done(format!("Service {name} was {goal}"), changes))
    }))
}

/// Carries out `first` and then `main`. As in Salt, the comment of `first` comes last. Its changes show
/// if they are the only ones.
fn after(first: Plan, main: Plan) -> Plan {
    let join = |first: Report, main: Report| Report {
        comment: format!("{}\n{}", main.comment, first.comment),
        result: if main.result == Some(false) { main.result } else { first.result.and(main.result) },
        changes: if main.changes.is_empty() { first.changes } else { main.changes },
        ..main
    };
    let [early, late] =
        [&first, &main].map(|(Plan::Settled(it) | Plan::Change { predicted: it, .. })| it.clone());
    if let (Plan::Settled(_), Plan::Settled(_)) = (&first, &main) {
        return Plan::Settled(join(early, late));
    }
    Plan::change(join(early, late), move |cx| {
        let first = first.carry_out(cx, false)?;
        let main =
            main.carry_out(cx, false).unwrap_or_else(|error| Report::failed(error.into_text(), Map::new()));
        Ok(join(first, main))
    })
}
