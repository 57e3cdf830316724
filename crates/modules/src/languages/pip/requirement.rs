//! One package as pip is asked for it.

use brine_value::Map;
use pep440_rs::{Version, VersionSpecifiers};

use super::normal_name;

pub struct Requirement {
    pub text: String,
    /// Its normal name, which a path or a URL may not tell.
    pub name: Option<String>,
    versions: VersionSpecifiers,
}

impl Requirement {
    /// As in Salt, `;` may stand for the comma between two versions. An environment marker has quotes.
    pub fn with_commas(text: &str) -> String {
        if text.contains(['"', '\'']) { text.into() } else { text.replace(';', ",") }
    }

    pub fn parse(written: &str) -> Result<Self, String> {
        let text = Self::with_commas(written.trim());
        let spec = text.split(';').next().unwrap_or_default();
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let (name, rest) = spec.split_at(spec.find(|c| !is_in_name(c)).unwrap_or(spec.len()));
        let rest = rest.trim_start();
        let rest =
            rest.strip_prefix('[').and_then(|it| it.split_once(']')).map_or(rest, |(_, rest)| rest).trim();
        let is_archive =
            [".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip"].iter().any(|end| spec.ends_with(end));
        let (name, versions) = if rest.starts_with('@') {
            (Some(name), String::new())
        } else if is_archive || spec.contains('/') || spec.starts_with('.') {
            identify_location(spec)
        } else if name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            (Some(name), rest.trim_matches(['(', ')']).to_owned())
        } else {
            return Err(format!("'{written}' is not the name of a package"));
        };
        let versions = versions.parse().map_err(|_| match written.contains('=') && !written.contains("==") {
            true => format!("Invalid version specification in package {written}. '=' is not supported, use '==' instead."),
            false => format!("Invalid version specification in package {written}"),
        })?;
        Ok(Self { name: name.map(normal_name), versions, text })
    }

    pub fn version_in<'a>(&self, installed: &'a Map) -> Option<&'a str> {
        installed.get_str(self.name.as_ref()?)?.as_str()
    }

    pub fn is_met(&self, installed: &Map) -> bool {
        let fits = |version: &str| version.parse().is_ok_and(|it: Version| self.versions.contains(&it));
        self.version_in(installed).is_some_and(|version| self.versions.is_empty() || fits(version))
    }
}

/// What `#egg=` or the name of a wheel tells.
fn identify_location(location: &str) -> (Option<&str>, String) {
    let (path, fragment) = location.split_once('#').unwrap_or((location, ""));
    let wheel = path.strip_suffix(".whl").and_then(|path| path.rsplit('/').next());
    let mut parts = wheel.into_iter().flat_map(|file| file.split('-'));
    match (parts.next(), parts.next()) {
        (name, Some(version)) => (name, format!("=={}", version.replace("%2B", "+"))),
        _ => {
            let egg = fragment.split('&').find_map(|pair| pair.strip_prefix("egg="));
            (egg.and_then(|egg| egg.split(['[', '=']).next()), String::new())
        }
    }
}
