//! The state `pkg.installed`.

use std::collections::BTreeMap;

use brine_value::{Map, Value};

use super::change::{install_all, offers_for};
use super::constraint::Constraint;
use super::dnf::verify::Verification;
use super::hold::{check_support, predict_holds, set_holds};
use super::inventory::transition;
use super::options::{Options, Transaction};
use super::query::candidates;
use super::request::{Entries, Request};
use super::{Family, family, inventory, list, manager, refresh_if, reread_inventory, strings};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, Switch, states};

/// Past these, Salt's comments give a count in place of the names.
const MAX_INSTALLED_LIST_BYTES: usize = 19;
const MAX_UNCHANGED_NAMES: usize = 20;

states!(
    /// Installs packages that are missing, or at another version. Takes the options of `pkg.install`.
    ///
    /// version: also `latest`. With allow_updates=True, a higher one will do.
    /// refresh: whether to fetch the indexes first. By default the run's first state that needs them does.
    /// pkg_verify: on dnf, True reinstalls a package whose files were altered. It may also be a list with the
    /// ignore_types and verify_options of `pkg.verify`.
    /// hold: True holds the packages, and False releases them.
    #[state("pkg.installed")]
    fn installed(
        cx: &mut Context,
        name: String,
        version: Option<String>,
        refresh: Option<Switch>,
        pkgs: Option<Entries>,
        sources: Option<Entries>,
        hold: Option<bool>,
        #[default_to(false)] allow_updates: bool,
        #[default_to(false)] reinstall: bool,
        pkg_verify: Option<Verification>,
        options: Options,
    ) -> Result<Plan> {
        let verification = pkg_verify.filter(|it| it.is_wanted);
        if pkgs.as_ref().is_some_and(|pkgs| pkgs.0.is_empty()) {
            return Ok(Plan::unchanged("No packages to install provided"));
        } else if verification.is_some() && family(cx)? == Family::Apt {
            return Ok(Plan::failed("pkg.verify not implemented"));
        }
        let mut requests =
            Request::for_packages_or_files(cx, Some(&name), version.as_deref(), pkgs, sources)?;
        let (mut refresh, how) = (refresh, options.transaction());
        if requests.iter().any(wants_latest) {
            refresh_if(cx, refresh.replace(Switch(false)), &how.scope)?;
            resolve_latest(cx, &mut requests, &how)?;
        }
        let mut work = Work { how, hold, verification, ..Work::default() };
        work.sort(cx, requests, allow_updates, reinstall)?;
        if work.missing.is_empty() && work.to_reinstall.is_empty() && work.doomed.is_empty() {
            return work.plan_holds(cx);
        }
        let refreshed = refresh_if(cx, refresh, &work.how.scope);
        work.unless_repository_is_pending(cx, refreshed).map_err(while_installing)?;
        // Only a dry run is worth the queries.
        let predicted = if cx.is_test { work.predict(cx)? } else { Report::default() };
        Ok(Plan::change(predicted, move |cx| work.apply(cx).map_err(while_installing)))
    }
);

/// The requests, by what they need.
#[derive(Default)]
struct Work {
    missing: Vec<Request>,
    to_reinstall: Vec<Request>,
    satisfied: Vec<Request>,
    /// Of the satisfied, those that are marked to be purged.
    doomed: Vec<String>,
    /// Of those to reinstall, what `pkg_verify` found in each.
    altered: BTreeMap<String, String>,
    verification: Option<Verification>,
    how: Transaction,
    hold: Option<bool>,
}

impl Work {
    fn sort(
        &mut self,
        cx: &mut Context,
        requests: Vec<Request>,
        allow_updates: bool,
        reinstall: bool,
    ) -> Result<()> {
        let (manager, inventory) = (manager(cx)?, inventory(cx)?);
        for request in requests {
            if !inventory.installed.contains_key(&request.name) {
                self.missing.push(request);
                continue;
            }
            let version = match request.fetch(cx, &self.how)? {
                Some(path) => Some(Constraint::parse(&manager.version_of_file(cx, &path)?)?),
                None => request.version.clone().map(|it| if allow_updates { it.or_newer() } else { it }),
            };
            if reinstall {
                self.to_reinstall.push(request);
            } else if !(Request { version, ..request.clone() }).is_met(
                manager,
                &inventory,
                self.how.ignore_epoch,
            ) {
                self.missing.push(request);
            } else if let Some(files) = self.altered_files(cx, &request)? {
                self.altered.insert(request.name.clone(), files);
                self.to_reinstall.push(request);
            } else {
                self.doomed.extend(inventory.is_marked(&request.name, "purge").then(|| request.name.clone()));
                self.satisfied.push(request);
            }
        }
        Ok(())
    }

    fn altered_files(&self, cx: &Context, request: &Request) -> Result<Option<String>> {
        self.verification.as_ref().map_or(Ok(None), |verification| verification.run(cx, &request.name))
    }

