//! The `pkg` functions that change no package.

use std::collections::BTreeMap;

use brine_target::Glob;
use brine_value::{Map, Value};

use super::constraint::without_epoch;
use super::request::package_name;
use super::{inventory, manager, refresh_if};
use crate::error::Result;
use crate::function::{Context, Rest, Switch, functions};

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
    #[function("pkg.latest_version", Reads)]
    fn latest_version(
        cx: &mut Context,
        names: Rest<String>,
        #[default_to(true)] refresh: Switch,
        #[default_to(false)] show_installed: Switch,
        fromrepo: Option<String>,
        #[default_to(0)] cache_valid_time: u64,
    ) -> Result<Value> {
        let valid = names.0.iter().map(|name| package_name(cx, name)).collect::<Result<Vec<_>>>()?;
        let valid: Vec<_> = valid.iter().map(String::as_str).collect();
        refresh_if(cx, Some(refresh), cache_valid_time)?;
        let found = candidates(cx, &valid, fromrepo.as_deref(), !show_installed.0)?;
        let version = |name: &&str| found.get(*name).cloned().unwrap_or_default();
        Ok(match valid.as_slice() {
            [] => "".into(),
            [name] => version(name).into(),
            _ => names.0.into_iter().zip(valid.iter().map(version)).collect::<Map>().into(),
        })
    }

    /// Another name for `pkg.latest_version`.
    ///
    /// CLI Example: `salt '*' pkg.available_version nginx`
    #[function("pkg.available_version", Reads)]
    fn available_version(
        cx: &mut Context,
        names: Rest<String>,
        #[default_to(true)] refresh: Switch,
        #[default_to(false)] show_installed: Switch,
        fromrepo: Option<String>,
        #[default_to(0)] cache_valid_time: u64,
    ) -> Result<Value> {
        latest_version(cx, names, refresh, show_installed, fromrepo, cache_valid_time)
    }

    /// Says whether the repositories have a newer version of a package.
    ///
    /// CLI Example: `salt '*' pkg.upgrade_available openssl`
    #[function("pkg.upgrade_available", Reads)]
    fn upgrade_available(cx: &mut Context, name: String) -> Result<bool> {
        Ok(latest_version(cx, Rest(vec![name]), Switch(true), Switch(false), None, 0)?.is_truthy())
    }

    /// Gives the packages that an upgrade would install, with their new versions.
    ///
    /// CLI Example: `salt '*' pkg.list_upgrades refresh=False`
    #[function("pkg.list_upgrades", Reads)]
    fn list_upgrades(
        cx: &mut Context,
        #[default_to(true)] refresh: Switch,
        #[default_to(true)] dist_upgrade: bool,
        fromrepo: Option<String>,
        #[default_to(0)] cache_valid_time: u64,
    ) -> Result<Map> {
        refresh_if(cx, Some(refresh), cache_valid_time)?;
        Ok(manager(cx)?.upgrades(cx, dist_upgrade, fromrepo.as_deref())?.into_iter().collect())
    }

    /// Fetches the repositories' indexes. Gives True for each that changed, None if it did not, else False.
    ///
    /// cache_valid_time: does nothing if they were fetched less than this many seconds ago.
    /// failhard: True makes an unreachable repository an error.
    ///
    /// CLI Example: `salt '*' pkg.refresh_db`
    #[function("pkg.refresh_db", Reads)]
    fn refresh_db(
        cx: &mut Context,
        #[default_to(0)] cache_valid_time: u64,
        #[default_to(false)] failhard: Switch,
    ) -> Result<Map> {
        super::refresh(cx, cache_valid_time, failhard.0)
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
pub fn candidates(
    cx: &mut Context,
    names: &[&str],
    repo: Option<&str>,
    only_newer: bool,
) -> Result<BTreeMap<String, String>> {
    let (manager, inventory) = (manager(cx)?, inventory(cx)?);
    let offers = manager.offers(cx, names, repo)?.into_iter();
    let is_wanted = |(name, candidate): &(String, String)| {
        !only_newer || inventory.installed.get(name).is_none_or(|old| manager.compare(candidate, old).is_gt())
    };
    Ok(offers.filter_map(|(name, offer)| Some((name, offer.candidate?))).filter(is_wanted).collect())
}

fn shape(version: &str, as_list: Switch) -> Value {
    if as_list.0 { Some(version).into_iter().filter(|it| !it.is_empty()).collect() } else { version.into() }
}
