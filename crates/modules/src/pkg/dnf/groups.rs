//! Groups of packages. As in Salt, a group is installed by installing its members, so dnf does not record it.

use std::collections::BTreeSet;

use brine_value::{Map, Value, map};

use super::{Program, dnf, program};
use crate::cmd::options::Separated;
use crate::error::{Error, Result};
use crate::function::{Context, Line, Plan, Report, Switch, functions, states};
use crate::pkg::change::install_all;
use crate::pkg::options::{Filter, Options, Scope};
use crate::pkg::query::candidates;
use crate::pkg::request::{Request, package_name};
use crate::pkg::{Family, inventory, list, refresh_if, require};
use crate::process::Tool;

const KINDS: [&str; 4] = ["mandatory", "optional", "default", "conditional"];

#[derive(Default)]
struct Group {
    name: String,
    id: Option<String>,
    description: String,
    /// Its members are groups.
    is_environment: bool,
    /// Each with its kind.
    members: BTreeSet<(String, String)>,
}

functions!(
    /// Names the groups and environments that are installed, and those that are available.
    ///
    /// CLI Example: `salt '*' pkg.group_list`
    #[function("pkg.group_list", Reads)]
    fn group_list(cx: &mut Context) -> Result<Map> {
        require(cx, Family::Dnf, "pkg.group_list")?;
        let (program, mut groups, mut section) = (program()?, Vec::new(), String::new());
        let hidden = if program == Program::Yum { "hidden" } else { "--hidden" };
        // Quiet, dnf leaves out the headings.
        let output = Tool::find(program.name())?.args(["group", "list", hidden]).run(cx)?.checked()?;
        for line in output.lines() {
            match *line.split_whitespace().collect::<Vec<_>>() {
                [id, _, .., "yes"] if program == Program::Dnf5 => groups.push(("installed".to_owned(), id)),
                [id, _, .., "no"] if program == Program::Dnf5 => groups.push(("available".to_owned(), id)),
                _ if line.starts_with(' ') => groups.push((section.clone(), line.trim())),
                _ => {
                    section =
                        line.to_lowercase().replace(" groups:", "").replace("environment", "environments")
                }
            }
        }
        let names = |section| groups.iter().filter(|it| it.0 == section).map(|it| it.1).collect::<Value>();
        let sections = ["installed", "available", "installed environments", "available environments"];
        let mut lists: Map = sections.into_iter().map(|section| (section, names(section))).collect();
        let languages = groups.iter().filter(|it| it.0 == "available language").filter_map(|(_, line)| {
            let (name, language) = line.strip_suffix(']')?.rsplit_once(" [")?;
            Some((*line, map! { "name" => name, "language" => language }))
        });
        lists.set("available languages", languages.collect::<Map>());
        Ok(lists)
    }

    /// Describes a group, and lists its mandatory, default, optional and conditional members.
    ///
    /// expand: True gives an environment's packages in place of its groups, except those of ignore_groups.
    ///
    /// CLI Example: `salt '*' pkg.group_info 'Development Tools'`
    #[function("pkg.group_info", Reads)]
    fn group_info(
        cx: &mut Context,
        name: Line,
        #[default_to(false)] expand: bool,
        ignore_groups: Option<Vec<String>>,
        filter: Filter,
    ) -> Result<Map> {
        let scope = filter.scope(0);
        let mut group = Group::find(cx, &name, &scope)?;
        if expand {
            group = group.expanded(cx, &KINDS, &ignore_groups.unwrap_or_default(), &scope)?;
        }
        let mut info: Map =
            KINDS.into_iter().map(|kind| (kind, group.of_kind(kind).collect::<Value>())).collect();
        info.extend(map! {
            "type" => if group.is_environment { "environment group" } else { "package group" },
            "group" => group.name,
            "id" => group.id,
            "description" => group.description,
        });
        Ok(info)
    }

    /// Says which of a group's packages are installed, and which are not.
    ///
    /// CLI Example: `salt '*' pkg.group_diff 'Development Tools'`
    #[function("pkg.group_diff", Reads)]
    fn group_diff(cx: &mut Context, name: Line, filter: Filter) -> Result<Map> {
        let scope = filter.scope(0);
        let group = Group::find(cx, &name, &scope)?.expanded(cx, &KINDS, &[], &scope)?;
        let inventory = inventory(cx)?;
        let split = |kind| {
            let (present, absent): (Vec<_>, Vec<_>) =
                group.of_kind(kind).partition(|name| inventory.installed.contains_key(*name));
            (kind, map! { "installed" => present, "not installed" => absent })
        };
        Ok(KINDS.into_iter().map(split).collect())
    }

    /// Installs the mandatory and default packages of groups. Takes the options of `pkg.install`.
    ///
    /// skip: default packages to leave out.
    /// include: further packages to install.
    ///
    /// CLI Example: `salt '*' pkg.group_install 'Development Tools' skip=git`
    #[function("pkg.group_install" | "pkg.groupinstall", Changes)]
    fn group_install(
        cx: &mut Context,
        name: Separated<Line>,
        skip: Option<Separated<String>>,
        include: Option<Separated<String>>,
        #[default_to(false)] refresh: Switch,
        #[last_positional("include")] options: Options,
    ) -> Result<Map> {
        let ([skip, include], how) = ([skip, include].map(items), options.transaction());
        refresh_if(cx, Some(refresh), &how.scope)?;
        let mut whole = Group::default();
        for name in &name.0 {
            whole.members.extend(Group::to_install(cx, name, &how.scope)?.members);
        }
        let missing = whole.missing(cx, &skip, &include, &how.scope)?;
        install_all(cx, &missing, &how)?.into_return()
    }
);

