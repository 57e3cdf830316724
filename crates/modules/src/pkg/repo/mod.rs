//! `pkgrepo`, and the `pkg` functions for repositories.

mod apt;
mod armor;
mod dnf;
mod entry;
pub mod fields;
mod gpg;
pub mod keys;
mod sources;

use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};

use self::keys::KeyId;
use super::{Family, family, require, stamp_of};
use crate::cmd::options::{Blank, Separated};
use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::{
    Argument, Context, Keywords, Plan, Report, Signature, Switch, Unsupported, functions, states,
};

const DRY_RUN_CAVEAT: &str = "This may cause pkg states to behave differently than stated if this action is \
    repeated without test=True, due to the differences in the configured repositories.";

/// Adds each file that it has changed to the list, so that a failure can be told from one that changed nothing.
type Apply = Box<dyn FnOnce(&mut Context, &mut Vec<PathBuf>) -> Result<()>>;

/// A repository's settings before and after a change that has yet to be made.
struct Change {
    /// Empty if there is no such repository.
    old: Map,
    new: Map,
    apply: Option<Apply>,
}

functions!(
    /// Gives every repository: on apt a list of entries for each URI, and on dnf the settings of each id.
    ///
    /// basedir: on dnf, the folders to look in, with commas between.
    ///
    /// CLI Example: `salt '*' pkg.list_repos`
    #[function("pkg.list_repos", Reads)]
    fn list_repos(
        cx: &mut Context,
        basedir: Option<Separated<String>>,
        _strict_config: Option<bool>,
    ) -> Result<Map> {
        match family(cx)? {
            Family::Apt => apt::list_repos(),
            Family::Dnf => dnf::list_repos(folders(&basedir)),
        }
    }

    /// Gives one repository, by its line on apt and by its id on dnf, or an empty dictionary.
    ///
    /// CLI Example: `salt '*' pkg.get_repo 'deb https://apt.example.com/debian stable main'`
    #[function("pkg.get_repo", Reads)]
    fn get_repo(
        cx: &mut Context,
        repo: String,
        basedir: Option<Separated<String>>,
        _strict_config: Option<bool>,
    ) -> Result<Map> {
        match family(cx)? {
            Family::Apt => apt::get(cx, &repo),
            Family::Dnf => dnf::get(&repo, folders(&basedir)),
        }
    }

    /// Adds or changes a repository. Takes the arguments of `pkgrepo.managed`, with name for dnf's humanname.
    ///
    /// CLI Example: `salt '*' pkg.mod_repo epel enabled=False`
    #[function("pkg.mod_repo", Changes)]
    fn mod_repo(
        cx: &mut Context,
        repo: String,
        basedir: Option<Separated<String>>,
        _ppa_auth: Unsupported,
        settings: Keywords,
    ) -> Result<Map> {
        if family(cx)? == Family::Dnf {
            dnf::configure(&repo, folders(&basedir), settings.0)?.apply(cx, &mut Vec::new())?;
            return dnf::neighbours(&repo, folders(&basedir));
        }
        let Enablement { enabled, disabled } = read_keywords(&settings.0)?;
        let change = apt::configure(cx, &repo, is_enabled(enabled, disabled)?, &settings.0)?;
        change.apply(cx, &mut Vec::new())?;
        Ok(map! { &*repo => apt::get(cx, &repo)? })
    }

    /// Removes a repository, and its file if that has no other. On apt, it then fetches the indexes.
    ///
    /// CLI Example: `salt '*' pkg.del_repo epel`
    #[function("pkg.del_repo", Changes)]
    fn del_repo(cx: &mut Context, repo: String, basedir: Option<Separated<String>>) -> Result<String> {
        match removal(cx, &repo, &basedir)? {
            (Change { apply: None, .. }, complaint) => Err(Error::Execution(complaint)),
            (change, account) => change.apply(cx, &mut Vec::new()).map(|()| account),
        }
    }
);

