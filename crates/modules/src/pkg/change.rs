//! The `pkg` functions that change packages, and the operations that they share with the states.

use std::collections::BTreeMap;

use brine_output::Format;
use brine_target::Glob;
use brine_value::{Map, Value, map};

use super::inventory::{Inventory, differences, transition};
use super::options::{Options, Process, Transaction, upgrade_options};
use super::request::{Entries, Request};
use super::{
    Family, Item, Removal, Step, apt, debconf, dnf, family, inventory, list, manager, refresh_if,
    reread_inventory, strings,
};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Keywords, Report, Switch, functions};

functions!(
    /// Installs packages, and gives the old and new version of each that changed.
    ///
    /// name: one package, or several with commas between.
    /// pkgs: a list of names, or of `name: version` pairs.
    /// sources: a list of `name: path or URL` pairs, for package files.
    /// version: such as 1.2-3, 1.2* or >=1.2,<2. It may be lower than the installed one.
    /// fromrepo: on apt the release to prefer, such as bookworm-backports, and on dnf the only repository to use.
    /// debconf: the path or URL of a file of answers for the packages' questions.
    /// force_conf_new: True has apt replace config files that were edited.
    /// update_holds: True lets dnf change a held package, and holds it at the new version.
    ///
    /// CLI Example: `salt '*' pkg.install pkgs='[curl, {nginx: 1.22*}]' refresh=True`
    #[function("pkg.install", Changes)]
    fn install(
        cx: &mut Context,
        name: Option<String>,
        #[default_to(false)] refresh: Switch,
        #[last_positional("debconf")] options: Options,
        pkgs: Option<Entries>,
        sources: Option<Entries>,
        version: Option<String>,
        #[default_to(false)] reinstall: Switch,
    ) -> Result<Map> {
        let requests =
            Request::for_packages_or_files(cx, name.as_deref(), version.as_deref(), pkgs, sources)?;
        let how = Transaction { reinstall: reinstall.0, ..options.transaction() };
        refresh_if(cx, Some(refresh), &how.scope)?;
        install_all(cx, &requests, &how)?.into_return()
    }

    /// Removes packages, and on apt leaves their config files. A name may have a `*`.
    ///
    /// CLI Example: `salt '*' pkg.remove telnet,rsh-client`
    #[function("pkg.remove", Changes)]
    fn remove(
        cx: &mut Context,
        name: Option<String>,
        pkgs: Option<Entries>,
        process: Process,
    ) -> Result<Map> {
        let targets = matching(cx, name, pkgs, false)?;
        remove_all(cx, &targets, false, &process.transaction())?.into_return()
    }

    /// Removes packages with their config files. A name may have a `*`.
    ///
    /// CLI Example: `salt '*' pkg.purge 'exim4*'`
    #[function("pkg.purge", Changes)]
    fn purge(cx: &mut Context, name: Option<String>, pkgs: Option<Entries>, process: Process) -> Result<Map> {
        let targets = matching(cx, name, pkgs, true)?;
        remove_all(cx, &targets, true, &process.transaction())?.into_return()
    }

    /// Upgrades all packages, or those in name or pkgs. On dnf, further keywords such as security=True and
    /// exclude='kernel*' become its options.
    ///
    /// dist_upgrade: True lets apt add and remove packages.
    /// minimal: True has dnf go only as far as the versions that fix a bug or a security problem.
    ///
    /// CLI Example: `salt '*' pkg.upgrade`
    #[function("pkg.upgrade" | "pkg.update", Changes)]
    fn upgrade(
        cx: &mut Context,
        #[default_to(true)] refresh: Value,
        #[default_to(false)] dist_upgrade: bool,
        name: Option<String>,
        pkgs: Option<Entries>,
        #[default_to(false)] allow_downgrades: bool,
        #[default_to(false)] download_only: bool,
        #[default_to(false)] minimal: bool,
        #[default_to(true)] obsoletes: bool,
        #[last_positional("dist_upgrade")] options: Options,
        others: Keywords,
    ) -> Result<Map> {
        // In Salt, the first parameter is `refresh` on apt and `name` on dnf.
        let is_name = |text: &&str| !["true", "false"].contains(&&*text.to_lowercase());
        let first = refresh.as_str().filter(is_name).map(str::to_owned);
        let refresh = first.is_some() || Switch::from_value(refresh).is_ok_and(|it| it.0);
        let requests = match (name.or(first), pkgs.filter(|pkgs| !pkgs.0.is_empty())) {
            (None, None) => Vec::new(),
            (name, pkgs) => Request::for_packages(cx, name.as_deref(), None, pkgs)?,
        };
        let mut how = Transaction { dist_upgrade, allow_downgrades, minimal, ..options.transaction() };
        how.download_only |= download_only;
        how.upgrade_options = upgrade_options(cx, others.0)?;
        how.upgrade_options.extend((!obsoletes).then(|| "--setopt=obsoletes=False".to_owned()));
        refresh_if(cx, Some(Switch(refresh)), &how.scope)?;
        let names: Vec<_> = requests.into_iter().map(|request| request.name).collect();
        upgrade_all(cx, &names, &how)?.into_return()
    }

    /// Removes the packages that came as dependencies and are needed no longer. With list_only=True, only names them.
    ///
    /// CLI Example: `salt '*' pkg.autoremove purge=True`
    #[function("pkg.autoremove", Changes)]
    fn autoremove(
        cx: &mut Context,
        #[default_to(false)] list_only: bool,
        #[default_to(false)] purge: bool,
    ) -> Result<Value> {
        let mut names = match family(cx)? {
            Family::Apt => apt::unneeded(cx)?,
            Family::Dnf => dnf::unneeded(cx)?,
        };
        names.sort();
        if list_only {
            return Ok(names.into());
        }
        let targets: Vec<_> = names.into_iter().map(|name| Removal { name, version: None }).collect();
        let old = inventory(cx)?;
        let outcome = remove_all(cx, &targets, purge, &Transaction::default())?;
        let changes = differences(&old.installed, &inventory(cx)?.installed);
        Outcome { changes, ..outcome }.into_return().map(Value::from)
    }
);

