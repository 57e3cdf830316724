//! Starting, stopping and destroying the hosts that exist.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use brine_value::{Map, Value, map};

use crate::Cloud;
use crate::driver::{Action, Instance, State};
use crate::host::{Host, minion_id};
use crate::ledger::Page;
use crate::survey::{Found, file_under};

/// The instances that a command is to act on.
pub struct Selection {
    action: Action,
    targets: Vec<Target>,
    missing: Vec<String>,
}

struct Target {
    /// A name or an id.
    typed: String,
    found: Found,
    /// `None` if another instance has the same name, and so may be the one that holds the key.
    minion_id: Option<String>,
}

impl Selection {
    /// One line for each instance.
    pub fn lines(&self) -> Vec<String> {
        let line = |Found { scope, instance }: &Found| {
            format!("{} ({} at {})", instance.name.escape_debug(), instance.id, scope.provider.label())
        };
        self.targets.iter().map(|target| line(&target.found)).collect()
    }
}

impl Cloud<'_> {
    /// `hosts` come from a map or a profile, and say where to look. Without them, every provider is asked.
    pub fn select(
        &self,
        action: Action,
        names: &[String],
        hosts: &[Host],
        is_of_map: bool,
    ) -> Result<Selection> {
        let mut found =
            self.survey(hosts, hosts.is_empty() || is_of_map, &|error| self.master.fail(error))?;
        // Different credentials may lead to one account.
        let mut seen = HashSet::new();
        found.retain(|it| it.instance.state != State::Gone && seen.insert(it.instance.id.clone()));
        let mut selection = Selection { action, targets: Vec::new(), missing: Vec::new() };
        for typed in names {
            let matches = found.iter().filter(|it| it.instance.name == *typed || it.instance.id == *typed);
            match matches.collect::<Vec<_>>()[..] {
                [] if is_of_map => {}
                [] => selection.missing.push(typed.clone()),
                [only] if is_of_map && !has_effect(action, only.instance.state) => {}
                [only] => {
                    let Instance { name, minion_id: tagged, .. } = &only.instance;
                    let host = hosts.iter().find(|host| host.name == *name);
                    let id = minion_id(host.map_or(&only.scope.settings, |host| &host.settings), name)?;
                    let is_alone = found.iter().filter(|it| it.instance.name == *name).count() == 1;
                    let minion_id = is_alone.then(|| tagged.clone().unwrap_or(id));
                    selection.targets.push(Target { typed: typed.clone(), found: only.clone(), minion_id });
                }
                ref several => {
                    let ids: Vec<_> = several.iter().map(|it| it.instance.id.as_str()).collect();
                    bail!(
                        "the name {typed} is ambiguous, so nothing was done: {}\nhint: name one instance by its id",
                        ids.join(", ")
                    );
                }
            }
        }
        if action == Action::Destroy && !selection.targets.is_empty() {
            self.master.check_reachable().context("nothing was destroyed, since no key could be deleted")?;
        }
        Ok(selection)
    }

    pub fn act(&self, Selection { action, targets, missing }: &Selection) -> Result<Map> {
        let results = self.each(targets, |target| self.act_on(target, *action))?;
        let mut report = Map::new();
        for (Target { typed, found, .. }, result) in targets.iter().zip(results) {
            file_under(
                &mut report,
                &found.scope.provider,
                map! { typed.as_str() => self.outcome(typed, result) },
            );
        }
        if !missing.is_empty() {
            if *action != Action::Destroy {
                report.set("Not Actioned/Not Running", missing.clone());
            }
            report.set("Not Found", missing.clone());
        }
        Ok(report)
    }

    fn act_on(&self, target: &Target, action: Action) -> Result<Value> {
        let Found { scope, instance } = &target.found;
        let fire = |step: &str| {
            let data = map! { "name" => instance.name.as_str(), "instance_id" => instance.id.as_str() };
            self.fire(&instance.name, step, &format!("{step} instance"), data);
        };
        match action {
            Action::Start => fire("starting"),
            Action::Stop => fire("stopping"),
            Action::Destroy => {
                let page = Page::open(&self.state_dir, &instance.name)?;
                fire("destroying");
                let report = scope.driver.act(instance, action)?;
                let forgotten = page.write(None).and(self.delete_keys(target));
                fire("destroyed");
                forgotten.context("it was destroyed, but its key may remain")?;
                return Ok(report);
            }
            Action::Reboot | Action::Show | Action::Protect(_) => {}
        }
        scope.driver.act(instance, action)
    }

    fn delete_keys(&self, target: &Target) -> Result<()> {
        if let Some(id) = &target.minion_id {
            return self.master.delete_keys(id);
        }
        self.master.warn(&format!(
            "the key of {} stays: another instance has that name",
            target.found.instance.name
        ));
        Ok(())
    }
}

fn has_effect(action: Action, state: State) -> bool {
    match action {
        Action::Start => state == State::Stopped,
        Action::Stop | Action::Reboot => state == State::Running,
        Action::Show | Action::Destroy | Action::Protect(_) => true,
    }
}