states!(
    /// Defines a repository. On apt, name is its line, such as `deb [signed-by=FILE] URI SUITE COMPONENT`. On dnf,
    /// name is its id, humanname its title, and every other argument, such as baseurl or gpgkey, is a setting.
    ///
    /// file: where apt's entry goes, in the deb822 format if it ends in .sources. With clean_file=True, alone.
    /// type, uri, dist, comps, architectures, signedby, trusted, comments: these override the parts of apt's line.
    /// types, uris, suites: the lists of a deb822 stanza.
    /// key_url, key_text, or keyid with keyserver: apt's key. It goes to the signed-by file, or else to apt-key.
    /// refresh: False leaves apt's indexes as they are after a change.
    /// consolidate: True, on a change, merges all of apt's lines into sources.list.
    /// ppa, copr: OWNER/PROJECT, in place of name.
    #[state("pkgrepo.managed")]
    fn managed(
        cx: &mut Context,
        name: String,
        ppa: Option<String>,
        copr: Option<String>,
        humanname: Option<String>,
        enablement: Enablement,
        basedir: Option<Separated<String>>,
        _ppa_auth: Unsupported,
        settings: Keywords,
    ) -> Result<Plan> {
        let mut settings = settings.0;
        if settings.get_str("repo").is_some() {
            return Ok(Plan::failed(
                "'repo' is not a supported argument for this state. The 'name' argument is probably what was intended.",
            ));
        }
        let is_enabled = is_enabled(enablement.enabled, enablement.disabled)?.unwrap_or(true);
        let (family, repo) = (family(cx)?, hosted_name(cx, &name, ppa, copr)?);
        let change = if family == Family::Apt {
            apt::configure(cx, &repo, Some(is_enabled), &settings)
        } else {
            settings.extend(
                map! { "name" => humanname.unwrap_or_else(|| name.clone()), "enabled" => is_enabled },
            );
            dnf::configure(&repo, folders(&basedir), settings)
        };
        let failure = |error: Error| format!("Failed to configure repo '{name}': {error}");
        let change = change.map_err(|error| Error::Execution(failure(error)))?;
        if change.apply.is_none() {
            return Ok(Plan::unchanged(format!("Package repo '{name}' already configured")));
        }
        let changes = change.differences(family).unwrap_or_else(|| map! { "repo" => repo });
        let comment = format!("Package repo '{name}' would be configured. {DRY_RUN_CAVEAT}");
        Ok(Plan::change(Report::pending(comment, changes.clone()), move |cx| {
            let mut written = Vec::new();
            Ok(match change.apply(cx, &mut written) {
                Ok(()) => Report::done(format!("Configured package repo '{name}'"), changes),
                Err(error) => {
                    Report::failed(format!("Failed to configure repo '{name}': {error}"), files(&written))
                }
            })
        }))
    }

    /// Removes a repository: on apt the components that name lists, and on dnf the id.
    ///
    /// keyid: a key to take from apt along with it.
    #[state("pkgrepo.absent")]
    fn absent(
        cx: &mut Context,
        name: String,
        ppa: Option<String>,
        copr: Option<String>,
        basedir: Option<Separated<String>>,
        keyid: Blank<KeyId>,
        keyrings: keys::Keyrings,
        _keyid_ppa: Unsupported,
        _ppa_auth: Unsupported,
    ) -> Result<Plan> {
        if keyid.0.is_some() {
            require(cx, Family::Apt, "keyid")?;
        }
        let name = hosted_name(cx, &name, ppa, copr)?;
        let (change, _) = removal(cx, &name, &basedir)?;
        if change.apply.is_none() {
            return Ok(Plan::unchanged(format!("Package repo {name} is absent")));
        }
        let comment = format!("Package repo '{name}' will be removed. {DRY_RUN_CAVEAT}");
        Ok(Plan::change(Report::pending(comment, Map::new()), move |cx| {
            let mut written = Vec::new();
            if let Err(error) = change.apply(cx, &mut written) {
                return Ok(Report::failed(error.into_text(), files(&written)));
            }
            let mut report = Report::done(format!("Removed repo {name}"), map! { "repo" => name });
            let Some(id) = keyid.0 else { return Ok(report) };
            match keyrings.delete(cx, &id) {
                Ok(false) => {}
                Ok(true) => {
                    report.comment += &format!(", and keyid {}", id.0);
                    report.changes.set("keyid", id.0);
                }
                Err(error) => {
                    report.comment += &format!(", but failed to remove key: {error}");
                    report.result = Some(false);
                }
            }
            Ok(report)
        }))
    }
);

crate::function::argument_group!(
    pub struct Enablement {
        enabled: Option<Switch>,
        disabled: Option<Switch>,
    }
);

