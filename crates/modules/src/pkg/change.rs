//! The `pkg` functions that change packages, and the operations that they share with the states.

use brine_output::Format;
use brine_target::Glob;
use brine_value::{Map, Value, map};

use super::inventory::{Inventory, differences, transition};
use super::request::{Entries, Request};
use super::{Complaint, Item, Transaction, inventory, list, manager, refresh_if, reread_inventory};
use crate::error::{Error, Result};
use crate::function::{Context, Report, Switch, Unsupported, argument_group, functions};

argument_group!(
    /// The options of every function and state that installs.
    pub struct Options {
        pub fromrepo: Option<String>,
        #[default_to(false)]
        skip_verify: bool,
        _debconf: Unsupported,
        #[default_to(0)]
        pub cache_valid_time: u64,
        repo: Option<String>,
        install_recommends: Option<bool>,
        #[default_to(false)]
        only_upgrade: bool,
        #[default_to(false)]
        force_yes: bool,
        #[default_to(false)]
        force_conf_new: bool,
        #[default_to(false)]
        downloadonly: bool,
        _env: Unsupported,
        _timeout: Unsupported,
    }
);

functions!(
    /// Installs packages, and gives the old and new version of each that changed.
    ///
    /// name: one package, or several with commas between.
    /// pkgs: a list of names, or of `name: version` pairs.
    /// sources: a list of `name: path or URL` pairs, for package files.
    /// version: such as 1.2-3, 1.2* or >=1.2,<2. It may be lower than the installed one.
    /// fromrepo: the release to prefer, such as bookworm-backports.
    /// force_conf_new: True replaces config files that were edited.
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
        #[default_to(false)] reinstall: bool,
        ignore_epoch: Option<bool>,
        saltenv: Option<String>,
    ) -> Result<Map> {
        let requests =
            Request::for_packages_or_files(cx, name.as_deref(), version.as_deref(), pkgs, sources)?;
        refresh_if(cx, Some(refresh), options.cache_valid_time)?;
        let how = Transaction { reinstall, ..options.transaction() };
        let outer = cx.saltenv.clone();
        cx.saltenv = saltenv.or_else(|| outer.clone());
        let outcome = install_all(cx, &requests, how, ignore_epoch);
        cx.saltenv = outer;
        outcome?.into_return()
    }

    /// Removes packages, and leaves their config files. A name may have a `*`.
    ///
    /// CLI Example: `salt '*' pkg.remove telnet,rsh-client`
    #[function("pkg.remove", Changes)]
    fn remove(cx: &mut Context, name: Option<String>, pkgs: Option<Entries>) -> Result<Map> {
        let names = matching_names(cx, name, pkgs, false)?;
        remove_all(cx, &names, false)?.into_return()
    }

    /// Removes packages with their config files. A name may have a `*`.
    ///
    /// CLI Example: `salt '*' pkg.purge 'exim4*'`
    #[function("pkg.purge", Changes)]
    fn purge(cx: &mut Context, name: Option<String>, pkgs: Option<Entries>) -> Result<Map> {
        let names = matching_names(cx, name, pkgs, true)?;
        remove_all(cx, &names, true)?.into_return()
    }

    /// Upgrades all packages. With dist_upgrade=True it may also add and remove some.
    ///
    /// CLI Example: `salt '*' pkg.upgrade`
    #[function("pkg.upgrade", Changes)]
    fn upgrade(
        cx: &mut Context,
        #[default_to(true)] refresh: Switch,
        #[default_to(false)] dist_upgrade: bool,
        #[default_to(false)] allow_downgrades: bool,
        #[default_to(false)] download_only: bool,
        options: Options,
    ) -> Result<Map> {
        refresh_if(cx, Some(refresh), options.cache_valid_time)?;
        let download_only = download_only || options.downloadonly;
        let how = Transaction { allow_downgrades, download_only, ..options.transaction() };
        upgrade_all(cx, dist_upgrade, &how)?.into_return()
    }

    /// Keeps packages at their versions.
    ///
    /// CLI Example: `salt '*' pkg.hold pkgs='[kubelet, kubeadm]'`
    #[function("pkg.hold", Changes)]
    fn hold(
        cx: &mut Context,
        name: Option<String>,
        pkgs: Option<Entries>,
        sources: Option<Entries>,
    ) -> Result<Map> {
        let requests = Request::for_packages_or_files(cx, name.as_deref(), None, pkgs, sources)?;
        set_holds(cx, &requests, true)
    }

    /// Lets held packages be upgraded again.
    ///
    /// CLI Example: `salt '*' pkg.unhold kubelet`
    #[function("pkg.unhold", Changes)]
    fn unhold(
        cx: &mut Context,
        name: Option<String>,
        pkgs: Option<Entries>,
        sources: Option<Entries>,
    ) -> Result<Map> {
        let requests = Request::for_packages_or_files(cx, name.as_deref(), None, pkgs, sources)?;
        set_holds(cx, &requests, false)
    }
);

