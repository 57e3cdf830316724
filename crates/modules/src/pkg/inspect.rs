//! The `pkg` functions that tell what is in a package, and what the repositories have.

use std::collections::{BTreeMap, BTreeSet};

use brine_value::{Map, Value, map};

use super::options::{Filter, Scope};
use super::request::package_name;
use super::{Family, apt, dnf, family, one_or_all, refresh_if, require};
use crate::cmd::options::Separated;
use crate::error::Result;
use crate::function::{Context, Rest, Switch, functions};

/// Control characters, which no package's description has.
const END_OF_FIELD: char = '\x02';
const END_OF_RECORD: char = '\x03';

/// The files of each package, and a complaint for each name that matches none.
pub type Files = (BTreeMap<String, Vec<String>>, Vec<String>);

functions!(
    /// Describes installed packages, or all of them.
    ///
    /// failhard: on apt, False passes over a name that dpkg does not know.
    /// attr: on dnf, the keys to give, with commas between.
    /// all_versions: on dnf, True gives a list for each name, and not only its highest version.
    ///
    /// CLI Example: `salt '*' pkg.info_installed bash`
    #[function("pkg.info_installed", Reads)]
    fn info_installed(
        cx: &mut Context,
        names: Rest<String>,
        #[default_to(true)] failhard: bool,
        attr: Option<Separated<String>>,
        #[default_to(false)] all_versions: bool,
    ) -> Result<Map> {
        if attr.is_some() || all_versions {
            require(cx, Family::Dnf, "The choice of attr or all_versions")?;
        }
        match family(cx)? {
            Family::Apt => apt::inspect::info(cx, &names.0, failhard),
            Family::Dnf => dnf::inspect::info(cx, &names.0, attr.map(|it| it.0).as_deref(), all_versions),
        }
    }

    /// Lists the files of installed packages, or of all of them.
    ///
    /// CLI Example: `salt '*' pkg.file_list nginx-common`
    #[function("pkg.file_list", Reads)]
    fn file_list(cx: &mut Context, packages: Rest<String>) -> Result<Map> {
        let (packages, errors) = files(cx, &packages.0)?;
        let files: BTreeSet<_> = packages.into_values().flatten().collect();
        Ok(map! { "errors" => errors, "files" => Value::from_iter(files) })
    }

    /// Like `pkg.file_list`, with a list for each package.
    ///
    /// CLI Example: `salt '*' pkg.file_dict nginx-common`
    #[function("pkg.file_dict", Reads)]
    fn file_dict(cx: &mut Context, packages: Rest<String>) -> Result<Map> {
        let (packages, errors) = files(cx, &packages.0)?;
        Ok(map! { "errors" => errors, "packages" => Map::from_iter(packages) })
    }

    /// Names the package that a file belongs to, or gives an empty string. For several, gives a dictionary.
    ///
    /// CLI Example: `salt '*' pkg.owner /etc/ssh/sshd_config`
    #[function("pkg.owner" | "pkg.which", Reads)]
    fn owner(cx: &mut Context, paths: Rest<String>) -> Result<Value> {
        let owner = if family(cx)? == Family::Apt { apt::inspect::owner } else { dnf::inspect::owner };
        let owners = paths.0.iter().map(|path| Ok((&**path, owner(cx, path)?)));
        owners.collect::<Result<_>>().map(one_or_all)
    }

    /// Gives the versions that the repositories have of packages, or of all, highest first. A name may have a `*`.
    ///
    /// byrepo: on dnf, True gives a dictionary for each repository.
    /// cacheonly: on dnf, True uses the indexes that it has, however old.
    ///
    /// CLI Example: `salt '*' pkg.list_repo_pkgs 'postgresql-1*'`
    #[function("pkg.list_repo_pkgs", Reads)]
    fn list_repo_pkgs(
        cx: &mut Context,
        names: Rest<String>,
        #[default_to(false)] byrepo: bool,
        #[default_to(false)] cacheonly: bool,
        filter: Filter,
    ) -> Result<Map> {
        let names = valid_names(cx, &names.0)?;
        let mut scope = filter.scope(0);
        scope.dnf_options.extend(cacheonly.then(|| "--cacheonly".to_owned()));
        match family(cx)? {
            Family::Apt => Ok(apt::inspect::all_versions(cx, &names)?.into_iter().collect()),
            Family::Dnf => dnf::inspect::all_versions(cx, &names, &scope, byrepo),
        }
    }

    /// Gives apt's record of each version of packages.
    ///
    /// filter: the only fields to give.
    ///
    /// CLI Example: `salt '*' pkg.show nginx filter=depends,size`
    #[function("pkg.show", Reads)]
    fn show(
        cx: &mut Context,
        names: Rest<String>,
        #[default_to(false)] refresh: Switch,
        filter: Option<Separated<String>>,
    ) -> Result<Map> {
        require(cx, Family::Apt, "pkg.show")?;
        let names = valid_names(cx, &names.0)?;
        refresh_if(cx, Some(refresh), &Scope::default())?;
        let filter = filter.map(|it| it.0).unwrap_or_default();
        let mut packages = BTreeMap::<String, Map>::new();
        for stanza in if names.is_empty() { Vec::new() } else { apt::inspect::stanzas(cx, &names)? } {
            // As in Salt, only a field's first line.
            let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
            let mut fields: Map = stanza.into_iter().map(|(key, text)| (key, first_line(&text))).collect();
            let Some((name, version)) = fields.remove_str("Package").zip(fields.remove_str("Version")) else {
                continue;
            };
            let is_wanted = |key: &Value| filter.iter().any(|it| it.eq_ignore_ascii_case(&key.to_string()));
            fields.retain(|key, _| filter.is_empty() || is_wanted(key));
            packages.entry(name.to_string()).or_default().set(version, fields);
        }
        Ok(packages.into_iter().collect())
    }

    /// Gives the files of rpm packages, or of all, that differ from what was installed, and in what.
    ///
    /// ignore_types: any of config, doc, ghost, license and readme.
    /// verify_options: rpm's options without their dashes, such as nodeps.
    ///
    /// CLI Example: `salt '*' pkg.verify httpd ignore_types=config`
    #[function("pkg.verify", Reads)]
    fn verify(
        cx: &mut Context,
        names: Rest<String>,
        ignore_types: Option<Separated<String>>,
        verify_options: Option<Separated<String>>,
    ) -> Result<Map> {
        require(cx, Family::Dnf, "pkg.verify")?;
        let [ignored, options] =
            [ignore_types, verify_options].map(|it| it.map(|it| it.0).unwrap_or_default());
        dnf::verify::verify(cx, &names.0, &ignored, &options)
    }
);

