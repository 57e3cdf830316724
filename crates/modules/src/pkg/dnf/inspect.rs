//! What rpm and dnf know about packages and their files.

use std::collections::BTreeMap;

use brine_value::{Map, Value};

use super::{Row, by_name, list, query, version};
use crate::error::Result;
use crate::function::Context;
use crate::pkg::inspect::{Files, query_format, records, utc_time};
use crate::pkg::options::Scope;
use crate::pkg::strings;
use crate::process::Tool;

/// Salt's key, and rpm's tags.
const DETAILS: &str = "name=%{NAME}
edition=%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}
relocations=%|PREFIXES?{[%{PREFIXES} ]}:{(not relocatable)}|
version=%{VERSION}
vendor=%{VENDOR}
release=%{RELEASE}
epoch=%|EPOCH?{%{EPOCH}}|
build_date_time_t=%{BUILDTIME}
build_date=%{BUILDTIME}
install_date_time_t=%{INSTALLTIME}
install_date=%{INSTALLTIME}
build_host=%{BUILDHOST}
group=%{GROUP}
source_rpm=%{SOURCERPM}
size=%{LONGSIZE}
arch=%{ARCH}
license=%|LICENSE?{%{LICENSE}}|
signature=%|DSAHEADER?{%{DSAHEADER:pgpsig}}:{%|RSAHEADER?{%{RSAHEADER:pgpsig}}:{(none)}|}|
packager=%|PACKAGER?{%{PACKAGER}}|
url=%|URL?{%{URL}}|
summary=%{SUMMARY}
description=%{DESCRIPTION}";

pub fn info(cx: &Context, names: &[String], keys: Option<&[String]>, all_versions: bool) -> Result<Map> {
    let is_wanted = |field: &&str| {
        let key = field.split('=').next().unwrap_or_default();
        ["name", "edition"].contains(&key) || keys.is_none_or(|keys| keys.iter().any(|it| it == key))
    };
    let output = select(query(&query_format(DETAILS.lines().filter(is_wanted)))?, names).run(cx)?;
    let mut found: Vec<_> = records(&output.stdout).collect();
    let edition = |details: &Map| details.get_str("edition").map(Value::to_string).unwrap_or_default();
    found.sort_by(|left, right| version::compare(&edition(right), &edition(left)));

    let mut packages = BTreeMap::<_, Vec<_>>::new();
    for mut details in found {
        let name = details.remove_str("name").unwrap_or_default().to_string();
        details.retain(|key, _| all_versions || key.as_str() != Some("edition"));
        let details = details.into_iter().map(|(key, value)| match key.as_str().unwrap_or_default() {
            "source_rpm" => ("source".into(), value),
            "build_date" | "install_date" => (key, utc_time(&value)),
            "build_date_time_t" | "install_date_time_t" => {
                (key, value.to_string().parse::<i64>().ok().into())
            }
            _ => (key, value),
        });
        packages.entry(name).or_default().push(details.collect::<Map>());
    }
    packages.remove("gpg-pubkey");
    let shape = |all: Vec<Map>| if all_versions { Value::from(all) } else { all.into_iter().next().into() };
    Ok(packages.into_iter().map(|(name, all)| (name, shape(all))).collect())
}

pub fn files(cx: &Context, names: &[String]) -> Result<Files> {
    let output = select(query("=%{NAME}\n[%{FILENAMES}\n]")?, names).run(cx)?;
    let (mut packages, mut errors, mut current) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), "");
    for line in output.stdout.lines() {
        if let Some(name) = line.strip_prefix('=') {
            current = name;
            packages.entry(name.to_owned()).or_default();
        } else if let Some(files) = packages.get_mut(current).filter(|_| line.starts_with('/')) {
            files.push(line.to_owned());
        } else {
            errors.push(line.to_owned());
        }
    }
    Ok((packages, errors))
}

pub fn owner(cx: &Context, path: &str) -> Result<String> {
    let output = query("%{NAME}\n")?.args(["--file"]).operands([path]).run(cx)?;
    Ok(output.stdout.lines().next().filter(|_| output.is_success).unwrap_or_default().to_owned())
}

pub(in crate::pkg) fn all_versions(
    cx: &Context,
    names: &[String],
    scope: &Scope,
    by_repo: bool,
) -> Result<Map> {
    let mut repos = BTreeMap::<_, Vec<Row>>::new();
    for row in list(cx, &["--showduplicates"], &strings(names), scope)? {
        if let Some(repo) = row.repo.clone() {
            repos.entry(repo).or_default().push(row);
        }
    }
    Ok(if by_repo {
        repos.into_iter().map(|(repo, rows)| (repo, Map::from_iter(by_name(rows)))).collect()
    } else {
        by_name(repos.into_values().flatten()).into_iter().collect()
    })
}

pub(super) fn select(command: Tool, names: &[String]) -> Tool {
    command.args(names.is_empty().then_some("--all")).operands(names)
}