states!(
    /// Installs the mandatory and default packages of a group. Takes the options of `pkg.install`.
    ///
    /// skip: default packages to leave out.
    /// include: further packages to install.
    #[state("pkg.group_installed")]
    fn group_installed(
        cx: &mut Context,
        name: Line,
        skip: Option<Separated<String>>,
        include: Option<Separated<String>>,
        #[default_to(false)] refresh: Switch,
        options: Options,
    ) -> Result<Plan> {
        let (name, [skip, include], how) = (name.0, [skip, include].map(items), options.transaction());
        refresh_if(cx, Some(refresh), &how.scope)?;
        let group = Group::to_install(cx, &name, &how.scope).map_err(|error| {
            let error = error.into_text();
            Error::Execution(format!(
                "An error was encountered while installing/updating group '{name}': {error}."
            ))
        })?;
        let unskippable = list(group.of_kind("mandatory").filter(|name| skip.iter().any(|it| it == name)));
        if !unskippable.is_empty() {
            return Ok(Plan::failed(format!(
                "The following mandatory packages cannot be skipped: {unskippable}"
            )));
        }
        let missing = group.missing(cx, &skip, &include, &how.scope)?;
        if missing.is_empty() {
            return Ok(Plan::unchanged(format!("Group '{name}' is already installed")));
        }
        let before = inventory(cx)?;
        let (predicted, fate) =
            match group.members.iter().any(|(_, name)| before.installed.contains_key(name)) {
                true => ("is partially installed and will be updated", "updated"),
                false => ("will be installed", "installed"),
            };
        Ok(Plan::change(Report::pending(format!("Group '{name}' {predicted}"), Map::new()), move |cx| {
            let outcome = install_all(cx, &missing, &how)?;
            let after = inventory(cx)?;
            let failed =
                list(missing.iter().map(|it| &it.name).filter(|it| !after.installed.contains_key(*it)));
            Ok(match outcome.failure() {
                Some(failure) => failure,
                None if failed.is_empty() => {
                    Report::done(format!("Group '{name}' was {fate}"), outcome.changes)
                }
                None => Report::failed(
                    format!("Failed to install the following packages: {failed}"),
                    outcome.changes,
                ),
            })
        }))
    }
);

fn items(list: Option<Separated<String>>) -> Vec<String> {
    list.into_iter().flat_map(|list| list.0).filter(|item| !item.is_empty()).collect()
}

