//! Which packages a call is about, from its `name`, `version`, `pkgs` and `sources`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use brine_value::{Value, yaml};

use super::constraint::Constraint;
use super::inventory::Inventory;
use super::options::Transaction;
use super::{Family, Manager, Removal, family, fetch, list, manager};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};

#[derive(Clone)]
pub struct Request {
    pub name: String,
    pub version: Option<Constraint>,
    /// The path or URL of a package file.
    pub source: Option<String>,
}

/// `pkgs` or `sources`: a list of names, or of `name: value` pairs.
pub struct Entries(pub Vec<(String, Option<String>)>);

impl Request {
    pub fn any_version_of(name: &str) -> Self {
        Self { name: name.to_owned(), version: None, source: None }
    }

    /// One for each of `pkgs`, or if there are none, for each name in `names`, where commas part them.
    pub fn for_packages(
        cx: &Context,
        names: Option<&str>,
        version: Option<&str>,
        pkgs: Option<Entries>,
    ) -> Result<Vec<Self>> {
        let pair = |name: &str| (name.trim().to_owned(), version.map(str::to_owned));
        let entries = match (pkgs.filter(|pkgs| !pkgs.0.is_empty()), names) {
            (Some(pkgs), _) => pkgs.0,
            (None, Some(names)) => names.split(',').map(pair).collect(),
            (None, None) => {
                return Err(Error::Invocation("One of name, pkgs, or sources must be specified.".into()));
            }
        };
        let request = |(name, version): &(String, Option<String>)| {
            let inline = name.split_once('=').filter(|_| version.is_none());
            let (name, version) = inline.map_or((&**name, version.as_deref()), |(name, it)| (name, Some(it)));
            let version = version.filter(|text| !text.is_empty()).map(Constraint::parse).transpose()?;
            Ok(Self { name: package_name(cx, name)?, version, source: None })
        };
        distinct(entries.iter().map(request).collect::<Result<_>>()?)
    }