/// What a run of the package manager changed, whether or not it succeeded.
pub struct Outcome {
    pub changes: Map,
    errors: Vec<String>,
    /// As in "Problem encountered installing package(s)".
    activity: &'static str,
}

impl Options {
    pub(super) fn transaction(&self) -> Transaction {
        Transaction {
            repo: self.fromrepo.clone().or_else(|| self.repo.clone()),
            recommends: self.install_recommends,
            skip_verify: self.skip_verify,
            force_yes: self.force_yes,
            replace_config: self.force_conf_new,
            only_upgrade: self.only_upgrade,
            download_only: self.downloadonly,
            ..Transaction::default()
        }
    }
}

impl Outcome {
    /// A state's result, if there were errors.
    pub fn failure(&self) -> Option<Report> {
        Some(Report::failed(self.describe_errors(Map::new())?, self.changes.clone()))
    }

    fn into_return(self) -> Result<Map> {
        let errors = self.describe_errors(map! { "changes" => self.changes.clone() });
        errors.map_or(Ok(self.changes), |text| Err(Error::Execution(text)))
    }

    fn describe_errors(&self, mut details: Map) -> Option<String> {
        details.set("errors", Some(self.errors.clone()).filter(|errors| !errors.is_empty())?);
        let details = brine_output::render(Format::Nested, &details.into(), &Default::default());
        Some(format!(
            "Problem encountered {}. Additional info follows:\n\n{}",
            self.activity,
            details.trim_end()
        ))
    }
}

/// A held package is released for the while, as in Salt.
pub(super) fn install_all(
    cx: &mut Context,
    requests: &[Request],
    mut how: Transaction,
    ignore_epoch: Option<bool>,
) -> Result<Outcome> {
    let (manager, old) = (manager(cx)?, inventory(cx)?);
    let files = requests.iter().map(|request| request.fetch(cx)).collect::<Result<Vec<_>>>()?;
    let (mut items, mut errors) = (Vec::new(), Vec::new());
    for (request, file) in requests.iter().zip(&files) {
        let version = match file {
            Some(path) => Some(manager.version_of_file(cx, path)?),
            None => match choose_version(cx, request, ignore_epoch)? {
                Ok(version) => version,
                Err(problem) => {
                    errors.push(problem);
                    continue;
                }
            },
        };
        let versions = version.as_ref().zip(old.installed.get(&request.name));
        how.allow_downgrades |= versions.is_some_and(|(new, old)| manager.compare(new, old).is_lt());
        items.push(file.as_deref().map_or(Item::Named { name: &request.name, version }, Item::File));
    }

    let names = || requests.iter().map(|request| request.name.as_str());
    if !items.is_empty() {
        let held: Vec<_> = names().filter(|name| old.is_marked(name, "hold")).collect();
        errors.extend(with_holds_released(cx, &held, || manager.install(cx, &items, &how))?);
    }
    let mut changes = differences(&old.installed, &reread_inventory(cx)?.installed);
    for name in names().filter(|name| how.reinstall && errors.is_empty() && old.installed.contains_key(*name))
    {
        changes.entry(name.into()).or_insert_with(|| transition(old.version(name), old.version(name)).into());
    }
    Ok(Outcome { changes, errors, activity: "installing package(s)" })
}

/// The highest version on offer that the request admits, or else why there is none. `None` stands for any.
pub fn choose_version(
    cx: &Context,
    request: &Request,
    ignore_epoch: Option<bool>,
) -> Result<std::result::Result<Option<String>, String>> {
    let Some(wanted) = &request.version else { return Ok(Ok(None)) };
    let manager = manager(cx)?;
    let offered =
        manager.offers(cx, &[&request.name], None)?.remove(&request.name).unwrap_or_default().versions;
    let versions = || offered.iter().map(String::as_str);
    // A version as written goes before the same one under another epoch.
    let exact = versions().find(|version| Some(*version) == wanted.sole_version());
    let admitted = exact.or_else(|| versions().find(|it| wanted.admits(manager, it, ignore_epoch)));
    // Of a plain version that it lacks, the package manager complains best.
    Ok(admitted.or(wanted.sole_version()).map(|version| Some(version.to_owned())).ok_or_else(|| {
        let available = if offered.is_empty() { "None".to_owned() } else { list(&offered) };
        format!("No version matching '{}' could be found (available: {available})", request.label())
    }))
}