/// What a run of the package manager changed, whether or not it succeeded.
pub struct Outcome {
    pub changes: Map,
    errors: Vec<String>,
    /// As in "Problem encountered installing package(s)".
    heading: &'static str,
}

impl Outcome {
    /// A state's result, if there were errors.
    pub fn failure(&self) -> Option<Report> {
        Some(Report::failed(self.describe_errors(Map::new())?, self.changes.clone()))
    }

    pub fn into_return(self) -> Result<Map> {
        let errors = self.describe_errors(map! { "changes" => self.changes.clone() });
        errors.map_or(Ok(self.changes), |text| Err(Error::Execution(text)))
    }

    fn describe_errors(&self, mut details: Map) -> Option<String> {
        details.set("errors", Some(self.errors.clone()).filter(|errors| !errors.is_empty())?);
        let details = brine_output::render(Format::Nested, &details.into(), &Default::default());
        Some(format!("{}. Additional info follows:\n\n{}", self.heading, details.trim_end()))
    }
}

/// As in Salt, apt releases a held package for the while, and dnf only with `update_holds`.
pub(super) fn install_all(cx: &mut Context, requests: &[Request], how: &Transaction) -> Result<Outcome> {
    let (family, manager, old) = (family(cx)?, manager(cx)?, inventory(cx)?);
    let (mut items, mut errors) = choose_items(cx, requests, how)?;
    if let Some(url) = how.debconf.as_ref().filter(|_| family == Family::Apt) {
        debconf::preseed(cx, url, how.saltenv.as_deref())?;
    }

    let mut held = manager.held(cx, &items.iter().map(|item| item.name).collect::<Vec<_>>())?;
    if family == Family::Dnf && !how.update_holds && !held.is_empty() {
        items.retain(|item| !held.contains(item.name));
        errors.push(format!(
            "The following package(s) could not be updated because they are being held: {}. Set 'update_holds' \
             to True to temporarily unhold these packages so that they can be updated.",
            list(std::mem::take(&mut held))
        ));
    }
    if !items.is_empty() {
        let held: Vec<_> = held.iter().map(String::as_str).collect();
        let set_held = |is_held| if held.is_empty() { Ok(()) } else { manager.set_held(cx, &held, is_held) };
        let installed = set_held(false).and_then(|()| manager.install(cx, &items, how));
        errors.extend([installed, set_held(true)].into_iter().filter_map(Result::err).map(Error::into_text));
    }

    let mut changes = differences(&old.installed, &reread_inventory(cx)?.installed);
    for Item { name, .. } in items.iter().filter(|item| item.step == Step::Reinstall && errors.is_empty()) {
        let version = old.version(name);
        changes.entry((*name).into()).or_insert_with(|| transition(version, version).into());
    }
    let heading = match family {
        Family::Apt => "Problem encountered installing package(s)",
        Family::Dnf => "Error occurred installing package(s)",
    };
    Ok(Outcome { changes, errors, heading })
}