    /// As [`Self::for_packages`], unless there are `sources`.
    pub fn for_packages_or_files(
        cx: &Context,
        names: Option<&str>,
        version: Option<&str>,
        pkgs: Option<Entries>,
        sources: Option<Entries>,
    ) -> Result<Vec<Self>> {
        let Some(sources) = sources.filter(|sources| !sources.0.is_empty()) else {
            return Self::for_packages(cx, names, version, pkgs);
        };
        if pkgs.is_some_and(|pkgs| !pkgs.0.is_empty()) {
            return Err(Error::Invocation(r#"Only one of "pkgs" and "sources" is permitted."#.into()));
        }
        let request = |(name, source): (String, Option<String>)| match source {
            Some(_) => Ok(Self { name: package_name(cx, &name)?, version: None, source }),
            None => Err(Error::Invocation("each of sources must be written `- NAME: PATH_OR_URL`".into())),
        };
        distinct(sources.0.into_iter().map(request).collect::<Result<_>>()?)
    }

    /// Where its package file can be read, if it names one.
    pub(super) fn fetch(&self, cx: &mut Context, how: &Transaction) -> Result<Option<PathBuf>> {
        let Some(source) = &self.source else { return Ok(None) };
        let path = fetch(cx, source, how.saltenv.as_deref(), how.verify_ssl)?;
        path.map(Some).ok_or_else(|| Error::Execution(format!("Unable to cache {source}: file not found")))
    }

    pub(super) fn is_met(
        &self,
        manager: &dyn Manager,
        inventory: &Inventory,
        ignore_epoch: Option<bool>,
    ) -> bool {
        let admits =
            |version| self.version.as_ref().is_none_or(|it| it.admits(manager, version, ignore_epoch));
        inventory.versions(&self.name).any(admits)
    }

    /// The highest version on offer that it admits, or else why there is none. `None` stands for any.
    pub(super) fn choose_version(
        &self,
        manager: &dyn Manager,
        offers: &BTreeMap<String, Vec<String>>,
        ignore_epoch: Option<bool>,
    ) -> std::result::Result<Option<String>, String> {
        let Some(wanted) = &self.version else { return Ok(None) };
        let offered = offers.get(&self.name).map_or(&[][..], Vec::as_slice);
        let versions = || offered.iter().map(String::as_str);
        // A version as written goes before the same one under another epoch.
        let exact = versions().find(|version| Some(*version) == wanted.sole_version());
        let admitted = exact.or_else(|| versions().find(|it| wanted.admits(manager, it, ignore_epoch)));
        // Of a plain version that it lacks, the package manager complains best.
        admitted.or(wanted.sole_version()).map(|version| Some(version.to_owned())).ok_or_else(|| {
            let available = if offered.is_empty() { "None".to_owned() } else { list(offered) };
            format!("No version matching '{}' could be found (available: {available})", self.label())
        })
    }

    /// What is there of it to remove.
    pub(super) fn removals(
        &self,
        manager: &dyn Manager,
        inventory: &Inventory,
        purge: bool,
        ignore_epoch: Option<bool>,
    ) -> Vec<Removal> {
        let is_left = purge || inventory.broken.contains(&self.name);
        let remnant = inventory.remnants.get(&self.name).filter(|_| is_left).map(String::as_str);
        let mut versions = inventory.versions(&self.name).chain(remnant);
        let removal =
            |version: Option<&str>| Removal { name: self.name.clone(), version: version.map(Into::into) };
        match &self.version {
            Some(wanted) => versions
                .filter(|it| wanted.admits(manager, it, ignore_epoch))
                .map(Some)
                .map(removal)
                .collect(),
            None => versions.next().map(|_| removal(None)).into_iter().collect(),
        }
    }

    /// As comments show it: `name`, `name=1.2` or `name>=1.2`.
    pub fn label(&self) -> String {
        match &self.version {
            Some(version) if version.text.starts_with(['<', '>', '=']) => {
                format!("{}{}", self.name, version.text)
            }
            Some(version) => format!("{}={}", self.name, version.text),
            None => self.name.clone(),
        }
    }
}

/// Refuses what a package manager would read as an option, a file, a search or, for a final `-`, a removal.
pub fn package_name(cx: &Context, name: &str) -> Result<String> {
    let name = manager(cx)?.normalize(cx, name);
    // Dnf also installs `@nodejs:20/common`, `perl(JSON)` and the owner of `/usr/bin/vim`.
    let (openers, others) = if family(cx)? == Family::Dnf { ("*@/", ".+-_:*/()") } else { ("*", ".+-_:*") };
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric() || openers.contains(c))
        && !name.ends_with('-')
        && !name.ends_with(".rpm")
        && name.chars().skip(1).all(|c| c.is_ascii_alphanumeric() || others.contains(c));
    if is_valid {
        Ok(name.to_owned())
    } else {
        Err(Error::Invocation(format!("'{name}' is not a package name")))
    }
}

fn distinct(requests: Vec<Request>) -> Result<Vec<Request>> {
    let mut seen = std::collections::BTreeSet::new();
    match requests.iter().find(|request| !seen.insert(&request.name)) {
        Some(again) => Err(Error::Invocation(format!("The package {} is listed twice", again.name))),
        None => Ok(requests),
    }
}

impl FromValue for Entries {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        const EXPECTED: &str = "a list of names, or of `name: value` pairs";
        let value = match value {
            Value::Str(text) if text.starts_with('[') => yaml::load(&text).map_err(|_| EXPECTED)?,
            other => other,
        };
        let pairs = Vec::<Value>::from_value(value)?.into_iter().flat_map(|item| match item {
            Value::Map(map) => map.into_iter().collect(),
            name => vec![(name, Value::Null)],
        });
        let entry = |(name, value)| Some((Option::from_value(name).ok()??, Option::from_value(value).ok()?));
        pairs.map(entry).collect::<Option<_>>().map(Self).ok_or(EXPECTED)
    }
}