    /// For when there is nothing to install.
    fn plan_holds(self, cx: &mut Context) -> Result<Plan> {
        let has_versions = self.satisfied.iter().any(|request| request.version.is_some());
        let ending = if has_versions { " and are at the desired version" } else { "" };
        let comment = format!("All specified packages are already installed{ending}");
        let Some(is_held) = self.hold else { return Ok(Plan::unchanged(comment)) };

        check_support(cx, is_held)?;
        let predicted = summarize_holds(&comment, predict_holds(cx, &self.names(), is_held)?);
        if predicted.result.is_some() {
            return Ok(Plan::Settled(predicted));
        }
        Ok(Plan::change(predicted, move |cx| Ok(summarize_holds(&comment, self.set_holds(cx)?))))
    }

    /// In a dry run, an earlier state has not added the repository that this one names.
    fn unless_repository_is_pending<T: Default>(&self, cx: &Context, answer: Result<T>) -> Result<T> {
        if cx.is_test && self.how.scope.names_repositories() {
            Ok(answer.unwrap_or_default())
        } else {
            answer
        }
    }

    fn predict(&self, cx: &mut Context) -> Result<Report> {
        let is_open = |request: &&Request| request.version.is_none() && request.source.is_none();
        let open: Vec<_> = self.missing.iter().filter(is_open).map(|request| request.name.as_str()).collect();
        let versions = candidates(cx, &open, &self.how.scope, false);
        let mut versions = self.unless_repository_is_pending(cx, versions)?;
        let offers = self.unless_repository_is_pending(cx, offers_for(cx, &self.missing, &self.how))?;
        let manager = manager(cx)?;
        let mut changes = Map::new();
        for request in &self.missing {
            let version = match request.version.as_ref().and_then(Constraint::sole_version) {
                Some(_) => request.choose_version(manager, &offers, self.how.ignore_epoch).ok().flatten(),
                None => versions.remove(&request.name),
            };
            changes.set(&*request.name, transition("", version.as_deref().unwrap_or("installed")));
        }
        let asked = self.to_reinstall.iter().filter(|request| !self.altered.contains_key(&request.name));
        let reinstalled: Vec<_> = asked.map(Request::label).collect();
        for name in self.doomed.iter().chain(&reinstalled) {
            changes.set(&**name, transition("", "installed"));
        }
        let fates = [
            ("be installed/updated", list(self.missing.iter().map(|request| &request.name))),
            ("have their selection status changed from 'purge' to 'install'", list(&self.doomed)),
            ("be reinstalled", list(reinstalled)),
        ];
        let fates = fates.iter().filter(|(_, names)| !names.is_empty());
        let mut lines: Vec<_> =
            fates.map(|(fate, names)| format!("The following packages would {fate}: {names}")).collect();
        for (name, files) in &self.altered {
            let reason = "because the following files have been altered";
            lines.push(format!("Package '{name}' would be reinstalled {reason}:\n{files}"));
            changes.set(&**name, Map::new());
        }
        Ok(Report::pending(lines.join("\n"), changes))
    }

    fn apply(self, cx: &mut Context) -> Result<Report> {
        let how = Transaction { reinstall: !self.to_reinstall.is_empty(), ..self.how.clone() };
        let outcome = install_all(cx, &[&*self.missing, &*self.to_reinstall].concat(), &how)?;
        if let Some(failure) = outcome.failure() {
            return Ok(failure);
        }
        let (manager, mut changes) = (manager(cx)?, outcome.changes);
        if !self.doomed.is_empty() {
            let before = inventory(cx)?;
            if let Err(error) = manager.set_held(cx, &strings(&self.doomed), false) {
                return Ok(Report::failed(error.into_text(), changes));
            }
            reread_inventory(cx)?;
            let spared = self.doomed.iter().map(|name| (&**name, transition(before.version(name), "")));
            changes.set("purge_desired", spared.collect::<Map>());
        }

        let now = inventory(cx)?;
        let (installed, failed): (Vec<_>, Vec<_>) = self.missing.iter().partition(|request| {
            changes.get_str(&request.name).is_some() && request.is_met(manager, &now, self.how.ignore_epoch)
        });
        let holds = match self.set_holds(cx) {
            Ok(holds) => holds,
            Err(error) => return Ok(Report::failed(error.into_text(), changes)),
        };
        let hold_comments =
            |rank| holds.iter().filter(move |it| hold_rank(&it.1) == rank).map(|it| it.1.comment.clone());

        let mut lines = Vec::new();
        if !failed.is_empty() {
            lines.push(format!("The following packages failed to install/update: {}", labels(&failed)));
        }
        lines.extend(describe_installed(&installed));
        lines.extend(hold_comments(HoldRank::Changed));
        lines.extend(describe_unchanged(&self.satisfied.iter().collect::<Vec<_>>()));
        lines.extend(hold_comments(HoldRank::Unchanged).chain(hold_comments(HoldRank::Failed)));
        let mut is_success = failed.is_empty() && hold_comments(HoldRank::Failed).next().is_none();
        for request in &self.to_reinstall {
            let left = self.altered_files(cx, request).unwrap_or_else(|error| Some(error.into_text()));
            is_success &= left.is_none();
            lines.push(describe_reinstalled(request, self.altered.get(&request.name), left));
        }
        holds.iter().for_each(|(name, hold)| add_hold_changes(&mut changes, name, &hold.changes));
        Ok(Report { result: Some(is_success), ..Report::done(lines.join("\n"), changes) })
    }

