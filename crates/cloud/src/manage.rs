//! Starting, stopping and destroying the hosts that exist.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use brine_value::{Map, Value, map};

use crate::Cloud;
use crate::driver::{self, Action, State};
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
    minion_id: String,
    /// Another instance with that minion id, which may be the one that holds the key.
    rival: Option<String>,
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
        found.retain(|it| it.instance.state != State::Gone);
        let host_named = |name: &str| hosts.iter().find(|host| host.name == name);
        let id_of = |Found { scope, instance }: &Found| match &instance.minion_id {
            Some(tagged) => Ok(tagged.clone()),
            None => {
                let host = host_named(&instance.name);
                minion_id(host.map_or(&scope.settings, |host| &host.settings), &instance.name)
            }
        };
        let ids = found.iter().map(id_of).collect::<Result<Vec<_>>>()?;
        let mut selection = Selection { action, targets: Vec::new(), missing: Vec::new() };
        for typed in names {
            let mut matches = Vec::from_iter(
                found.iter().filter(|it| it.instance.name == *typed || it.instance.id == *typed),
            );
            if let Some(host) = host_named(typed) {
                matches = self.at_place_of(host, matches)?;
            }
            // Different credentials may lead to one account.
            let mut seen = HashSet::new();
            matches.retain(|it| seen.insert(it.instance.id.clone()));
            match matches[..] {
                [] if is_of_map => {}
                [] => selection.missing.push(typed.clone()),
                [only] if is_of_map && !has_effect(action, only.instance.state) => {}
                [only] => {
                    let minion_id = id_of(only)?;
                    let mut all = found.iter().map(|it| &it.instance.id).zip(&ids);
                    let rival = all.find(|(other, id)| **other != only.instance.id && **id == minion_id);
                    let rival = rival.map(|(other, _)| other.clone());
                    selection.targets.push(Target {
                        typed: typed.clone(),
                        found: only.clone(),
                        minion_id,
                        rival,
                    });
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

    /// A namesake in another account or region is not the host that a map or a profile means.
    fn at_place_of<'a>(&self, host: &Host, named: Vec<&'a Found>) -> Result<Vec<&'a Found>> {
        let place = driver::open(&host.provider, &host.settings)?.place();
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            named.into_iter().partition(|it| it.scope.driver.place() == place);
        if let (None, Some(Found { scope, instance })) = (here.first(), elsewhere.first()) {
            self.master.warn(&format!(
                "{} ({} at {}) is left alone, since it is not where its profile says",
                host.name,
                instance.id,
                scope.provider.label()
            ));
        }
        Ok(here)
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
                let mut page = Page::open(&self.state_dir, &instance.name)?;
                // A newer release's page is not ours to clear.
                page.read()?;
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
        let id = &target.minion_id;
        let Some(rival) = &target.rival else { return self.master.delete_keys(id) };
        self.master.warn(&format!("the key of {id} stays: the instance {rival} has that id too"));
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