impl Group {
    fn find(cx: &Context, name: &str, scope: &Scope) -> Result<Self> {
        require(cx, Family::Dnf, "A group of packages")?;
        let found =
            if name.starts_with('-') { None } else { Self::query(cx, &[name], scope)?.into_iter().next() };
        found.ok_or_else(|| Error::Execution(format!("Group '{name}' not found")))
    }

    /// Of an environment, dnf too leaves out the optional groups.
    fn to_install(cx: &Context, name: &str, scope: &Scope) -> Result<Self> {
        Self::find(cx, name, scope)?.expanded(cx, &["mandatory", "default"], &[], scope)
    }

    fn query(cx: &Context, names: &[&str], scope: &Scope) -> Result<Vec<Self>> {
        Ok(parse(&dnf(scope)?.args(["group", "info"]).args(names).run(cx)?.checked()?))
    }

    /// Replaces an environment's groups of those kinds by their packages.
    fn expanded(mut self, cx: &Context, kinds: &[&str], ignored: &[String], scope: &Scope) -> Result<Self> {
        if self.is_environment {
            let groups = std::mem::take(&mut self.members);
            let groups =
                groups.iter().filter(|(kind, name)| kinds.contains(&&**kind) && !ignored.contains(name));
            let names: Vec<_> = groups.map(|(_, name)| name.as_str()).collect();
            let found = if names.is_empty() { Vec::new() } else { Self::query(cx, &names, scope)? };
            self.members =
                found.into_iter().filter(|it| !it.is_environment).flat_map(|it| it.members).collect();
        }
        Ok(self)
    }

    fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.members.iter().filter(move |it| it.0 == kind).map(|it| it.1.as_str())
    }

    /// A group lists the packages of every architecture, so as dnf does, this passes over default ones that it lacks.
    fn missing(
        &self,
        cx: &mut Context,
        skip: &[String],
        include: &[String],
        scope: &Scope,
    ) -> Result<Vec<Request>> {
        let inventory = inventory(cx)?;
        let is_missing = |name: &&str| !inventory.installed.contains_key(*name);
        let defaults = self.of_kind("default").filter(|name| !skip.iter().any(|it| it == name));
        let mut defaults: Vec<_> = defaults.filter(is_missing).collect();
        let available = candidates(cx, &defaults, scope, false)?;
        defaults.retain(|name| available.contains_key(*name));
        let include = include.iter().map(|name| package_name(cx, name)).collect::<Result<Vec<_>>>()?;
        let names = self.of_kind("mandatory").chain(defaults).chain(include.iter().map(String::as_str));
        let names: BTreeSet<_> = names.filter(is_missing).collect();
        Ok(names.into_iter().map(Request::any_version_of).collect())
    }
}

/// Dnf 4 and yum indent members below their heading. Dnf 5 puts each after a colon, the first on the heading's line.
fn parse(output: &str) -> Vec<Group> {
    let (mut groups, mut kind) = (Vec::<Group>::new(), None);
    for line in output.lines() {
        let (key, text) = line.split_once(':').unwrap_or(("", line));
        let (key, text) = (key.trim().to_lowercase(), text.trim());
        if ["group", "environment group", "id"].contains(&&*key) {
            groups.push(Group { is_environment: key == "environment group", ..Group::default() });
        }
        if !key.is_empty() {
            kind = KINDS.into_iter().find(|kind| key.starts_with(kind));
        }
        let Some(group) = groups.last_mut() else { continue };
        match (&*key, kind) {
            ("group" | "environment group" | "name", _) => group.name = text.to_owned(),
            ("group-id" | "environment-id" | "id", _) => group.id = Some(text.to_owned()),
            ("description", _) => group.description = text.to_owned(),
            // Yum marks a member by whether and how it is installed.
            (_, Some(kind)) if !text.is_empty() => {
                group.members.insert((kind.to_owned(), text.trim_start_matches(['+', '-', '=']).to_owned()));
            }
            _ => {}
        }
    }
    groups
}