    fn set_holds(&self, cx: &mut Context) -> Result<Vec<(String, Report)>> {
        self.hold.map_or(Ok(Vec::new()), |is_held| set_holds(cx, &self.names(), is_held))
    }

    fn names(&self) -> Vec<&str> {
        let requests = self.missing.iter().chain(&self.to_reinstall).chain(&self.satisfied);
        requests.map(|request| request.name.as_str()).collect()
    }
}

fn while_installing(error: Error) -> Error {
    Error::Execution(format!("An error was encountered while installing package(s): {error}"))
}

fn wants_latest(request: &Request) -> bool {
    request.version.as_ref().is_some_and(|version| version.text == "latest")
}

fn resolve_latest(cx: &mut Context, requests: &mut [Request], how: &Transaction) -> Result<()> {
    let names: Vec<_> = requests.iter().filter(|it| wants_latest(it)).map(|it| it.name.as_str()).collect();
    let (newer, inventory) = (candidates(cx, &names, &how.scope, true)?, inventory(cx)?);
    for request in requests.iter_mut().filter(|request| wants_latest(request)) {
        let version =
            newer.get(&request.name).map(String::as_str).or(inventory.versions(&request.name).last());
        request.version = version.map(Constraint::parse).transpose()?;
    }
    Ok(())
}

/// The order in which comments tell of holds.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum HoldRank {
    Changed,
    Unchanged,
    Pending,
    Failed,
}

fn hold_rank(hold: &Report) -> HoldRank {
    match hold.result {
        Some(true) if hold.changes.is_empty() => HoldRank::Unchanged,
        Some(true) => HoldRank::Changed,
        Some(false) => HoldRank::Failed,
        None => HoldRank::Pending,
    }
}

fn summarize_holds(opening: &str, mut holds: Vec<(String, Report)>) -> Report {
    holds.sort_by_key(|(_, hold)| hold_rank(hold));
    let mut report = Report::done(opening, Map::new());
    for (name, hold) in holds {
        report.comment += &format!(".\n{}", hold.comment);
        report.result = hold.result;
        if !hold.changes.is_empty() {
            report.changes.set(name, hold.changes);
        }
    }
    report
}

/// Salt puts a package's selection on a line below its version.
fn add_hold_changes(changes: &mut Map, name: &str, hold: &Map) {
    let Some(Value::Map(versions)) = changes.get_str_mut(name) else {
        if let Some(new) = hold.get_str("new") {
            changes.set(name, brine_value::map! { "new" => new.clone() });
        }
        return;
    };
    for (side, selection) in hold {
        let version = versions.get(side).map(Value::to_string).unwrap_or_default();
        versions.set(side.clone(), format!("{version}\n{selection}").trim_start());
    }
}

fn labels(requests: &[&Request]) -> String {
    list(requests.iter().map(|request| request.label()))
}

fn describe_installed(requests: &[&Request]) -> Option<String> {
    Some(match (requests.len(), labels(requests)) {
        (0, _) => return None,
        (_, names) if names.len() <= MAX_INSTALLED_LIST_BYTES => {
            format!("The following packages were installed/updated: {names}")
        }
        (1, _) => "1 targeted package was installed/updated.".to_owned(),
        (count, _) => format!("{count} targeted packages were installed/updated."),
    })
}

fn describe_reinstalled(request: &Request, altered: Option<&String>, left: Option<String>) -> String {
    let name = request.label();
    match (altered, left) {
        (_, Some(files)) => {
            format!(
                "Reinstall was not successful for package {name}. The following files could not be remediated:\n{files}"
            )
        }
        (Some(files), _) => {
            format!("Package {name} was reinstalled. The following files were remediated:\n{files}")
        }
        _ => format!("Package {name} was reinstalled."),
    }
}

fn describe_unchanged(requests: &[&Request]) -> Option<String> {
    match requests.len() {
        0 => None,
        1..=MAX_UNCHANGED_NAMES => {
            Some(format!("The following packages were already installed: {}", labels(requests)))
        }
        count => Some(format!("{count} targeted packages were already installed")),
    }
}
