//! The states `pkg.latest` and `pkg.uptodate`.

use std::collections::BTreeMap;

use brine_value::{Map, Value, map};

use super::change::{install_all, upgrade_all};
use super::inventory::{Inventory, transition};
use super::options::{Options, Transaction, upgrade_options};
use super::query::candidates;
use super::request::{Entries, Request, package_name};
use super::{Family, family, inventory, list, manager, refresh_if};
use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Plan, Report, Switch, Unsupported, states};

/// Past this, Salt's comments give a count in place of the names.
const MAX_LISTED_NAMES: usize = 10;

states!(
    /// Installs packages, or upgrades them to the newest version. Takes the options of `pkg.install`.
    ///
    /// refresh: whether to fetch the indexes first. By default the run's first state that needs them does.
    #[state("pkg.latest")]
    fn latest(
        cx: &mut Context,
        name: String,
        refresh: Option<Switch>,
        pkgs: Option<Entries>,
        sources: Option<Entries>,
        options: Options,
        // It is for Gentoo.
        _watch_flags: Option<bool>,
    ) -> Result<Plan> {
        if sources.is_some_and(|sources| !sources.0.is_empty()) {
            return Ok(Plan::failed(r#"The "sources" parameter is not supported."#));
        } else if pkgs.as_ref().is_some_and(|pkgs| pkgs.0.is_empty()) {
            return Ok(Plan::unchanged("No packages to install provided"));
        }
        let requests = Request::for_packages(cx, Some(&name), None, pkgs)?;
        let names: Vec<_> = requests.iter().map(|request| request.name.as_str()).collect();
        let how = options.transaction();
        let newer = refresh_if(cx, refresh, &how.scope)
            .and_then(|()| candidates(cx, &names, &how.scope, true))
            .map_err(|error| {
                let doing = "checking the newest available version of package(s)";
                Error::Execution(format!("An error was encountered while {doing}: {error}"))
            })?;
        Ok(plan_latest(&*inventory(cx)?, &names, newer, how))
    }

    /// Upgrades the whole system, or only the installed packages among pkgs.
    ///
    /// dist_upgrade: True lets apt add and remove packages.
    /// security, bugfix: True has dnf take only such upgrades.
    /// exclude: packages that dnf leaves alone. Further arguments, such as advisory or cve, are its options too.
    #[state("pkg.uptodate")]
    fn uptodate(
        cx: &mut Context,
        _name: String,
        #[default_to(false)] refresh: Switch,
        pkgs: Option<Vec<String>>,
        #[default_to(false)] dist_upgrade: bool,
        #[default_to(false)] allow_downgrades: bool,
        #[default_to(false)] security: bool,
        #[default_to(false)] bugfix: bool,
        exclude: Option<Value>,
        _download_only: Unsupported,
        _minimal: Unsupported,
        options: Options,
        others: Keywords,
    ) -> Result<Plan> {
        let mut filters = map! { "security" => security, "bugfix" => bugfix, "exclude" => exclude };
        if family(cx)? == Family::Dnf {
            filters.extend(others.0);
        }
        let upgrade_options = upgrade_options(cx, filters)?;
        let how = Transaction { dist_upgrade, allow_downgrades, upgrade_options, ..options.transaction() };
        let normalize = |names: Vec<String>| names.iter().map(|name| package_name(cx, name)).collect();
        let pkgs: Option<Vec<_>> = pkgs.map::<Result<_>, _>(normalize).transpose()?;
        refresh_if(cx, Some(refresh), &how.scope)?;
        let mut upgrades = manager(cx)?.upgrades(cx, &how)?;
        upgrades.retain(|name, _| pkgs.as_ref().is_none_or(|pkgs| pkgs.contains(name)));
        if upgrades.is_empty() {
            return Ok(Plan::unchanged("System is already up-to-date"));
        }
        let predicted =
            Report::pending("System update will be performed", expected(&*inventory(cx)?, &upgrades));
        Ok(Plan::change(predicted, move |cx| {
            let names: Vec<_> = upgrades.keys().filter(|_| pkgs.is_some()).cloned().collect();
            let outcome = upgrade_all(cx, &names, &how)?;
            let missed = list(upgrades.keys().filter(|name| outcome.changes.get_str(name).is_none()));
            Ok(match outcome.failure() {
                Some(failure) => failure,
                None if pkgs.is_none() || missed.is_empty() => {
                    Report::done("Upgrade ran successfully", outcome.changes)
                }
                None => Report::failed(
                    format!("The following package(s) failed to update: {missed}"),
                    outcome.changes,
                ),
            })
        }))
    }
);

fn plan_latest(
    before: &Inventory,
    names: &[&str],
    mut newer: BTreeMap<String, String>,
    how: Transaction,
) -> Plan {
    newer.retain(|name, _| names.contains(&name.as_str()));
    let mut current: Vec<_> =
        names.iter().filter(|name| !newer.contains_key(**name)).map(|&it| it.to_owned()).collect();
    let unknown = current.iter().filter(|name| !before.installed.contains_key(*name));
    let problems: Vec<_> = unknown.map(|name| format!("No information found for '{name}'.")).collect();
    if !problems.is_empty() {
        return Plan::failed(problems.join(" "));
    }
    current.sort();
    if newer.is_empty() {
        return Plan::unchanged(match current.len() {
            1 => format!("Package {} is already up-to-date", current[0]),
            2..=MAX_LISTED_NAMES => format!("All packages are up-to-date ({}).", list(current)),
            count => format!("All {count} packages are up-to-date."),
        });
    }

    let mut lines =
        vec![format!("The following packages would be installed/upgraded: {}", list(newer.keys()))];
    let with_versions = current.iter().map(|name| format!("{name} ({})", before.version(name)));
    lines.extend(describe_current("are", with_versions.collect()));
    Plan::change(Report::pending(lines.join("\n"), expected(before, &newer)), move |cx| {
        let requests = newer.keys().map(|name| Request::any_version_of(name));
        let outcome = install_all(cx, &requests.collect::<Vec<_>>(), &how)?;
        if let Some(failure) = outcome.failure() {
            let comment =
                format!("An error was encountered while installing package(s): {}", failure.comment);
            return Ok(Report { comment, ..failure });
        }
        let after = inventory(cx)?;
        let (upgraded, failed): (Vec<_>, Vec<_>) =
            newer.keys().partition(|name| after.versions(name).any(|version| version == newer[*name]));
        let fates = [("failed to update", &failed), ("were successfully installed/upgraded", &upgraded)];
        let fates = fates.into_iter().filter(|(_, names)| !names.is_empty());
        let sentences = fates.map(|(fate, names)| format!("The following packages {fate}: {}", list(names)));
        let comment = sentences.chain(describe_current("were", current)).collect::<Vec<_>>().join(" ");
        Ok(Report { result: Some(failed.is_empty()), ..Report::done(comment, outcome.changes) })
    })
}

fn describe_current(verb: &str, names: Vec<String>) -> Option<String> {
    match names.len() {
        0 => None,
        1..=MAX_LISTED_NAMES => {
            Some(format!("The following packages {verb} already up-to-date: {}", list(names)))
        }
        count => Some(format!("{count} packages {verb} already up-to-date")),
    }
}

fn expected(inventory: &Inventory, upgrades: &BTreeMap<String, String>) -> Map {
    upgrades.iter().map(|(name, new)| (&**name, transition(inventory.version(name), new))).collect()
}