/// Differs once a repository has been added, changed or removed.
pub fn stamp(cx: &Context) -> Result<u64> {
    Ok(stamp_of(if family(cx)? == Family::Apt { sources::paths() } else { dnf::paths(None)? }))
}

impl Change {
    fn none(old: Map) -> Self {
        Self { new: old.clone(), old, apply: None }
    }

    fn new(
        old: Map,
        new: Map,
        apply: impl FnOnce(&mut Context, &mut Vec<PathBuf>) -> Result<()> + 'static,
    ) -> Self {
        Self { old, new, apply: Some(Box::new(apply)) }
    }

    fn apply(self, cx: &mut Context, written: &mut Vec<PathBuf>) -> Result<()> {
        self.apply.map_or(Ok(()), |apply| apply(cx, written))
    }

    /// `None` for a new repository, and for a change to nothing that Salt shows.
    fn differences(&self, family: Family) -> Option<Map> {
        let is_shown = |key: &&Value| family == Family::Dnf || key.as_str() != Some("enabled");
        let keys = self.new.keys().chain(self.old.keys()).filter(is_shown);
        let change = |key: &Value| {
            let is_secret = key.to_string().ends_with("password");
            let side =
                |map: &Map| map.get(key).map(|it| if is_secret { "(hidden)".into() } else { it.clone() });
            (key.clone(), map! { "old" => side(&self.old), "new" => side(&self.new) })
        };
        let changes: Map = keys.filter(|key| self.old.get(*key) != self.new.get(*key)).map(change).collect();
        Some(changes).filter(|changes| !changes.is_empty() && !self.old.is_empty())
    }
}

fn removal(cx: &Context, name: &str, basedir: &Option<Separated<String>>) -> Result<(Change, String)> {
    match family(cx)? {
        Family::Apt => apt::remove(cx, name),
        Family::Dnf => dnf::remove(name, folders(basedir)),
    }
}

fn folders(basedir: &Option<Separated<String>>) -> Option<&[String]> {
    basedir.as_ref().map(|list| list.0.as_slice())
}

fn is_enabled(enabled: Option<Switch>, disabled: Option<Switch>) -> Result<Option<bool>> {
    if enabled.is_some() && disabled.is_some() {
        return Err(Error::Invocation("Only one of enabled/disabled is allowed".into()));
    }
    Ok(enabled.map(|it| it.0).or(disabled.map(|it| !it.0)))
}

fn hosted_name(cx: &Context, name: &str, ppa: Option<String>, copr: Option<String>) -> Result<String> {
    let (prefix, project) = if family(cx)? == Family::Apt { ("ppa:", ppa) } else { ("copr:", copr) };
    let project = project.filter(|it| !it.is_empty());
    Ok(project.map_or_else(|| name.to_owned(), |it| format!("{prefix}{}", it.trim_start_matches(prefix))))
}

/// The changes of a state that failed halfway.
fn files(written: &[PathBuf]) -> Map {
    let paths: Value = written.iter().map(|path| path.display().to_string()).collect();
    if written.is_empty() {
        Map::new()
    } else {
        map! { "files" => paths }
    }
}

/// Reads those of the keywords that a group has. The others are for the other package manager.
fn read_keywords<T: Argument>(keywords: &Map) -> Result<T> {
    let mut signature = Signature::default();
    T::declare("", &mut signature);
    // Templates write an argument that they have no value for as None or as an empty text.
    let given = |name| keywords.get_str(name).filter(|it| **it != Value::Null && it.as_str() != Some(""));
    let own = signature.names().filter_map(|name| Some((name, given(name)?.clone()))).collect();
    T::take("", &mut signature.bind("pkg.mod_repo", &[], &own)?)
}

fn files_in(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let is_wanted =
        |path: &PathBuf| path.is_file() && extensions.iter().any(|it| path.extension() == Some(it.as_ref()));
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(is_wanted).collect();
    paths.sort();
    paths
}

/// Writes a file, or for `None` removes it, unless it has changed since it was read.
fn save(path: &Path, old: &[u8], new: Option<Vec<u8>>) -> Result<()> {
    let is_removal = new.is_none();
    shared::edit(path, |current| match current.unwrap_or_default() == old {
        true => Ok(new.unwrap_or_else(|| old.to_vec())),
        false => {
            Err(Error::Execution(format!("{} was changed by another program; try again", path.display())))
        }
    })?;
    if is_removal {
        fs_err::remove_file(path)?;
    }
    Ok(())
}
