//! Which packages a call is about, from its `name`, `version`, `pkgs` and `sources`.

use std::path::PathBuf;

use brine_value::{Map, Value, yaml};

use super::constraint::Constraint;
use super::manager;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, SaltUrl};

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
    pub fn fetch(&self, cx: &mut Context) -> Result<Option<PathBuf>> {
        let Some(source) = &self.source else { return Ok(None) };
        let local = source.strip_prefix("file://").unwrap_or(source);
        let path = if let Some(url) = SaltUrl::parse(source, &cx.saltenv()) {
            cx.fetch(&url)?
        } else if local.starts_with('/') {
            Some(PathBuf::from(local)).filter(|path| path.is_file())
        } else if source.contains("://") {
            cx.call("cp.cache_file", &[source.as_str().into()], &Map::new())?.as_str().map(PathBuf::from)
        } else {
            return Err(Error::Invocation(format!(
                "Path {source} for package {} is either not absolute or an invalid protocol",
                self.name
            )));
        };
        path.map(Some).ok_or_else(|| Error::Execution(format!("Unable to cache {source}: file not found")))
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
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '*')
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || ".+-_:*".contains(c));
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