fn valid_names(cx: &Context, names: &[String]) -> Result<Vec<String>> {
    names.iter().map(|name| package_name(cx, name)).collect()
}

fn files(cx: &Context, names: &[String]) -> Result<Files> {
    match family(cx)? {
        Family::Apt => apt::inspect::files(cx, names),
        Family::Dnf => dnf::inspect::files(cx, names),
    }
}

/// A format for dpkg or rpm, from fields written `key=placeholder`.
pub fn query_format<'a>(fields: impl Iterator<Item = &'a str>) -> String {
    let fields: String = fields.flat_map(|field| field.chars().chain([END_OF_FIELD])).collect();
    format!("{END_OF_RECORD}{fields}{END_OF_RECORD}")
}

/// Reads what [`query_format`] made the program print, and leaves out empty fields.
pub fn records(output: &str) -> impl Iterator<Item = Map> {
    let fields = |record: &str| -> Map {
        let pairs = record.split(END_OF_FIELD).filter_map(|field| field.split_once('='));
        pairs.map(|(key, text)| (key, text.trim_end())).filter(|(_, text)| !text.is_empty()).collect()
    };
    output.split(END_OF_RECORD).map(fields).filter(|record| !record.is_empty())
}

pub fn utc_time(seconds: &Value) -> Value {
    let time = seconds.to_string().parse().ok().and_then(|it| jiff::Timestamp::from_second(it).ok());
    time.map(|time| time.to_string()).into()
}
