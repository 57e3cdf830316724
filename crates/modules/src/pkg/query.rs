//! The `pkg` functions that change no package.

use brine_target::Glob;
use brine_value::{Map, Value, map};

use super::constraint::without_epoch;
use super::inventory::Versions;
use super::options::{Filter, Repositories, Scope, Transaction, upgrade_options};
use super::request::package_name;
use super::{Family, apt, dnf, family, inventory, manager, one_or_all, refresh_if, repo, strings};
use crate::error::Result;
use crate::function::{Context, Keywords, Rest, Switch, Unsupported, functions};

functions!(
    /// Gives the version of each installed package.
    ///
    /// removed: True gives instead those of which only a part is left, such as the config files.
    /// purge_desired: True gives only those that are marked to be purged.
    ///
    /// CLI Example: `salt '*' pkg.list_pkgs`
    #[function("pkg.list_pkgs", Reads)]
    fn list_pkgs(
        cx: &mut Context,
        #[default_to(false)] versions_as_list: Switch,
        #[default_to(false)] removed: Switch,
        #[default_to(false)] purge_desired: Switch,
        _attr: Unsupported,
        // The list is never stale.
        #[last_positional("purge_desired")] _use_context: Option<bool>,
    ) -> Result<Map> {
        let inventory = inventory(cx)?;
        let versions = if removed.0 { &inventory.remnants } else { &inventory.installed };
        let listed =
            versions.iter().filter(|(name, _)| !purge_desired.0 || inventory.is_marked(name, "purge"));
        Ok(listed.map(|(name, version)| (name.as_str(), shape(version, versions_as_list))).collect())
    }

    /// Gives a package's installed version, or an empty string. For several names or a `*`, gives a dictionary.
    ///
    /// CLI Example: `salt '*' pkg.version openssl`
    #[function("pkg.version", Reads)]
    fn version(
        cx: &mut Context,
        names: Rest<String>,
        #[default_to(false)] versions_as_list: Switch,
        // Salt takes them, and they change nothing.
        _refresh: Option<bool>,
        _saltenv: Option<String>,
    ) -> Result<Value> {
        let inventory = inventory(cx)?;
        let version = |name: &str| shape(inventory.version(name), versions_as_list);
        let mut versions = Map::new();
        for name in &names.0 {
            if name.contains('*') {
                let glob = Glob::new(name);
                let matches = inventory.installed.keys().filter(|name| glob.matches(name));
                matches.for_each(|name| versions.set(name.as_str(), version(name)));
            } else if names.0.len() == 1 {
                return Ok(version(name));
            } else {
                versions.set(name.as_str(), version(name));
            }
        }
        Ok(versions.into())
    }

    /// Gives the version that a package could be installed at or upgraded to, or an empty string. For several
    /// names, gives a dictionary.
    ///
    /// show_installed: True gives the version even if it is installed already.
    ///
    /// CLI Example: `salt '*' pkg.latest_version nginx fromrepo=bookworm-backports`
    #[function("pkg.latest_version" | "pkg.available_version", Reads)]
    fn latest_version(
        cx: &mut Context,
        names: Rest<String>,
        #[default_to(true)] refresh: Switch,
        #[default_to(false)] show_installed: Switch,
        repositories: Repositories,
    ) -> Result<Value> {
        let valid = names.0.iter().map(|name| package_name(cx, name)).collect::<Result<Vec<_>>>()?;
        let scope = repositories.scope();
        refresh_if(cx, Some(Switch(refresh.0 && !valid.is_empty())), &scope)?;
        let found = candidates(cx, &strings(&valid), &scope, !show_installed.0)?;
        let versions = valid.iter().map(|name| found.get(name).cloned().unwrap_or_default());
        Ok(one_or_all(names.0.into_iter().zip(versions).collect()))
    }

    /// Says whether the repositories have a newer version of a package.
    ///
    /// CLI Example: `salt '*' pkg.upgrade_available openssl`
    #[function("pkg.upgrade_available", Reads)]
    fn upgrade_available(
        cx: &mut Context,
        name: String,
        #[default_to(true)] refresh: Switch,
        #[last_positional("name")] repositories: Repositories,
    ) -> Result<bool> {
        Ok(latest_version(cx, Rest(vec![name]), refresh, Switch(false), repositories)?.is_truthy())
    }

    /// Gives the packages that an upgrade would install, with their new versions. On dnf, further keywords such
    /// as security=True become its options.
    ///
    /// CLI Example: `salt '*' pkg.list_upgrades refresh=False`
    #[function("pkg.list_upgrades" | "pkg.list_updates", Reads)]
    fn list_upgrades(
        cx: &mut Context,
        #[default_to(true)] refresh: Switch,
        #[default_to(true)] dist_upgrade: bool,
        repositories: Repositories,
        others: Keywords,
    ) -> Result<Map> {
        let (scope, upgrade_options) = (repositories.scope(), upgrade_options(cx, others.0)?);
        refresh_if(cx, Some(refresh), &scope)?;
        let how = Transaction { scope, dist_upgrade, upgrade_options, ..Transaction::default() };
        Ok(manager(cx)?.upgrades(cx, &how)?.into_iter().collect())
    }

    /// Fetches the repositories' indexes. On apt, gives True for each that changed, None if it did not, else
    /// False. On dnf, gives True if there are upgrades, None if there are none, and False on an error.
    ///
    /// cache_valid_time: apt does nothing if they were fetched less than this many seconds ago.
    /// failhard: True makes a repository that apt cannot reach an error.
    /// check_update: False only marks dnf's indexes as out of date.
    ///
    /// CLI Example: `salt '*' pkg.refresh_db`
    #[function("pkg.refresh_db" | "pkg.clean_metadata", Changes)]
    fn refresh_db(
        cx: &mut Context,
        #[default_to(0)] cache_valid_time: u64,
        #[default_to(false)] failhard: Switch,
        #[default_to(true)] check_update: bool,
        #[last_positional("failhard")] filter: Filter,
    ) -> Result<Value> {
        let scope = filter.scope(cache_valid_time);
        let indexes = match family(cx)? {
            Family::Apt => apt::update(cx, scope.max_age, failhard.0)?.into(),
            Family::Dnf => dnf::refresh_db(cx, &scope, check_update)?.into(),
        };
        cx.packages.refreshed = repo::stamp(cx).ok();
        Ok(indexes)
    }

    /// Splits a name such as zsh:i386 or zsh.i686 into the package's own name and its architecture.
    ///
    /// CLI Example: `salt '*' pkg.parse_arch zsh:i386`
    #[function("pkg.parse_arch", Reads)]
    fn parse_arch(cx: &mut Context, name: String) -> Result<Map> {
        let (bare, arch) = match family(cx)? {
            Family::Apt => name.rsplit_once(':').map_or((&*name, None), |(bare, arch)| (bare, Some(arch))),
            Family::Dnf => dnf::split_architecture(&name),
        };
        Ok(map! { "name" => bare, "arch" => arch })
    }

    /// Gives -1, 0 or 1 as the first version is lower than, equal to or higher than the second.
    ///
    /// CLI Example: `salt '*' pkg.version_cmp 1.2~rc1-1 1.2-1`
    #[function("pkg.version_cmp", Reads)]
    fn version_cmp(
        cx: &mut Context,
        pkg1: String,
        pkg2: String,
        #[default_to(false)] ignore_epoch: bool,
    ) -> Result<i32> {
        let [left, right] = [&*pkg1, &*pkg2].map(|it| if ignore_epoch { without_epoch(it) } else { it });
        Ok(manager(cx)?.compare(left, right) as i32)
    }

    /// Drops the architecture from a package's name, if it is the host's own.
    ///
    /// CLI Example: `salt '*' pkg.normalize_name zsh:amd64`
    #[function("pkg.normalize_name", Reads)]
    fn normalize_name(cx: &mut Context, name: String) -> Result<String> {
        Ok(manager(cx)?.normalize(cx, &name).to_owned())
    }
);

/// The version that the package manager would choose for each name that has one.
pub(super) fn candidates(
    cx: &mut Context,
    names: &[&str],
    scope: &Scope,
    only_newer: bool,
) -> Result<Versions> {
    if names.is_empty() {
        return Ok(Versions::new());
    }
    let (manager, inventory) = (manager(cx)?, inventory(cx)?);
    let mut found = manager.candidates(cx, names, scope)?;
    found.retain(|name, new| {
        !only_newer || inventory.versions(name).all(|old| manager.compare(new, old).is_gt())
    });
    Ok(found)
}

fn shape(version: &str, as_list: Switch) -> Value {
    if as_list.0 { version.split_terminator(',').collect() } else { version.into() }
}