/// What to ask the package manager for, and why the other requests cannot be met.
fn choose_items<'a>(
    cx: &mut Context,
    requests: &'a [Request],
    how: &Transaction,
) -> Result<(Vec<Item<'a>>, Vec<String>)> {
    let (manager, old) = (manager(cx)?, inventory(cx)?);
    let offers = offers_for(cx, requests, how)?;
    let (mut items, mut errors) = (Vec::new(), Vec::new());
    for request in requests {
        let file = request.fetch(cx, how)?;
        let chosen = match &file {
            Some(path) => Ok(Some(manager.version_of_file(cx, path)?)),
            None => request.choose_version(manager, &offers, how.ignore_epoch),
        };
        let Ok(version) = chosen.map_err(|problem| errors.push(problem)) else { continue };
        let compare =
            |old| version.as_ref().map_or(std::cmp::Ordering::Equal, |new| manager.compare(new, old));
        let orders: Vec<_> = old.versions(&request.name).map(compare).collect();
        let step = if how.reinstall && orders.iter().any(|order| order.is_eq()) {
            Step::Reinstall
        } else if !orders.is_empty() && orders.iter().all(|order| order.is_lt()) {
            Step::Downgrade
        } else {
            Step::Install
        };
        items.push(Item { name: &request.name, version, file, step });
    }
    Ok((items, errors))
}

/// Asks once, about those requests that have a version.
pub(super) fn offers_for(
    cx: &Context,
    requests: &[Request],
    how: &Transaction,
) -> Result<BTreeMap<String, Vec<String>>> {
    let names: Vec<_> = requests.iter().filter(|it| it.version.is_some()).map(|it| &it.name).collect();
    if names.is_empty() { Ok(BTreeMap::new()) } else { manager(cx)?.offers(cx, &strings(&names), &how.scope) }
}

fn matching(
    cx: &mut Context,
    name: Option<String>,
    pkgs: Option<Entries>,
    purge: bool,
) -> Result<Vec<Removal>> {
    let (manager, inventory) = (manager(cx)?, inventory(cx)?);
    let mut targets = Vec::new();
    for request in Request::for_packages(cx, name.as_deref(), None, pkgs)? {
        let glob = Glob::new(&request.name);
        for name in inventory.installed.keys().chain(inventory.remnants.keys()).filter(|it| glob.matches(it))
        {
            let request = Request { name: name.clone(), ..request.clone() };
            targets.extend(request.removals(manager, &inventory, purge, None));
        }
    }
    Ok(targets)
}

pub(super) fn remove_all(
    cx: &mut Context,
    targets: &[Removal],
    purge: bool,
    how: &Transaction,
) -> Result<Outcome> {
    let family = family(cx)?;
    let heading = match family {
        Family::Apt => "Problem encountered removing package(s)",
        Family::Dnf => "Error occurred removing package(s)",
    };
    if targets.is_empty() {
        return Ok(Outcome { changes: Map::new(), errors: Vec::new(), heading });
    }
    let old = inventory(cx)?;
    let errors = Vec::from_iter(manager(cx)?.remove(cx, targets, purge, how).err().map(Error::into_text));
    let new = reread_inventory(cx)?;
    let mut changes = differences(&old.installed, &new.installed);
    if purge && family == Family::Apt {
        changes = map! { "removed" => differences(&old.remnants, &new.remnants), "installed" => changes };
    } else {
        changes.extend(broken_and_gone(&old, &new));
    }
    Ok(Outcome { changes, errors, heading })
}

fn broken_and_gone(old: &Inventory, new: &Inventory) -> Map {
    let gone = old.broken.difference(&new.broken).filter(|name| !new.installed.contains_key(*name));
    gone.filter_map(|name| Some((&**name, transition(old.remnants.get(name)?, "")))).collect()
}

pub(super) fn upgrade_all(cx: &mut Context, names: &[String], how: &Transaction) -> Result<Outcome> {
    let old = inventory(cx)?;
    let errors = Vec::from_iter(manager(cx)?.upgrade(cx, names, how).err().map(Error::into_text));
    let changes = differences(&old.installed, &reread_inventory(cx)?.installed);
    Ok(Outcome { changes, errors, heading: "Problem encountered upgrading packages" })
}