fn with_holds_released(
    cx: &Context,
    names: &[&str],
    act: impl FnOnce() -> Result<Complaint>,
) -> Result<Complaint> {
    let manager = manager(cx)?;
    let set_all = |is_held| names.iter().try_for_each(|name| manager.set_held(cx, name, is_held));
    let acted = set_all(false).and_then(|()| act());
    let restored = set_all(true);
    Ok(acted?.or(restored.err().map(Error::into_text)))
}

fn matching_names(
    cx: &mut Context,
    name: Option<String>,
    pkgs: Option<Entries>,
    purge: bool,
) -> Result<Vec<String>> {
    let requests = Request::for_packages(cx, name.as_deref(), None, pkgs)?;
    let globs: Vec<_> = requests.iter().map(|request| Glob::new(&request.name)).collect();
    let inventory = inventory(cx)?;
    let names = inventory.installed.keys().chain(inventory.remnants.keys().filter(|_| purge));
    Ok(names.filter(|name| globs.iter().any(|glob| glob.matches(name))).cloned().collect())
}

pub fn remove_all(cx: &mut Context, names: &[String], purge: bool) -> Result<Outcome> {
    let activity = "removing package(s)";
    if names.is_empty() {
        return Ok(Outcome { changes: Map::new(), errors: Vec::new(), activity });
    }
    let old = inventory(cx)?;
    let errors = manager(cx)?.remove(cx, names, purge)?.into_iter().collect();
    let new = reread_inventory(cx)?;
    let mut changes = differences(&old.installed, &new.installed);
    if purge {
        changes = map! { "removed" => differences(&old.remnants, &new.remnants), "installed" => changes };
    }
    Ok(Outcome { changes, errors, activity })
}

pub(super) fn upgrade_all(cx: &mut Context, is_full: bool, how: &Transaction) -> Result<Outcome> {
    let old = inventory(cx)?;
    let errors = manager(cx)?.upgrade(cx, is_full, how)?.into_iter().collect();
    let changes = differences(&old.installed, &reread_inventory(cx)?.installed);
    Ok(Outcome { changes, errors, activity: "upgrading packages" })
}

fn set_holds(cx: &mut Context, requests: &[Request], is_held: bool) -> Result<Map> {
    let mut results = Map::new();
    for Request { name, .. } in requests {
        let Report { result, comment, changes, .. } = set_hold(cx, name, is_held)?;
        let entry =
            map! { "name" => &**name, "changes" => changes, "result" => result, "comment" => comment };
        results.set(&**name, entry);
    }
    Ok(results)
}

/// What [`set_hold`] would report under `test=True`.
pub fn predict_hold(inventory: &Inventory, name: &str, is_held: bool) -> Report {
    let goal = if is_held { "to be held" } else { "not to be held" };
    if !is_held && !inventory.selections.contains_key(name) {
        Report::failed(format!("Package {name} does not have a state."), Map::new())
    } else if inventory.is_marked(name, "hold") == is_held {
        Report::done(format!("Package {name} is already set {goal}."), Map::new())
    } else {
        Report::pending(format!("Package {name} is set {goal}."), Map::new())
    }
}

pub fn set_hold(cx: &mut Context, name: &str, is_held: bool) -> Result<Report> {
    let old = inventory(cx)?;
    let predicted = predict_hold(&old, name, is_held);
    if predicted.result.is_some() {
        return Ok(predicted);
    }
    if let Err(error) = manager(cx)?.set_held(cx, name, is_held) {
        return Ok(Report::failed(error.into_text(), Map::new()));
    }
    let selection = |inventory: &Inventory| Value::from(inventory.selections.get(name).cloned());
    let changes = map! { "old" => selection(&old), "new" => selection(&*reread_inventory(cx)?) };
    Ok(Report::done(
        format!("Package {name} is {} being held.", if is_held { "now" } else { "no longer" }),
        changes,
    ))
}
